package derive_test

import (
	"fmt"
	"testing"
	"time"

	"readygate/cmd/readygate/internal/derive"
	"readygate/test/fixture"
	"readygate/test/tree"
)

// BenchmarkGates derives the gates as a start does, on a master with units that have nothing to do with them.
func BenchmarkGates(b *testing.B) {
	for _, unrelated := range []int{0, 1000} {
		b.Run(fmt.Sprint(unrelated), func(b *testing.B) {
			root := tree.Merge(tree.PodNode(), tree.UnitNode()).Write(b, b.TempDir())
			for i := range unrelated {
				tree.Enabled(fmt.Sprintf("other%d.service", i), tree.Service("ExecStart=/bin/true")).Write(b, root)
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
