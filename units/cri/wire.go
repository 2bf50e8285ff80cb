package cri

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
)

// A message is a protobuf message as it is sent. The generated code of the
// whole API would add megabytes for the few fields that are read here.
type message []byte

// with returns the message with one more string or message.
func (m message) with(field protowire.Number, value []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), value)
}

func (m message) withTrue(field protowire.Number) message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), 1)
}

// values returns the encoded values of a field, up to any damage.
func (m message) values(field protowire.Number, kind protowire.Type) (values [][]byte) {
	for len(m) > 0 {
		number, found, size := protowire.ConsumeField(m)
		if size < 0 {
			break
		}
		if number == field && found == kind {
			values = append(values, m[protowire.SizeTag(number):size])
		}
		m = m[size:]
	}
	return values
}

func (m message) list(field protowire.Number) (list []message) {
	for _, value := range m.values(field, protowire.BytesType) {
		content, _ := protowire.ConsumeBytes(value)
		list = append(list, content)
	}
	return list
}

func (m message) child(field protowire.Number) message {
	if list := m.list(field); len(list) > 0 {
		return list[0]
	}
	return nil
}

func (m message) text(field protowire.Number) string { return string(m.child(field)) }

func (m message) number(field protowire.Number) int64 {
	if values := m.values(field, protowire.VarintType); len(values) > 0 {
		number, _ := protowire.ConsumeVarint(values[0])
		return int64(number)
	}
	return 0
}

// entry looks a key up in a map of strings.
func (m message) entry(field protowire.Number, key string) string {
	for _, pair := range m.list(field) {
		if pair.text(1) == key {
			return pair.text(2)
		}
	}
	return ""
}

// codec has gRPC pass messages as they are.
type codec struct{}

func (codec) Name() string { return "proto" }

func (codec) Marshal(v any) ([]byte, error) {
	m, ok := v.(message)
	if !ok {
		return nil, fmt.Errorf("cannot send a %T", v)
	}
	return m, nil
}

func (codec) Unmarshal(data []byte, v any) error {
	m, ok := v.(*message)
	if !ok {
		return fmt.Errorf("cannot receive a %T", v)
	}
	*m = append((*m)[:0], data...)
	return nil
}
