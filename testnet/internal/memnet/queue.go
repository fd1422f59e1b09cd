package memnet

import "time"

// event is a packet under way, or a retransmission timer.
type event struct {
	at    time.Duration // Since the network was made.
	order uint64        // Keeps packets that are due together in the order sent.

	datagram *datagram
	// conn and step are set when datagram is not. Step is a method expression,
	// which unlike a closure costs no allocation.
	conn *conn
	step func(c *conn, upTo int64)
	upTo int64
}

func (e *event) before(o *event) bool { return e.at < o.at || e.at == o.at && e.order < o.order }

// queue is a binary heap. container/heap would allocate for each event.
type queue struct {
	events []event
	pushed uint64
}

func (q *queue) push(e event) (first bool) {
	q.pushed++
	e.order = q.pushed
	q.events = append(q.events, e)
	s, i := q.events, len(q.events)-1
	for i > 0 && s[i].before(&s[(i-1)/2]) {
		s[i], s[(i-1)/2] = s[(i-1)/2], s[i]
		i = (i - 1) / 2
	}
	return i == 0
}

func (q *queue) pop() event {
	s, last := q.events, len(q.events)-1
	first := s[0]
	s[0], s[last] = s[last], event{}
	q.events = s[:last]
	for i := 0; ; {
		child := 2*i + 1
		if child+1 < last && s[child+1].before(&s[child]) {
			child++
		}
		if child >= last || !s[child].before(&s[i]) {
			return first
		}
		s[i], s[child] = s[child], s[i]
		i = child
	}
}

func (n *Network) schedule(after time.Duration, e event) {
	e.at = time.Since(n.born) + after
	if n.queue.push(e) {
		n.alarm.Reset(after)
	}
}

// carry is the one goroutine that moves every packet.
func (n *Network) carry() {
	defer close(n.done)
	for {
		select {
		case <-n.stop:
			return
		case <-n.alarm.C:
		}
		n.mu.Lock()
		now := time.Since(n.born)
		for len(n.queue.events) > 0 && n.queue.events[0].at <= now {
			if e := n.queue.pop(); e.datagram != nil {
				n.deliver(e.datagram)
			} else {
				e.step(e.conn, e.upTo)
			}
		}
		if len(n.queue.events) > 0 {
			n.alarm.Reset(n.queue.events[0].at - now)
		}
		n.mu.Unlock()
	}
}
