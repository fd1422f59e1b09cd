package store

import (
	"bytes"
	"sync"
)

// Memory is a host.Disk that stores nothing, for a trial. Its zero value is empty.
type Memory struct {
	mu   sync.Mutex
	data map[string][]byte
}

// Load returns every key.
func (m *Memory) Load() (map[string][]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := make(map[string][]byte, len(m.data))
	for key, value := range m.data {
		all[key] = bytes.Clone(value)
	}
	return all, nil
}

// Save applies the changes. A nil value deletes its key.
func (m *Memory) Save(changes map[string][]byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.data == nil {
		m.data = map[string][]byte{}
	}
	for key, value := range changes {
		if value == nil {
			delete(m.data, key)
		} else {
			m.data[key] = bytes.Clone(value)
		}
	}
	return nil
}
