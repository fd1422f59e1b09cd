package view

import "github.com/muster/muster/api"

// Hear tells the watchers of a user event.
func (u *Update) Hear(e api.UserEvent) {
	u.events = append(u.events, api.Event{Type: api.EventUser, Time: u.wall, User: &e})
}
