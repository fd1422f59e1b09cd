package detector

import "time"

// link is a connection that belongs to a watch or to a check.
type link struct {
	id    uint64
	m     *member
	began time.Time
	open  bool
	watch *watch
	check *check
}

func (d *Detector) dial(m *member) *link {
	d.lastLink++
	l := &link{id: d.lastLink, m: m, began: d.now}
	d.links[l.id] = l
	d.fx.Dials = append(d.fx.Dials, Dial{Link: l.id, To: m.peer()})
	return l
}

func (d *Detector) hangUp(l *link) {
	if l != nil && d.links[l.id] != nil {
		delete(d.links, l.id)
		d.fx.HangUps = append(d.fx.HangUps, l.id)
	}
}

// Linked reports what happened to a link: Accepted and then perhaps Answered
// while it lasts, and any other finding when it ends.
func (d *Detector) Linked(now time.Time, id uint64, found Finding) {
	d.advance(now)
	l := d.links[id]
	if l == nil {
		return
	}
	l.open = found == Accepted || found == Answered
	if !l.open {
		d.hangUp(l)
	}
	if l.watch != nil {
		d.watchLinked(l.watch, found)
	} else {
		d.checkLinked(l, found)
	}
}
