package agent

import (
	"context"
	"path/filepath"
	"slices"
	"sync"

	"github.com/muster/muster/agent/internal/directory"
	"github.com/muster/muster/agent/internal/handler"
	"github.com/muster/muster/api"
)

// following holds the parts that pass the view on to local programs unasked.
type following struct {
	handlers  *handler.Runner
	directory *directory.File // Nil without --directory-file.
}

func newFollowing(a *agent) (f following, err error) {
	s := a.settings
	socket, err := filepath.Abs(s.Socket) // A handler may change its directory.
	if err != nil {
		return f, badConfig("--socket %.200q: %w; give its whole path", s.Socket, err)
	}
	f.handlers = handler.New(handler.Config{
		Self: a.storage.identity.Name, Tags: func() map[string]string { return a.view.Load().Self().Tags },
		Watch: a.view.Watch, Socket: socket, Timeout: s.HandlerTimeout, Log: a.log,
	}, s.handlers)
	if s.DirectoryFile != "" {
		if f.directory, err = directory.Open(s.DirectoryFile); err != nil {
			return f, badConfig("--directory-file %.200q: %w; name a new file in a folder that the agent may write to", s.DirectoryFile, err)
		}
	}
	return f, nil
}

// startHandlers runs the handlers apart from the other parts, since the one for
// losing leadership may take longer to end than those are given.
func (a *agent) startHandlers(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { a.handlers.Run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

func (a *agent) keepDirectory(ctx context.Context) error {
	if a.directory == nil {
		return nil
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() {
		// It starts with the agent, so the limit on watchers cannot refuse it.
		_ = a.view.Watch(ctx, func(api.Event) error {
			a.directory.Changed()
			return nil
		})
	})
	a.directory.Run(ctx, a.currentDirectory, a.log)
	return nil
}

func (a *agent) currentDirectory() api.Directory {
	v := a.view.Load()
	now := a.host.Clock.Now()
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
	return d
}
