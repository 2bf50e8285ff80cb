package lock

import (
	"cmp"
	"encoding/json"
	"time"

	"readygate/gate"
)

const (
	recordVersion = 1
	stampEvery    = 5 * time.Second
	maxNameLength = 255
	maxHeld       = 365 * 24 * time.Hour
)

// A record is the value of a place in the queue.
type record struct {
	Version int       `json:"version"`
	Node    string    `json:"node"`
	Unit    string    `json:"unit,omitempty"`
	Since   time.Time `json:"since,omitzero"`
	HeldMS  int64     `json:"held_ms,omitempty"`
}

func encode(who Holder, heldSince time.Time) string {
	r := record{Version: recordVersion, Node: who.Node, Unit: string(who.Unit)}
	if !heldSince.IsZero() {
		held := time.Since(heldSince)
		r.Since, r.HeldMS = time.Now().Add(-held).UTC(), held.Milliseconds()
	}
	value, _ := json.Marshal(r) // fails only past the year 9999, and any value will do
	return string(value)
}

// decode takes what it understands: the value may be a later version's, or etcdctl's empty one.
func decode(value []byte) record {
	var r record
	_ = json.Unmarshal(value, &r)
	return r
}

func (r record) holder() Holder {
	return Holder{Node: cmp.Or(printable(r.Node), "an unnamed etcd client"), Unit: gate.Unit(printable(r.Unit))}
}

// heldFor needs only the durations that each side measured by itself. The two
// wall clocks merely place the answer between one stamp and the next.
func (r record) heldFor(seenFor time.Duration) time.Duration {
	least := time.Duration(min(max(r.HeldMS, 0), maxHeld.Milliseconds()))*time.Millisecond + seenFor
	if byClock := time.Since(r.Since); least < byClock && byClock <= least+stampEvery {
		return byClock
	}
	return least
}

func printable(s string) string { return gate.Printable(s[:min(len(s), maxNameLength)]) }
