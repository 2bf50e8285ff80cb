package survey

import (
	"strconv"
	"strings"
	"unicode"
)

// Printable escapes what could end a line or drive a terminal in text from the node.
func Printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}
