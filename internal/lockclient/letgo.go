package lockclient

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/sleep"
)

// The leader asks a holder to let go in its answer to a renewal. With a long TTL those
// are rare, and a drain would wait for the next. So a holder that may be asked renews
// at least this often.
const letGoRenewEvery = 250 * time.Millisecond

// ErrLetGo is client.ErrLetGo.
var ErrLetGo = errors.New("asked to let go")

// Options is api.LockOptions, which describes the fields.
type Options struct {
	Service  string
	Priority int
	// Preempt is nil for never.
	Preempt    *time.Duration
	Yield      bool
	BestEffort bool
}

func (o Options) body() api.LockOptions {
	body := api.LockOptions{Service: o.Service, Priority: o.Priority, Yield: o.Yield}
	if o.Preempt != nil {
		body.PreemptMS = new(ceilMS(*o.Preempt))
	}
	// An older agent refuses a field that it does not know, so none is sent without need.
	body.BestEffort = o.BestEffort && body != api.LockOptions{}
	return body
}

// letGo keeps the first request to let go. It is never taken back, since the
// holder may have begun to stop.
type letGo struct {
	reason atomic.Pointer[string]
	asked  chan struct{}
}

func newLetGo() *letGo { return &letGo{asked: make(chan struct{})} }

func (g *letGo) ask(reason string) {
	if reason != "" && g.reason.CompareAndSwap(nil, &reason) {
		close(g.asked)
	}
}

func (g *letGo) err() error { return letGoError(*g.reason.Load()) }

// letGoError also matches ErrLost, so a program that competes again after a loss
// needs no second case.
type letGoError string

func (e letGoError) Error() string { return fmt.Sprintf("%v: %s", ErrLetGo, string(e)) }

func (letGoError) Is(target error) bool { return target == ErrLetGo || target == ErrLost }

// LetGo is closed when the holder should stop its work, and then release the
// lock. That can happen only while Keep runs.
func (l *Lock) LetGo() <-chan struct{} { return l.letGo.asked }

// LetGoReason says why LetGo is closed. It is empty until then.
func (l *Lock) LetGoReason() string {
	if reason := l.letGo.reason.Load(); reason != nil {
		return *reason
	}
	return ""
}

// LetGoOutcome is the outcome of a holder that let go as it was asked to.
func LetGoOutcome(reason string) string { return "let go: " + reason }

func (l *Lock) renewEvery() time.Duration {
	if l.req.Yield || l.req.Preempt != nil {
		return min(l.pace().RenewEvery, letGoRenewEvery)
	}
	return l.pace().RenewEvery
}

// awaitNotice keeps a request open at the agent, which answers as soon as the
// holder's service fails.
func (l *Lock) awaitNotice(ctx context.Context) {
	req := api.LockNoticeRequest{Service: l.req.Service, WaitMS: maxWait.Milliseconds()}
	for req.Service != "" {
		call, cancel := context.WithTimeout(ctx, maxWait+answerTimeout)
		notice, _ := l.req.Agent.AwaitLockNotice(call, l.Name, req) // Renewals bring the same news, only later.
		cancel()
		if l.letGo.ask(notice.LetGo); notice.LetGo != "" || sleep.For(ctx, retryPause) != nil {
			return
		}
	}
}
