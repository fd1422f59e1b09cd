# Go is all that these need. Pass flags as in: make bench ARGS='--only kill'

TOOL := go tool -modfile=tools/go.mod
LINTER ?= $(TOOL) golangci-lint
SCENARIOS ?= $(wildcard testnet/scenarios/*.toml)
# Without a VERSION, Go stamps the binaries with the Git tag or commit.
LDFLAGS := -s -w $(if $(VERSION),-X main.version=$(VERSION))

.PHONY: build test lint generate demo bench chaos clean

build:
	CGO_ENABLED=0 go build -trimpath -ldflags '$(LDFLAGS)' -o bin/ ./cmd/muster ./cmd/muster-testnet

# On Linux the race detector needs a C compiler.
RACE = $(if $(filter 1 darwin,$(shell go env CGO_ENABLED GOOS)),-race,$(warning no C compiler, so the race detector is off))

# Without -v, go test does not mention the tests that it skipped.
test:
	go test $(RACE) $(ARGS) ./...
	@go test $(RACE) -v -run '^TestWhatCanRunHere$$' ./testnet/internal/procnet | grep 'did not run' || true
	@command -v chromium >/dev/null || echo 'The browser tests did not run: chromium is not on PATH.'

lint:
	@unformatted=$$(gofmt -l .) && test -z "$$unformatted" || { echo "Run gofmt -w on:" $$unformatted; exit 1; }
	go vet ./...
	$(LINTER) run --allow-parallel-runners ./...

generate:
	$(TOOL) buf generate

demo: build
	@bin/muster-testnet demo

bench: build bin/serf
	@bin/muster-testnet bench $(ARGS)

bin/serf: tools/go.mod
	CGO_ENABLED=0 go build -modfile=tools/go.mod -trimpath -ldflags '-s -w' -o $@ github.com/hashicorp/serf/cmd/serf

chaos: build
	bin/muster-testnet run --net netns $(ARGS) $(SCENARIOS)

clean:
	rm -rf bin dist
