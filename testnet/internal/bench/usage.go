package bench

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"
)

const memoryCap = 256_000_000

// usage is what one member has used so far.
type usage struct {
	sent     uint64
	cpu      time.Duration
	resident int
}

// usage works only on Linux, as namespaces do.
func (j *job) usage() ([]usage, error) {
	var all []usage
	for i, h := range j.Hosts {
		traffic, err := h.Traffic()
		if err != nil {
			return nil, err
		}
		cpu, err := j.CPUTime(i)
		if err != nil {
			return nil, err
		}
		statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", j.Procs[i].Pid()))
		if err != nil {
			return nil, err
		}
		var size, pages int
		if _, err := fmt.Sscan(string(statm), &size, &pages); err != nil {
			return nil, fmt.Errorf("read the memory use of %s: %w", h.Name(), err)
		}
		all = append(all, usage{traffic.SentBytes, cpu, pages * os.Getpagesize()})
	}
	return all, nil
}

// capMemory sets RLIMIT_DATA, which covers the heap and the stacks, and needs no privilege, as a cgroup would.
func (j *job) capMemory(ctx context.Context, member int) error {
	if err := j.command(ctx, member, "prlimit", fmt.Sprint("--pid=", j.Procs[member].Pid()), fmt.Sprint("--data=", memoryCap)); err != nil {
		return fmt.Errorf("cap the memory of %s: %w", j.Hosts[member].Name(), err)
	}
	return nil
}

// peakResident works only on Linux.
func peakResident(pid int) (bytes int, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib int
	_, err = fmt.Sscan(rest, &kib)
	return kib << 10, err
}

// filesIn describes the files in a running agent's data directory.
func filesIn(dir string) ([]fs.FileInfo, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	return stillThere(entries)
}

// stillThere skips a file that has gone since it was listed, as a draft does when the agent renames it.
func stillThere(entries []fs.DirEntry) ([]fs.FileInfo, error) {
	var files []fs.FileInfo
	for _, entry := range entries {
		switch file, err := entry.Info(); {
		case err == nil:
			files = append(files, file)
		case !errors.Is(err, fs.ErrNotExist):
			return nil, err
		}
	}
	return files, nil
}
