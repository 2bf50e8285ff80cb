package derive_test

import (
	"fmt"
	"testing"
	"time"

	"readygate/cmd/readygate/internal/derive"
	"readygate/test/fixture"
)

// BenchmarkGates derives the gates as a start does, on a master with units that have nothing to do with them.
func BenchmarkGates(b *testing.B) {
	for _, unrelated := range []int{0, 1000} {
		b.Run(fmt.Sprint(unrelated), func(b *testing.B) {
			root := merge(podNode(), unitNode()).write(b, b.TempDir())
			for i := range unrelated {
				enabled(fmt.Sprintf("other%d.service", i), service("ExecStart=/bin/true")).write(b, root)
			}
			time.Sleep(time.Second) // a directory that has just changed is listed anew each time
			b.ReportAllocs()
			for b.Loop() {
				_, err := derive.Gates(derive.Request{Root: root, Quick: true})
				fixture.Must(b, err)
			}
		})
	}
}
