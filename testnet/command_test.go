package testnet

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/muster/muster/testnet/internal/gobuild"
	"github.com/muster/muster/testnet/internal/procnet"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"muster-testnet": Main}) }

func TestCommands(t *testing.T) {
	bin := t.TempDir()
	if err := gobuild.Into(bin, "../cmd/muster"); err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", bin+string(filepath.ListSeparator)+env.Getenv("PATH"))
			env.Setenv("TMPDIR", os.TempDir()) // The script's own is too long for a socket's path.
			env.Setenv("TESTNET_CONTROL", "control.sock")
			return nil
		},
		Condition: func(string) (bool, error) { return procnet.Available() == nil, nil }, // The only one is [netns].
		Cmds:      map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "await": awaitFile},
	})
}

// exits runs a command that must end with the given status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	got := 0
	if err := ts.Exec(args[1], args[2:]...); err != nil {
		exit, ok := err.(*exec.ExitError) //nolint:errorlint // Exec returns it bare.
		if !ok {
			ts.Fatalf("%v", err)
		}
		got = exit.ExitCode()
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("exit status %d, want %s", got, args[0])
	}
}

func awaitFile(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if _, err := os.Stat(ts.MkAbs(args[0])); err == nil {
			return
		}
	}
	ts.Fatalf("%s never appeared", args[0])
}
