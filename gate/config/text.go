package config

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"readygate/gate/textfile"
)

// cleanText undoes what editors and other systems do to a text file, and keeps
// its line numbers. A byte that is not UTF-8 becomes U+FFFD, which is harmless
// in a comment and refused in a value.
func cleanText(raw []byte) (string, error) {
	if len(raw) > textfile.MaxSize {
		return "", textfile.ErrTooLarge
	}
	text := textfile.DecodeYAML(raw)
	if strings.ContainsRune(text, 0) {
		return "", errors.New("has NUL bytes: it is damaged, or is not text in UTF-8 or UTF-16")
	}
	text = strings.TrimSuffix(text, "\x1a") // DOS's end-of-file mark
	if strings.ContainsRune(text, '\r') {
		text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
	}
	// Joining files leaves byte order marks at the start of later lines too.
	return strings.ReplaceAll(strings.TrimLeft(text, "\ufeff"), "\n\ufeff", "\n"), nil
}

const (
	curlyQuotes = "‘’‚“”„«»"
	longDashes  = "‐‑–—−"
	notUTF8     = "this line has a byte that is not UTF-8; save the file as UTF-8"
)

// pasteDamage describes a character in unquoted text that a web page or word
// processor put in place of the one meant. It returns "" if there is none.
func pasteDamage(text string) string {
	previous := ' '
	for i, r := range text {
		opens := strings.ContainsRune(" \n[{,=", previous)
		previous = r
		switch {
		case r < utf8.RuneSelf:
		case r == utf8.RuneError:
			return notUTF8
		case r == '\u00a0' || r == '\u202f':
			return fmt.Sprintf("this line has a non-breaking space (%U); replace it with a plain space", r)
		case unicode.IsSpace(r) || unicode.Is(unicode.Cf, r):
			return fmt.Sprintf("this line has an invisible character (%U); type the line again", r)
		case opens && strings.ContainsRune(curlyQuotes, r):
			return fmt.Sprintf(`this line has a curly quote (%c); replace it with a straight one (" or ')`, r)
		case strings.ContainsRune(longDashes, r) && strings.TrimSpace(text[:i]) == "":
			return fmt.Sprintf(`this line has a typographic dash (%c); replace it with "-"`, r)
		}
	}
	return ""
}
