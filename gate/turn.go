package gate

import "slices"

// A Queue hands out turns.
type Queue interface {
	// Join takes a place in the queue of every gate that is not bypassed. It
	// does not block. The place calls changed whenever its Standing does.
	Join(bypassed []Name, changed func()) Place
}

// A Place is one wait's place in a Queue. Only Keep may do I/O.
type Place interface {
	// Standing reports whether the wait may go ahead now, or else why not.
	Standing() (held bool, cause Span)
	// Keep hands the turn over to the start that the wait lets through. It
	// leaves instead, and returns false, if the turn has just been lost.
	Keep() bool
	// Leave gives up the place or the turn.
	Leave()
}

// A turn is a wait's way through its queue: the gates open, it joins, it gets
// the turn, and the gates prove open once more. The zero value has not joined.
type turn struct {
	place    Place
	bypassed []Name // when it joined
	taken    bool
	behind   Span // while it is queued
}

// follow catches up with the queue, and reports whether the turn has just come.
func (t *turn) follow(bypassed []Name) bool {
	if slices.ContainsFunc(bypassed, func(n Name) bool { return !slices.Contains(t.bypassed, n) }) {
		t.leave() // to join again without the gate that is now bypassed
	}
	was := t.taken
	if t.place != nil {
		t.taken, t.behind = t.place.Standing()
	}
	return t.taken && !was
}

// join takes a place, unless it has one. Only follow finds that the turn has come, so that the checks are run again first.
func (t *turn) join(queue Queue, bypassed []Name, changed func()) {
	if t.place == nil {
		t.place, t.bypassed = queue.Join(bypassed, changed), bypassed
		_, t.behind = t.place.Standing()
	}
}

// keep ends the part of a wait that has passed. It returns false if the wait must queue again.
func (t *turn) keep() bool {
	place := t.place
	*t = turn{}
	return place == nil || place.Keep()
}

func (t *turn) leave() {
	if t.place != nil {
		t.place.Leave()
	}
	*t = turn{}
}
