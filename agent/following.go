package agent

import (
	"cmp"
	"context"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/agent/internal/directory"
	"github.com/muster/muster/agent/internal/handler"
	"github.com/muster/muster/agent/internal/view"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/host"
)

const defaultHandlerTimeout = 30 * time.Second

func (s *settings) resolveHandlers() (err error) {
	s.HandlerTimeout = cmp.Or(s.HandlerTimeout, defaultHandlerTimeout)
	if s.handlers, err = handler.Parse(s.Handlers); err != nil {
		return badConfig("--handler %w", err)
	}
	return nil
}

// newHandlers returns the part that runs the commands of --handler.
func newHandlers(s settings, views *view.Publisher) (*handler.Runner, error) {
	socket, err := filepath.Abs(s.Socket) // A handler may change its directory.
	if err != nil {
		return nil, badConfig("--socket %.200q: %w; give its whole path", s.Socket, err)
	}
	return handler.New(handler.Config{
		Self: views.Load().Self().Name, Tags: func() map[string]string { return views.Load().Self().Tags },
		Watch: views.Watch, Socket: socket, Timeout: s.HandlerTimeout, Log: s.Logger,
	}, s.handlers), nil
}

// directoryFile keeps the file of --directory-file in step with the view.
type directoryFile struct {
	file  *directory.File // Nil without that flag.
	view  *view.Publisher
	clock host.Clock
	log   *slog.Logger
}

func openDirectoryFile(s settings, views *view.Publisher, clock host.Clock) (f directoryFile, err error) {
	f = directoryFile{view: views, clock: clock, log: s.Logger}
	if s.DirectoryFile != "" {
		if f.file, err = directory.Open(s.DirectoryFile); err != nil {
			return f, badConfig("--directory-file %.200q: %w; name a new file in a folder that the agent may write to", s.DirectoryFile, err)
		}
	}
	return f, nil
}

func (f directoryFile) run(ctx context.Context) error {
	if f.file == nil {
		return nil
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() {
		// It starts with the agent, so the limit on watchers cannot refuse it.
		_ = f.view.Watch(ctx, func(api.Event) error {
			f.file.Changed()
			return nil
		})
	})
	f.file.Run(ctx, f.current, f.log)
	return nil
}

func (f directoryFile) current() api.Directory {
	v := f.view.Load()
	now := f.clock.Now()
	l := v.Leader(now)
	d := api.Directory{Self: v.Self().Name, Leader: l.Leader, Token: l.Token, Voters: []string{}}
	for _, seat := range v.State.Seats {
		if !seat.Learner {
			d.Voters = append(d.Voters, seat.Name)
		}
	}
	slices.Sort(d.Voters)
	for _, m := range v.Members(now) {
		d.Members = append(d.Members, api.DirectoryEntry{Name: m.Name, Addr: m.Addr, Status: m.Status, Ready: m.Ready, Role: m.Role, Tags: m.Tags, Zone: m.Zone})
	}
	for _, s := range v.Services() {
		d.Services = append(d.Services, api.DirectoryService{Name: s.Name, ID: s.ID, Member: s.Member, Addr: s.Addr, Tags: s.Tags, Meta: s.Meta, Healthy: s.Healthy})
	}
	return d
}
