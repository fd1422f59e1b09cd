// Package jsonlines reads what a process and its watcher say to each other.
package jsonlines

import "encoding/json"

// Read closes its channel when the other process dies. The caller must read until then.
func Read[Line any](from *json.Decoder) <-chan Line {
	lines := make(chan Line)
	go func() {
		defer close(lines)
		for {
			var line Line
			if from.Decode(&line) != nil {
				return
			}
			lines <- line
		}
	}()
	return lines
}
