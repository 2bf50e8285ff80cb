//go:build node

package main

import (
	"testing"

	"readygate/test/bench/score"
	"readygate/test/guard/scenario"
	"readygate/test/node/kubeadm"
)

// writeGaps restarts and reboots three kubeadm masters, with guard and without, while a client writes.
func writeGaps(t testing.TB, rounds int) series {
	masters := kubeadm.New(t, 3, kubeadm.Containerd2)
	kubeadm.Found(masters)
	play, got := scenario.OfKubeadm(masters), series{}
	for range rounds {
		for name, gap := range play.Gaps(t) {
			got[name] = append(got[name], score.Millis(gap))
		}
	}
	return got
}
