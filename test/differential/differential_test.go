//go:build system

package differential

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
)

var (
	all  = flag.Bool("all", false, "try every damage of every file")
	seed = flag.Uint64("seed", 1, "choose the sample with this seed")
)

// sampleSize is how many damages are tried for each program, without -all.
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

func trialsOf(p program, pki *pki) (trials []trial) {
	for _, name := range p.files() {
		for _, how := range slices.Sorted(maps.Keys(pki.files[name])) {
			if how != healthy {
				trials = append(trials, trial{p, name, how})
			}
		}
	}
	if !*all {
		rand.New(rand.NewPCG(*seed, 0)).Shuffle(len(trials), func(i, j int) { trials[i], trials[j] = trials[j], trials[i] })
		trials = trials[:sampleSize]
	}
	return append([]trial{{p, p.files()[0], healthy}}, trials...)
}

func TestGatesAgreeWithTheRealPrograms(t *testing.T) {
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
				for _, c := range trialsOf(p, pki) {
					t.Run(fmt.Sprint(c.file, " ", c.damage), func(t *testing.T) { c.try(newMaster(t, pki, p, running)) })
				}
			})
		})
	}
	each.Wait()
}

func (c trial) try(m *master) {
	before := m.propose()
	m.write(c.file, c.damage)
	holds := map[string]string{"before": m.judge(before, c.program), "after": m.judge(m.propose(), c.program)}
	fails := m.run(c.program)
	m.Logf("fails: %.300q\nheld: %q", fails, holds["after"])
	if c.damage == healthy && fails != "" {
		m.Errorf("it does not work on a healthy master: %s", fails)
	}
	for when, held := range holds {
		got := none
		if held == "" && fails != "" {
			got = falsePass
		} else if held != "" && fails == "" {
			got = falseHold
		}
		if want := cmp.Or(exceptions[c], none); got != want {
			m.Errorf("with init %s the damage: got %s, want %s; held: %q", when, got, want, held)
		}
	}
}
