//go:build system && slow

package differential

import "testing"

func TestEveryCase(t *testing.T) {
	compare(t, func(trials []trial) []trial { return trials })
}
