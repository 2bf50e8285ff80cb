package remote

import (
	"errors"
	"testing"

	"readygate/test/fixture"
)

// BenchmarkRefused measures what each retry of a closed local port costs.
func BenchmarkRefused(b *testing.B) {
	target, err := ParseTarget(fixture.FreeAddress(b))
	fixture.Must(b, err)
	for b.Loop() {
		if _, err := target.Dial(b.Context()); !errors.Is(err, ErrRefused) {
			b.Fatal(err)
		}
	}
}
