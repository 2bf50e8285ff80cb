package textfile

import (
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode drops a byte order mark, and turns the UTF-16 that one announces into
// UTF-8. Text with no mark stays as it is.
func Decode(raw []byte) string { return decode(raw, encoding.Nop) }

// DecodeYAML is Decode with YAML's own rule that text with no mark is UTF-16 if
// it begins with an ASCII character in it. Bytes that are not text become U+FFFD.
func DecodeYAML(raw []byte) string {
	switch {
	case len(raw) < 2 || len(raw)%2 != 0:
	case raw[0] != 0 && raw[1] == 0:
		return decode(raw, unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM))
	case raw[0] == 0 && raw[1] != 0:
		return decode(raw, unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM))
	}
	return strings.ToValidUTF8(Decode(raw), "\ufffd")
}

func decode(raw []byte, unmarked encoding.Encoding) string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(unmarked.NewDecoder()), raw) // these decoders replace, and never fail
	return string(text)
}
