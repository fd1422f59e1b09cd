package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/muster/muster/internal/sockpath"
)

// maxSocketPath is the kernel's limit, less the closing zero byte.
const maxSocketPath = len(syscall.RawSockaddrUnix{}.Path) - 1

// keepGroup tells chown to leave the group alone.
const keepGroup = -1

func checkSocketPath(path string) error {
	switch {
	case len(path) > maxSocketPath:
		return badConfig("the socket path %.200s has %d bytes and the kernel allows %d; give a shorter --socket", path, len(path), maxSocketPath)
	case strings.HasPrefix(path, "@"):
		return badConfig("--socket %s would be an abstract socket, which every user can open; give a file's path", path)
	}
	return nil
}

func lookupSocketGroup(name string) (int, error) {
	if name == "" {
		return keepGroup, nil
	}
	if gid, err := strconv.ParseUint(name, 10, 31); err == nil {
		return int(gid), nil
	}
	group, err := user.LookupGroup(name)
	if err != nil {
		return 0, badConfig("--socket-group: %w; create the group, or give its number", err)
	}
	return strconv.Atoi(group.Gid)
}

// listenOnSocket opens the API's socket with mode 0660. Closing it removes the file.
func listenOnSocket(path string, group int) (net.Listener, error) {
	unusable := func(err error) error {
		return fmt.Errorf("cannot listen at %s: %w; give --socket a path in a directory of your own", path, err)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, unusable(err)
	}
	if err := sockpath.CheckDir(path); err != nil {
		return nil, unusable(err)
	}
	unlock, err := lockSocket(path)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("another agent is starting at %s; stop that one, or give this one its own --socket", path)
	} else if err != nil {
		return nil, unusable(err)
	}
	defer unlock()
	if err := removeStaleSocket(path); err != nil {
		return nil, err
	}
	// Linux gives the file the mode of the unbound socket, so nobody can slip
	// in before the chmod, whatever the umask. Elsewhere this does nothing.
	private := net.ListenConfig{Control: func(_, _ string, c syscall.RawConn) error {
		return c.Control(func(fd uintptr) { _ = syscall.Fchmod(int(fd), 0o600) })
	}}
	ln, err := private.Listen(context.Background(), "unix", path)
	if err != nil {
		return nil, unusable(err)
	}
	if group != keepGroup {
		if err := os.Lchown(path, -1, group); err != nil {
			ln.Close()
			return nil, badConfig("--socket-group: %w; choose a group that the agent's user is in", err)
		}
	}
	if err := os.Chmod(path, 0o660); err != nil {
		ln.Close()
		return nil, unusable(err)
	}
	return ln, nil
}

// lockSocket keeps two agents from both finding a socket stale, and one from
// removing the other's. The directory would not do for the lock: it may be the
// data directory, or one that every user can lock.
func lockSocket(path string) (unlock func(), err error) {
	f, err := os.OpenFile(path+".lock", os.O_CREATE|os.O_RDWR|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		f.Close()
		return nil, err
	}
	held, _ := f.Stat() // A failure shows as a difference.
	if named, _ := os.Lstat(f.Name()); !os.SameFile(held, named) {
		f.Close()
		return nil, syscall.EWOULDBLOCK // Another agent held it just now, and removed it.
	}
	return func() {
		if held.Size() == 0 { // Anything else is somebody's file.
			_ = os.Remove(f.Name()) // One that stays does no harm.
		}
		f.Close()
	}, nil
}

// removeStaleSocket clears away the socket of an agent that was killed.
func removeStaleSocket(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return nil // Missing, or a fault that binding will name.
	}
	if info.Mode().Type() != os.ModeSocket {
		return badConfig("%s exists and is not a socket; move it, or give another --socket", path)
	}
	conn, err := net.Dial("unix", path)
	switch {
	case err == nil:
		conn.Close()
		return fmt.Errorf("another agent is listening at %s; stop that one, or give this one its own --socket", path)
	case errors.Is(err, syscall.ECONNREFUSED):
		err = os.Remove(path)
	}
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("cannot take over the socket %s: %w; stop its owner, or give another --socket", path, err)
	}
	return nil
}
