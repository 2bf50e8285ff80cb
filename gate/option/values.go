package option

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"readygate/gate"
)

// A Path is absolute once decoded. A relative one is an error in a file, and
// is joined to the working directory in a one-off flag.
type Path string

// Given returns the paths that are set, each once.
func Given[P ~string](options ...P) (paths []string) {
	for _, path := range options {
		paths = gate.AppendNew(paths, string(path))
	}
	return paths
}

// A Socket is a Path, or @NAME for an abstract socket.
type Socket string

// A List is written as a list, as one value or as values with commas between them.
type List []string

// A Command is written as a list, which sets Argv, or as a string, which sets
// Shell. Variables are not expanded in it.
type Command struct {
	Argv  []string
	Shell string
}

// A Mode is unix permission bits, as chmod takes them. It is always written in octal.
type Mode uint32

func (m Mode) String() string { return fmt.Sprintf("%04o", uint32(m)) }

// UnmarshalText reads 600, 0600 and 0o600 alike.
func (m *Mode) UnmarshalText(text []byte) error {
	s := strings.TrimSpace(string(text))
	digits := strings.TrimPrefix(strings.ToLower(s), "0o")
	n, err := strconv.ParseUint(digits, 8, 12)
	// Two digits are more likely a slip than a wish for a file that its owner cannot read.
	if err != nil || (len(digits) < 3 && n != 0) {
		return fmt.Errorf("%s is not a mode: want three or four octal digits, such as 0600", Quote(s))
	}
	*m = Mode(n)
	return nil
}

// A Size is a number of bytes.
type Size uint64

// UnmarshalText reads G, Gi and GiB as powers of 1024, as df and systemd do,
// and GB as a power of 1000.
func (s *Size) UnmarshalText(text []byte) error {
	scales := map[string]float64{"": 1, "B": 1}
	for i, prefix := range []string{"K", "M", "G", "T", "P"} {
		binary := math.Pow(1024, float64(i+1))
		scales[prefix], scales[prefix+"I"], scales[prefix+"IB"], scales[prefix+"B"] = binary, binary, binary, math.Pow(1000, float64(i+1))
	}
	written := strings.TrimSpace(string(text))
	number, unit := cutWhile(written, isDecimal)
	value, err := strconv.ParseFloat(number, 64)
	scale := scales[strings.ToUpper(unit)]
	if err != nil || scale == 0 || (scale == 1 && value != math.Trunc(value)) {
		return fmt.Errorf("%s is not a size: want a number and a unit, such as 500MiB or 10GB", Quote(written))
	}
	if value*scale >= math.MaxInt64 {
		return errors.New(Quote(written) + " is too large a size")
	}
	*s = Size(math.Round(value * scale))
	return nil
}

// cutWhile splits s after the leading characters that match, and drops the spaces after those.
func cutWhile(s string, match func(rune) bool) (head, rest string) {
	rest = strings.TrimLeftFunc(s, match)
	return s[:len(s)-len(rest)], strings.TrimSpace(rest)
}

func isDecimal(r rune) bool { return r == '.' || '0' <= r && r <= '9' }

// ParseBool reads the words that YAML and systemd have for true and false.
func ParseBool(s string) (bool, error) {
	word := strings.ToLower(strings.TrimSpace(s))
	switch word {
	case "true", "yes", "y", "on", "1":
		return true, nil
	case "false", "no", "n", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%s is neither true nor false", Quote(s))
}
