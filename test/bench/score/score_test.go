package score

import (
	"errors"
	"math"
	"slices"
	"testing"
	"time"
)

func TestQuantile(t *testing.T) {
	for _, c := range []struct {
		samples []float64
		q, want float64
	}{
		{[]float64{7}, 0.5, 7},
		{[]float64{9, 1, 2}, 0.5, 2},
		{[]float64{4, 1, 100, 2}, 0.5, 3},
		{[]float64{10, 0}, 0.9, 9},
		{[]float64{-3, -1, -2}, 1, -1},
	} {
		if got := Quantile(c.samples, c.q); got != c.want {
			t.Errorf("Quantile(%v, %v) = %v, want %v", c.samples, c.q, got, c.want)
		}
	}
}

func TestGrowth(t *testing.T) {
	for name, c := range map[string]struct {
		series []float64
		want   float64
	}{
		"warm-up":  {[]float64{1, 5, 9, 9, 9, 9}, 0},
		"sawtooth": {[]float64{1, 1, 1, 5, 7, 9, 7, 9, 5}, 0},
		"leak":     {[]float64{1, 2, 3, 4, 5, 6}, 2},
	} {
		if got := Growth(c.series); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
	if got := Growth([]float64{1, 2}); !math.IsNaN(got) {
		t.Errorf("two samples give %v, want NaN", got)
	}
}

func TestPhasesCoverThePeriodInRandomOrder(t *testing.T) {
	phases := Phases(50, 50*time.Second)
	if slices.IsSorted(phases) {
		t.Errorf("not shuffled: %v", phases)
	}
	for i, phase := range slices.Sorted(slices.Values(phases)) {
		if int(phase/time.Second) != i {
			t.Errorf("part %d has %v", i, phase)
		}
	}
}

func TestVerdicts(t *testing.T) {
	peers := []Figure{{Name: "slow", Value: 400}, {Name: "fast", Value: 100}, {Name: "zero"}, Median("empty", nil)}
	for name, c := range map[string]struct {
		ours   Figure
		target Target
		want   bool
	}{
		"at the bound":           {Figure{Value: 250}, AtMost(250), true},
		"over the bound":         {Figure{Value: 250.1}, AtMost(250), false},
		"at the ratio":           {Figure{Value: 200}, Times(0.5, "slow"), true},
		"the best peer counts":   {Figure{Value: 51}, Times(0.5, "slow", "fast"), false},
		"no such peer":           {Figure{Value: 1}, Times(1, "slow", "absent"), false},
		"a peer at zero":         {Figure{Value: -1}, Times(1, "zero"), false},
		"a peer with no samples": {Figure{Value: 1}, Times(1, "slow", "empty"), false},
		"no samples of ours":     {Median("", nil), AtMost(1), false},
		"the worst counts":       {Worst("", []float64{1, 1, 300}), AtMost(250), false},
	} {
		if _, met := (Row{Ours: c.ours, Peers: peers}).judge(c.target); met != c.want {
			t.Errorf("%s: met is %v, want %v", name, met, c.want)
		}
	}
}

func TestTable(t *testing.T) {
	got, tally := Table([]Result{
		{Name: "file", Rows: []Row{{
			Work: "Appears", Unit: Milliseconds, Ours: Median("", []float64{2, 1, 3}),
			Peers:   []Figure{{Name: "loop", Value: 500}, {Name: "inotifywait", Value: 1.6}},
			Targets: []Target{Times(1.0/200, "loop"), Times(1.2, "inotifywait"), AtMost(15)},
		}}},
		{Name: "node", NotRun: "needs root"},
		{Name: "port", Failed: errors.New("a | b\nlog")},
	})
	const want = `| Name | Work | readygate | Peers | Ratio | Target | Verdict |
| --- | --- | --- | --- | --- | --- | --- |
| file | Appears | 2.00 ms (n=3) | loop: 500 ms; inotifywait: 1.60 ms | 1/250 | ≤ 1/200 of loop | met |
|  |  |  |  | 1.25 × | ≤ 1.2 × inotifywait | **missed** |
|  |  |  |  |  | ≤ 15 ms | met |
| node | needs root |  |  |  |  | **not run** |
| port | a \| b |  |  |  |  | **failed** |
`
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
	if want := (Tally{Met: 2, Missed: 1, NotRun: 1, Failed: 1}); tally != want {
		t.Errorf("got %v, want %v", tally, want)
	}
}
