package endpoint

import (
	"errors"
	"testing"

	"readygate/gate/option"
	"readygate/test/fixture"
)

// BenchmarkRefused measures what each retry of a closed local port costs.
func BenchmarkRefused(b *testing.B) {
	target, err := option.ParseAddress(fixture.FreeAddress(b))
	fixture.Must(b, err)
	for b.Loop() {
		if _, err := Dial(b.Context(), target); !errors.Is(err, ErrRefused) {
			b.Fatal(err)
		}
	}
}
