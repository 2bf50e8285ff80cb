package option

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/hbollon/go-edlib"
)

// maxQuoted is the most of a user's word that a message repeats, or that Nearest compares.
const maxQuoted = 80

// Quote returns a user's text as a message shows it: quoted, on one line and of bounded length.
func Quote(s string) string {
	if len(s) > maxQuoted {
		return strconv.Quote(strings.ToValidUTF8(s[:maxQuoted], "")) + "..."
	}
	return strconv.Quote(s)
}

// Nearest returns the valid word that word is most likely a slip for, and
// whether any is close enough to suggest. The earlier word wins a tie.
func Nearest[T ~string](word string, valid []T) (best T, ok bool) {
	if word == "" || len(word) > maxQuoted {
		return "", false
	}
	word = strings.ToLower(word)
	least := max(1, (len(word)+1)/3) + 1
	var stem T // as "cert" is for "certificate", or "address" for "addr"
	for _, candidate := range valid {
		lower := strings.ToLower(string(candidate))
		d := max(len(word)-len(lower), len(lower)-len(word))
		if d < least { // or else the lengths alone rule it out, and a variable's name may be very long
			d = edlib.OSADamerauLevenshteinDistance(word, lower) // a swap of neighbours is one slip
		}
		if d < least && d < max(len(word), len(lower)) {
			best, least = candidate, d
		} else if n := min(len(word), len(lower)); n >= 3 && word[:n] == lower[:n] {
			stem = cmp.Or(stem, candidate)
		}
	}
	best = cmp.Or(best, stem)
	return best, best != ""
}
