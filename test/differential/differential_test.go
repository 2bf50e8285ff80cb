//go:build system

package differential

import (
	"cmp"
	"flag"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"os/exec"
	"slices"
	"sync"
	"testing"
)

var seed = flag.Uint64("seed", 0, "choose the sample with this seed, and not by the commit")

// seedOf lets each commit try other cases, and the same ones again.
func seedOf() uint64 {
	if *seed != 0 {
		return *seed
	}
	commit, _ := exec.Command("git", "rev-parse", "HEAD").Output() // an archive of the source has none
	return uint64(crc32.ChecksumIEEE(commit))
}

// sampleSize is how many damages are tried for each program in CI.
const sampleSize = 15

// A trial is one damage of one file, for one program that names the file.
type trial struct {
	program program
	file    string
	damage  damage
}

// A mistake is a verdict of the gates that the program does not bear out.
type mistake string

const (
	none      mistake = "no mistake"
	falsePass mistake = "a false pass"
	falseHold mistake = "a false hold"
)

// exceptions are the mistakes that the docs of init list, with their reasons.
var exceptions = map[trial]mistake{
	{apiserver, "kubelet-ca.crt", empty}: falseHold,
	{apiserver, "oidc-ca.crt", empty}:    falseHold,
}

func trialsOf(p program, pki *pki, choose func([]trial) []trial) (trials []trial) {
	for _, name := range p.files() {
		for _, how := range slices.Sorted(maps.Keys(pki.files[name])) {
			if how != healthy {
				trials = append(trials, trial{p, name, how})
			}
		}
	}
	return append([]trial{{p, p.files()[0], healthy}}, choose(trials)...)
}

func TestGatesAgreeWithTheRealPrograms(t *testing.T) {
	seed := seedOf()
	t.Log("the sample of -seed", seed)
	compare(t, func(trials []trial) []trial {
		rand.New(rand.NewPCG(seed, 0)).Shuffle(len(trials), func(i, j int) { trials[i], trials[j] = trials[j], trials[i] })
		return trials[:sampleSize]
	})
}

func compare(t *testing.T, choose func([]trial) []trial) {
	pki := newPKI(t)
	running := newMaster(t, pki, etcd, nil)
	for _, p := range []program{etcd, apiserver} {
		if why := running.run(p); why != "" {
			t.Fatalf("%s does not work on a healthy master: %s", p.name, why)
		}
	}
	// A program's trials come one after another, or one scheduler would do another's work.
	var each sync.WaitGroup
	for _, p := range programs {
		each.Go(func() {
			t.Run(p.name, func(t *testing.T) {
				for _, c := range trialsOf(p, pki, choose) {
					t.Run(fmt.Sprint(c.file, " ", c.damage), func(t *testing.T) { c.try(newMaster(t, pki, p, running)) })
				}
			})
		})
	}
	each.Wait()
}

func (c trial) try(m *master) {
	before := m.explicit()
	m.write(c.file, c.damage)
	holds := map[string]string{"explicit": m.judge(before, c.program), "derived": m.judge(derived, c.program)}
	fails := m.run(c.program)
	m.Logf("fails: %.300q\nheld: %q", fails, holds["derived"])
	if c.damage == healthy && fails != "" {
		m.Errorf("it does not work on a healthy master: %s", fails)
	}
	for which, held := range holds {
		got := none
		if held == "" && fails != "" {
			got = falsePass
		} else if held != "" && fails == "" {
			got = falseHold
		}
		if want := cmp.Or(exceptions[c], none); got != want {
			m.Errorf("the %s gates: got %s, want %s; held: %q", which, got, want, held)
		}
	}
}
