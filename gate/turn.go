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
// the turn, and the gates prove open once more.
type turn struct {
	queue    Queue
	wakeUp   func()
	place    Place
	bypassed []Name
	taken    bool // and the evidence has been renewed since
}

// justTaken reports, once, that the turn has come.
func (t *turn) justTaken(bypassed []Name) bool {
	if t.place == nil {
		return false
	}
	if slices.ContainsFunc(bypassed, func(n Name) bool { return !slices.Contains(t.bypassed, n) }) {
		t.leave() // to join again without the gate that is now bypassed
		return false
	}
	was := t.taken
	t.taken, _ = t.place.Standing()
	return t.taken && !was
}

// admits is called while the gates are open, and reports whether the wait may pass.
func (t *turn) admits(bypassed []Name) (bool, Span) {
	if t.queue == nil || t.taken {
		return true, Span{}
	}
	if t.place == nil {
		t.place, t.bypassed = t.queue.Join(bypassed, t.wakeUp), bypassed
	}
	_, cause := t.place.Standing()
	return false, cause
}

// queued returns what the wait is queued behind, if it is.
func (t *turn) queued() (Span, bool) {
	if t.place == nil || t.taken {
		return Span{}, false
	}
	held, cause := t.place.Standing()
	return cause, !held
}

// giveUp frees a turn that the wait cannot use, so that it blocks no one else.
func (t *turn) giveUp() {
	if t.taken {
		t.leave()
	}
}

func (t *turn) leave() {
	t.place.Leave()
	t.place, t.taken = nil, false
}

// finish ends the wait's part in the queue. It returns false if the wait must queue again.
func (t *turn) finish(passed bool) bool {
	switch {
	case t.place == nil:
	case !passed:
		t.leave()
	case !t.place.Keep():
		t.place, t.taken = nil, false
		return false
	}
	return true
}
