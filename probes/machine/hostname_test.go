package machine

import (
	"testing"
)

func TestHostnamePatterns(t *testing.T) {
	for _, c := range []struct{ pattern, yes, no string }{
		{"master-0", "Master-0", "master-01"},
		{"master-0.example.com", "master-0.example.com", "master-0xexample.com"},
		{"master-*", "master-0.example.com", "master"},
		{"master-?", "master-1", "master-"},
		{"master-[0-2]", "master-2", "master-3"},
		{"*.example.com", "a.example.com", "example.com"},
		{"master-0[.]*", "master-0.example.com", "master-01"},
		{"master-[0-9]+", "master-12", "not-master-12"},
		{"master-.*", "master-0", "master"},
		{`master-\d{1,2}`, "MASTER-12", "master-123"},
		{"a|b", "b", "ab"},
	} {
		h := &Hostname{Matches: c.pattern}
		if err := h.Validate(); err != nil {
			t.Fatal(err)
		}
		if !h.matches(c.yes) || h.matches(c.no) {
			t.Errorf("%s: want %s to match and %s not to", c.pattern, c.yes, c.no)
		}
	}
}
