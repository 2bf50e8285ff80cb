package option

import (
	"cmp"
	"strconv"
	"strings"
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
			d = editDistance(word, lower)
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

// editDistance counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func editDistance(a, b string) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, previous, row = previous, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			change := previous[j-1]
			if a[i-1] != b[j-1] {
				change++
			}
			row[j] = min(previous[j]+1, row[j-1]+1, change)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}
