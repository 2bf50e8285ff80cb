package option

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// A Path is absolute once decoded. A relative one is an error in a file, and
// is joined to the working directory in a one-off flag.
type Path string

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

const sizePrefixes = "KMGTP"

func (s Size) String() string {
	value, unit := float64(s), "B"
	for _, prefix := range sizePrefixes {
		if value < 1024 {
			break
		}
		value, unit = value/1024, string(prefix)+"iB"
	}
	return strings.TrimSuffix(strconv.FormatFloat(value, 'f', 1, 64), ".0") + unit
}

// UnmarshalText reads G, Gi and GiB as powers of 1024, as df and systemd do,
// and GB as a power of 1000.
func (s *Size) UnmarshalText(text []byte) error {
	written := strings.TrimSpace(string(text))
	number, unit := cutNumber(written)
	value, err := strconv.ParseFloat(number, 64)
	scale, ok := sizeScale(strings.ToUpper(strings.TrimSpace(unit)))
	if err != nil || !ok || (scale == 1 && value != math.Trunc(value)) {
		return fmt.Errorf("%s is not a size: want a number and a unit, such as 500MiB or 10GB", Quote(written))
	}
	if value*scale >= math.MaxInt64 {
		return errors.New(Quote(written) + " is too large a size")
	}
	*s = Size(math.Round(value * scale))
	return nil
}

func sizeScale(unit string) (float64, bool) {
	if unit == "" || unit == "B" {
		return 1, true
	}
	power := float64(strings.IndexByte(sizePrefixes, unit[0]) + 1)
	switch unit[1:] {
	case "", "I", "IB":
		return math.Pow(1024, power), power > 0
	case "B":
		return math.Pow(1000, power), power > 0
	}
	return 0, false
}

// cutNumber splits s after its leading digits and points.
func cutNumber(s string) (number, rest string) {
	rest = strings.TrimLeft(s, "0123456789.")
	return s[:len(s)-len(rest)], rest
}

// ParseBool reads the words that YAML and systemd have for true and false.
func ParseBool(s string) (bool, error) {
	word := strings.ToLower(strings.TrimSpace(s))
	switch word {
	case "true", "yes", "y", "on", "1":
		return true, nil
	case "false", "no", "n", "off", "0":
		return false, nil
	}
	if near, ok := Nearest(word, []string{"true", "false"}); ok {
		return false, fmt.Errorf("%s is neither true nor false; did you mean %q?", Quote(s), near)
	}
	return false, fmt.Errorf("%s is neither true nor false", Quote(s))
}
