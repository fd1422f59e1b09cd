// Package sockpath says where an agent's socket is when nobody names one. The
// agent and its clients share it, so that they meet.
package sockpath

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

const file = "muster.sock"

// Default is where an agent started in this environment listens.
func Default() string { return Candidates()[0] }

// Candidates lists the paths that a client tries, in order.
func Candidates() []string {
	var paths []string
	// systemd joins several directories with colons.
	if dir, _, _ := strings.Cut(os.Getenv("RUNTIME_DIRECTORY"), ":"); dir != "" {
		paths = append(paths, filepath.Join(dir, file))
	}
	if os.Geteuid() != 0 {
		if dir := os.Getenv("XDG_RUNTIME_DIR"); dir != "" {
			paths = append(paths, filepath.Join(dir, "muster", file))
		}
		paths = append(paths, filepath.Join(tempDir(), file))
	}
	if runtime.GOOS == "darwin" {
		return append(paths, "/var/run/muster/"+file)
	}
	return append(paths, "/run/muster/"+file)
}

func tempDir() string {
	return filepath.Join(os.TempDir(), fmt.Sprintf("muster-%d", os.Geteuid()))
}

// CheckDir refuses a path in the per-user temporary directory if somebody else
// controls that directory. Its name can be guessed, so another user could make
// it first and pose as the agent.
func CheckDir(path string) error {
	dir := filepath.Dir(path)
	if dir != tempDir() {
		return nil
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || !info.IsDir() || int(stat.Uid) != os.Geteuid() || info.Mode().Perm()&0o022 != 0 {
		return fmt.Errorf("%s is not a directory that only you can write to", dir)
	}
	return nil
}
