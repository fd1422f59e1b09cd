// Package gobuild builds the programs that tests run.
package gobuild

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// Into builds packages into dir.
func Into(dir string, packages ...string) error {
	_, err := run("", append([]string{"build", "-ldflags=-s -w", "-o", dir}, packages...)...)
	return err
}

// Tool builds a program that the tools module under root names, and returns its path.
func Tool(root, name string) (string, error) {
	return run(root, "tool", "-modfile=tools/go.mod", "-n", name)
}

// run turns cgo off as "make build" does, so that the two share Go's build cache.
func run(dir string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%v: %w\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
