version: "2"
run:
  tests: true
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, misspell, nolintlint, unconvert, unparam, usestdlibvars, wastedassign]
  disable: [govet] # "make lint" runs go vet itself.
  exclusions:
    presets: [std-error-handling]
