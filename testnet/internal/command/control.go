package command

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"
)

// The control socket carries one byte with the asker's three standard files,
// then a request and an answer as JSON. Both ends are the same program.
type request struct {
	// Step holds the keys of a step, as in a scenario file.
	Step string
	// Args is a command to run on Member's host, in Dir.
	Args        []string
	Member, Dir string
	Down        bool
}

type answer struct {
	Lines  []string
	Error  string
	Status int
}

const (
	maxRequest    = 1 << 20
	requestWithin = 5 * time.Second
	standardFiles = 3
)

func controlFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "control", EnvVars: []string{"TESTNET_CONTROL"},
		Usage: "the `SOCKET` of the cluster, to run more than one", DefaultText: "in the user's cache folder",
	}
}

func controlAddr(c *cli.Context) (*net.UnixAddr, error) {
	path := c.String("control")
	if path == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return nil, usagef("%v; name a socket with --control", err)
		}
		path = filepath.Join(cache, "muster-testnet", "control.sock")
	}
	return &net.UnixAddr{Net: "unix", Name: path}, nil
}

func listenControl(c *cli.Context) (*net.UnixListener, error) {
	addr, err := controlAddr(c)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(addr.Name), 0o700); err != nil {
		return nil, usagef("--control: %v", err)
	}
	if info, err := os.Lstat(addr.Name); err == nil && info.Mode().Type() == fs.ModeSocket {
		conn, err := net.DialUnix("unix", nil, addr)
		if err == nil {
			_ = conn.Close()
			return nil, usagef(`a cluster is already up at %s; end it with "muster-testnet down", or give this one another --control`, addr)
		}
		if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(addr.Name) // Left by a crash. If it stays, Listen says so.
		}
	}
	// Whoever connects can run commands as this user.
	defer syscall.Umask(syscall.Umask(0o077))
	listener, err := net.ListenUnix("unix", addr)
	if err != nil {
		return nil, usagef("%v; name another socket with --control", err)
	}
	return listener, nil
}

func receiveRequest(conn *net.UnixConn) (req request, files []*os.File, err error) {
	_ = conn.SetReadDeadline(time.Now().Add(requestWithin))
	defer func() { _ = conn.SetReadDeadline(time.Time{}) }()
	rights := make([]byte, syscall.CmsgSpace(4*standardFiles))
	_, size, _, _, err := conn.ReadMsgUnix(make([]byte, 1), rights)
	if err != nil {
		return req, nil, err
	}
	messages, _ := syscall.ParseSocketControlMessage(rights[:size]) // What is wrong shows in the count below.
	for _, message := range messages {
		fds, _ := syscall.ParseUnixRights(&message)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "terminal"))
		}
	}
	if len(files) != standardFiles {
		return req, files, errors.New("the request did not come from muster-testnet")
	}
	return req, files, json.NewDecoder(io.LimitReader(conn, maxRequest)).Decode(&req)
}

// ask sends a request to the cluster that is up, and prints its answer.
func ask(c *cli.Context, req request) error {
	addr, err := controlAddr(c)
	if err != nil {
		return err
	}
	conn, err := net.DialUnix("unix", nil, addr)
	if err != nil {
		return fmt.Errorf(`no cluster is up (start one with "muster-testnet up 5"): %w`, err)
	}
	defer conn.Close()
	defer context.AfterFunc(c.Context, func() { _ = conn.Close() })()
	var got answer
	if _, _, err = conn.WriteMsgUnix([]byte{0}, syscall.UnixRights(0, 1, 2), nil); err == nil {
		err = json.NewEncoder(conn).Encode(req)
	}
	if err == nil {
		err = json.NewDecoder(conn).Decode(&got)
	}
	if err != nil {
		return fmt.Errorf("the cluster went away: %w", err)
	}
	for _, line := range got.Lines {
		printLine(c.App.Writer, "%s", line)
	}
	if got.Error != "" {
		printLine(c.App.ErrWriter, "muster-testnet: %s", got.Error)
	}
	return exitStatus(got.Status)
}
