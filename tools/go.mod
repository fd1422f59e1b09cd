module github.com/muster/muster/tools

go 1.26.8
