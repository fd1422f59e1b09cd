package supervise

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// atTerminal starts an interactive shell on a new terminal, and returns a
// function that types into it. The shell finds the supervisor in $RUN.
func atTerminal(t *testing.T, script string) (*trial, func(keys string)) {
	tr := prepare(t, "1h", script, "RUN="+os.Args[0], "PS1=prompt> ", "ENV=")
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	tr.check(err)
	t.Cleanup(func() { keyboard.Close() })
	tr.check(unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	n, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	tr.check(err)
	tty, err := os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|syscall.O_NOCTTY, 0)
	tr.check(err)
	defer tty.Close()
	shell := tr.supervisor
	go io.Copy(shell.Stdout, keyboard) //nolint:errcheck // It ends with an error, when the shell does.
	shell.Path, shell.Args, shell.SysProcAttr.Setctty = "/bin/sh", []string{"sh", "-i"}, true
	shell.Stdin, shell.Stdout, shell.Stderr = tty, tty, tty
	tr.start().awaitOutput("prompt> ")
	return tr, func(keys string) {
		_, err := keyboard.WriteString(keys)
		tr.check(err)
	}
}

const echoing = `echo listening; while read line </dev/tty; do echo "heard $line"; done`

func TestCommandGetsTheTerminalAndItsKeys(t *testing.T) {
	tr, press := atTerminal(t, echoing)
	press("$RUN\n")
	tr.awaitOutput("listening")
	press("one\n")
	tr.awaitOutput("heard one")
	press("\x1a")
	tr.awaitOutput(`(?s)Stopped.*prompt> `)
	press("fg\ntwo\n")
	tr.awaitOutput("heard two")
	press("\x03")
	tr.awaitOutput("status 130, ended: <nil>")
}

func TestCtrlCAlsoEndsTheScriptThatRanTheCommand(t *testing.T) {
	tr, press := atTerminal(t, echoing)
	press("sh -c '$RUN; echo went on'\n")
	tr.awaitOutput("listening")
	press("one\n")
	tr.awaitOutput("heard one")
	press("\x03")
	if after := tr.awaitOutput(`(?s)status 130(.*)prompt> `)[1]; strings.Contains(after, "went on") {
		t.Errorf("the script went on: %q", after)
	}
}

func TestCommandInAPipelineGetsTheTerminalWhenItAsks(t *testing.T) {
	tr, press := atTerminal(t, echoing)
	press("$RUN | cat\n")
	tr.awaitOutput("listening")
	press("one\n\x04")
	tr.awaitOutput(`heard one\s+status 0, ended: <nil>`)
}
