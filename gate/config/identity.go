package config

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"readygate/gate"
	"readygate/gate/option"
)

// maxIDBytes bounds an id, which is a label's value in the metrics.
const maxIDBytes = 200

// defaultID returns a check's kind and main option, such as "file:/pki/etcd.key".
func (d *decoder) defaultID(check gate.Check) gate.CheckID {
	subject := gate.TraitsOf(check.Probe).Subject
	switch main := option.Fields(check.Probe)[0].Value.Interface().(type) {
	case []option.Path:
		subject = gate.Join(main, ",")
	default:
		subject = cmp.Or(subject, fmt.Sprint(main))
	}
	return cleanID(string(check.Kind) + ":" + d.redact(subject))
}

// cleanID fits text into a check's id. Ids are labels of metrics, so this must not change.
func cleanID(text string) gate.CheckID {
	text = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, strings.TrimSpace(text))
	if len(text) > maxIDBytes {
		text = strings.ToValidUTF8(text[:maxIDBytes], "") + "..."
	}
	return gate.CheckID(text)
}

// claimID keeps the id that the config gives to g's next check.
func (d *decoder) claimID(g *draft, written string, line int) gate.CheckID {
	id := cleanID(written)
	if first, twice := g.writtenIDs[id]; twice {
		d.fail(line, "two checks have the id %q; the first is at %s", id, g.Checks[first].Source)
	} else if g.writtenIDs[id] = len(g.Checks); string(id) != written {
		d.fail(line, "id: want one line of at most %d characters, with no space at either end", maxIDBytes)
	}
	return id
}

// makeIDsUnique gives a second use of an id "#2", and so on. owners has the index of each check that must keep its id.
func makeIDsUnique(checks []gate.Check, owners map[gate.CheckID]int) {
	uses := map[gate.CheckID]int{}
	for i, check := range checks {
		for owner, taken := owners[check.ID]; taken && owner != i; owner, taken = owners[checks[i].ID] {
			uses[check.ID]++
			checks[i].ID = gate.CheckID(fmt.Sprintf("%s#%d", check.ID, uses[check.ID]+1))
		}
		owners[checks[i].ID] = i
	}
}

// fingerprint is the same for two checks only if one run can answer for both. The history keeps
// those of one-offs, to match a timeout with a later pass, so this must not change.
func fingerprint(check gate.Check, opaque []string) string {
	text := fmt.Appendf(nil, "%s %d %d %q", check.Kind, check.Interval, cmp.Or(check.Timeout, gate.DefaultCheckTimeout), slices.Sorted(slices.Values(opaque)))
	for _, f := range option.Fields(check.Probe) {
		// Leaving out what is unset keeps fingerprints when a later version adds an option.
		if !f.Value.IsZero() {
			text = fmt.Appendf(text, " %s=%s", f.Key, canonical(f.Value))
		}
	}
	return fmt.Sprintf("%.16x", sha256.Sum256(text))
}

// canonical writes a value exactly, with no addresses and no rounding by a String method.
func canonical(v reflect.Value) string {
	switch v = reflect.Indirect(v); {
	case v.Kind() == reflect.Slice:
		var members []string
		for _, member := range v.Seq2() {
			members = append(members, canonical(member))
		}
		return "[" + strings.Join(members, " ") + "]"
	case v.Kind() == reflect.Struct && v.Type() != reflect.TypeFor[option.Command]():
		return "opaque" // it may hold a pointer, so its text is in the fingerprint instead
	}
	return fmt.Sprintf("%#v", v.Interface())
}
