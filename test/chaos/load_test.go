//go:build node && slow

package chaos

import (
	"runtime"
	"strconv"
	"testing"
	"time"

	"readygate/test/node/kubeadm"
)

// TestFaultRunUnderLoad also has one master after another busy, beside all the other faults.
func TestFaultRunUnderLoad(t *testing.T) {
	faultRun(t, func(r *run) *track {
		return &track{run: r, name: "the load", rest: 20 * time.Second, faults: []fault{{"load: busy loops and a disk writer", r.load}}}
	})
}

func (r *run) load(random dice) {
	m, _ := r.pickMaster(random)
	m.Run("timeout", "10", "sh", "-c", kubeadm.Load, "sh", strconv.Itoa(4*runtime.NumCPU())) // timeout ends the whole group
}
