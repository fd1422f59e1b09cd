package sim

import (
	"slices"
	"sync"

	"github.com/muster/muster/testnet/internal/link"
)

// Kill is SIGKILL: connections close and the port refuses.
func (c *Cluster) Kill(names ...string) { c.each("kill", names, func(m *tested) { m.Kill() }) }

// PowerOff ends members without a packet. Their hosts are silent until Start.
func (c *Cluster) PowerOff(names ...string) {
	c.each("power off", names, func(m *tested) { m.PowerOff() })
}

// Stop sends SIGTERM to all of the members at once, and waits for them.
func (c *Cluster) Stop(names ...string) {
	var stopping sync.WaitGroup
	c.each("stop", names, func(m *tested) {
		stopping.Go(func() {
			if err := m.Stop(); err != nil {
				c.t.Errorf("stop %s: %v", m.Name(), err)
			}
		})
	})
	stopping.Wait()
}

// Freeze is SIGSTOP: the kernel still accepts connections.
func (c *Cluster) Freeze(names ...string) {
	c.each("freeze", names, func(m *tested) { m.Freeze(); m.paused = true })
}

// Suspend pauses whole hosts: they are silent, and their clocks go on.
func (c *Cluster) Suspend(names ...string) {
	c.each("suspend", names, func(m *tested) { m.Suspend(); m.paused = true })
}

// Resume ends a Freeze or a Suspend.
func (c *Cluster) Resume(names ...string) {
	c.each("resume", names, func(m *tested) { m.Resume(); m.paused = false })
}

// Wipe kills members and empties their disks.
func (c *Cluster) Wipe(names ...string) {
	c.each("wipe", names, func(m *tested) { m.Kill(); m.SetStored(nil) })
}

// Move kills members and gives them new addresses, which their names resolve to.
func (c *Cluster) Move(names ...string) {
	c.each("move", names, func(m *tested) { m.Kill(); m.Move() })
}

// Damage adds rules to those in force.
func (c *Cluster) Damage(rules ...link.Rule) {
	for _, r := range rules {
		from, to := few(r.From), few(r.To)
		r.From, r.To = nil, nil
		c.Notef("damage %s -> %s: %+v", from, to, r)
	}
	c.faults = slices.Concat(c.faults, rules)
	c.Net.SetRules(c.faults)
}

// Partition cuts the links between members that share no group.
func (c *Cluster) Partition(groups ...[]string) { c.Damage(link.Partition(groups...)...) }

// Isolate cuts each of the members off from every other member.
func (c *Cluster) Isolate(names ...string) {
	c.Damage(link.BothWays(link.Rule{From: names, To: c.All(), Loss: 1})...)
}

// Cut drops all packets from one member to another. The way back is untouched.
func (c *Cluster) Cut(from, to string) {
	c.Damage(link.Rule{From: []string{from}, To: []string{to}, Loss: 1})
}

// Heal removes all rules.
func (c *Cluster) Heal() {
	c.Notef("heal")
	c.faults = nil
	c.Net.SetRules(nil)
}
