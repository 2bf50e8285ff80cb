// Package history keeps the record: on disk for good, and in memory as what
// this boot still owes.
//
// The record is a directory of append-only files, one event to a line:
//
//	{"v":1,"crc":CRC32_OF_EVENT,"event":{...}}
//
// A torn or damaged line costs only itself. Any process may append, under a lock.
package history

import (
	"bytes"
	"encoding/json"
	"errors"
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

func encode(event gate.Event) ([]byte, error) {
	body, err := json.Marshal(event)
	if err != nil {
		return nil, fmt.Errorf("encode event: %w", err)
	}
	return frame(body), nil
}

func frame(body []byte) []byte {
	return fmt.Appendf(nil, `{"v":%d,"crc":%d,"event":%s}`+"\n", formatVersion, crc32.ChecksumIEEE(body), body)
}

func decode(text []byte) (gate.Event, error) {
	var l line
	// A power cut can leave zeros where a write should have been.
	if err := json.Unmarshal(bytes.TrimLeft(text, "\x00"), &l); err != nil {
		return gate.Event{}, err
	}
	if l.Version != formatVersion {
		return gate.Event{}, fmt.Errorf("format version %d", l.Version)
	}
	if crc32.ChecksumIEEE(l.Event) != l.CRC {
		return gate.Event{}, errors.New("wrong checksum")
	}
	var event gate.Event
	if err := json.Unmarshal(l.Event, &event); err != nil {
		return gate.Event{}, err
	}
	if event.ID == "" || event.Type.EndsWait() && event.Wait == nil {
		return gate.Event{}, errors.New("incomplete event")
	}
	return event, nil
}
