package probes

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// printable escapes what would break a cause's line or drive a terminal. File
// names, certificates and a command's output can hold anything.
func printable(text string) string {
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

// listSome joins the first few items and counts the rest.
func listSome[T any](items []T) string {
	const most = 8
	var words []string
	for _, item := range items[:min(len(items), most)] {
		words = append(words, printable(fmt.Sprint(item)))
	}
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(words, ", "), len(items)-most)
	}
	return strings.Join(words, ", ")
}
