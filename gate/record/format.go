// Package record keeps the record: on disk for good, and in memory as what
// this boot still owes.
//
// The record is a directory of append-only files, one event to a line:
//
//	{"v":1,"crc":CRC32_OF_EVENT,"event":{...}}
//
// A torn or damaged line costs only itself. Any process may append, under a lock.
package record

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"

	"readygate/gate"
)

const formatVersion = 1

type line struct {
	Version int             `json:"v"`
	CRC     uint32          `json:"crc"`
	Event   json.RawMessage `json:"event"`
}

// encode returns an event's line for all to read and, if that hides a secret, the whole one.
func encode(event gate.Event) (public, whole []byte, err error) {
	body, err := json.Marshal(event)
	if err != nil {
		return nil, nil, fmt.Errorf("encode event: %w", err)
	}
	hidden := gate.PublicJSON(body)
	if !bytes.Equal(hidden, body) {
		whole = frame(body)
	}
	return frame(hidden), whole, nil
}

func frame(body []byte) []byte {
	return fmt.Appendf(nil, `{"v":%d,"crc":%d,"event":%s}`+"\n", formatVersion, crc32.ChecksumIEEE(body), body)
}

// decode returns the event of a line, unless that is damaged or of another version.
func decode(text []byte) (event gate.Event, ok bool) {
	var l line
	// A power cut can leave zeros where a write should have been.
	if json.Unmarshal(bytes.TrimLeft(text, "\x00"), &l) != nil || l.Version != formatVersion || crc32.ChecksumIEEE(l.Event) != l.CRC {
		return event, false
	}
	err := json.Unmarshal(l.Event, &event)
	return event, err == nil && event.ID != "" && (event.Wait != nil || !event.Type.EndsWait())
}
