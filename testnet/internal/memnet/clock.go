package memnet

import "time"

// clock read `reading` at the true time `since`, and has run at `rate` from there.
type clock struct {
	since   time.Time
	reading time.Time
	rate    float64
}

func (c *clock) read() time.Time {
	return c.reading.Add(time.Duration(float64(time.Since(c.since)) * c.rate))
}

// trueTime is when the clock will show reading.
func (c *clock) trueTime(reading time.Time) time.Time {
	return c.since.Add(time.Duration(float64(reading.Sub(c.reading)) / c.rate))
}

// SetClockRate makes the host's clock run at rate times true time, from now
// on. The rate must be above zero. Go's timers keep true time.
func (h *Host) SetClockRate(rate float64) {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	h.clock.Store(&clock{since: time.Now(), reading: h.clock.Load().read(), rate: rate})
	if p := h.process; p != nil {
		p.reportLease() // A slower clock makes the lease it holds last longer.
	}
}

// Now reads the host's clock. It waits while the process is frozen.
func (p *Process) Now() time.Time {
	if p.frozen.Load() {
		p.net.mu.Lock()
		p.awaitThaw()
		p.net.mu.Unlock()
	}
	return p.host.clock.Load().read()
}

func (p *Process) recordLease(token uint64, until time.Time) {
	p.net.mu.Lock()
	defer p.net.mu.Unlock()
	if !p.dead {
		p.token, p.leaseUntil = token, until
		p.reportLease()
	}
}

func (p *Process) reportLease() {
	c := p.host.clock.Load()
	if p.onLease != nil && p.leaseUntil.After(c.read()) {
		p.onLease(p.token, c.trueTime(p.leaseUntil))
	}
}
