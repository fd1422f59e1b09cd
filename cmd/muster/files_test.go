package main

import (
	"os"
	"testing"
)

func TestASecretThatIsOutOfReachIsNotToBeReplaced(t *testing.T) {
	for cause, replace := range map[error]bool{os.ErrPermission: false, os.ErrNotExist: true} {
		if got := adviceOnSecret(&os.PathError{Op: "open", Path: "muster.key", Err: cause}, "make one"); (got == "make one") != replace {
			t.Errorf("for %q the advice is %q", cause, got)
		}
	}
}
