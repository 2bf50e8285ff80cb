package chaos

import (
	"maps"
	"slices"
	"testing"
	"time"
)

const sec = time.Second

// The places of the waits and starts in faultless.
const (
	passed, timedOut                 = 0, 1
	refused, released, first, second = 0, 1, 2, 3
)

// faultless returns observations in which every promise is kept.
func faultless() *observations {
	file := &truth{closed: []span{{1 * sec, 11 * sec}, {14 * sec, forever}}, open: []span{{12 * sec, 13 * sec}}}
	return &observations{
		waits: []wait{
			{node: "a", gate: "g", span: span{10 * sec, 13 * sec}, timeout: 20 * sec, truth: file},
			{
				node: "a", gate: "g", span: span{20 * sec, 23 * sec}, timeout: 2 * sec, truth: file, subject: "/key", exit: 124,
				stderr: "readygate: gate \"g\" timed out after 2s\nreadygate: cause: /key does not exist\n",
			},
		},
		records: []record{{node: "a", gate: "g", began: 20 * sec}},
		starts: []start{
			{node: "a", unit: "held", began: 31 * sec, ended: 33 * sec, result: "exit-code", exit: 124},
			{node: "a", unit: "held", began: 35 * sec, ran: 36 * sec, ended: 161 * sec, result: "success"},
			{node: "a", unit: "turn", began: 50 * sec, ran: 51 * sec, ready: 53 * sec},
			{node: "b", unit: "turn", began: 50 * sec, ran: 54 * sec, ready: 56 * sec},
		},
		orders:   []order{{"a", "held", span{30 * sec, 160 * sec}}},
		absences: []absence{{"a", span{60 * sec, 62 * sec}, "ran"}, {"b", span{63 * sec, 65 * sec}, "ran"}, {"c", span{70 * sec, 80 * sec}, ""}, {"a", span{}, "refused"}},
		pods: []podStart{{
			node: "b", gate: "pod", span: span{5 * sec, 15 * sec}, hooked: 10 * sec, opened: 11 * sec, ran: 13 * sec, timeout: 2 * sec, truth: file,
		}},
		canaries: []span{{21 * sec, 21*sec + 10*time.Millisecond}},
	}
}

func TestOracle(t *testing.T) {
	type want = map[counter]verdict // all but those that are kept
	const unrecorded = "readygate: cannot record this timeout in the history: disk full\n"
	for name, c := range map[string]struct {
		doctor func(*observations)
		want   want
	}{
		"nothing wrong": {func(*observations) {}, want{}},

		"pass before the file came":      {func(o *observations) { o.waits[passed].to = 11 * sec }, want{falsePasses: broken}},
		"pass on an old result":          {func(o *observations) { o.waits[passed].span = span{14 * sec, 15 * sec} }, want{falsePasses: broken}},
		"pass while the file was coming": {func(o *observations) { o.waits[passed].to = 12 * sec }, want{falsePasses: ambiguous}},
		"pass before stable_for":         {func(o *observations) { o.waits[passed].stableFor = 4 * sec }, want{falsePasses: broken}},

		"two guards at once":       {func(o *observations) { o.absences[1].from = 61 * sec }, want{lostQuorums: broken}},
		"a guard while one is out": {func(o *observations) { o.absences[3].span = span{71 * sec, 72 * sec} }, want{lostQuorums: broken}},

		"wrong exit code":          {func(o *observations) { o.waits[timedOut].exit = 1 }, want{silentTimeouts: broken}},
		"unknown exit code":        {func(o *observations) { o.waits[timedOut].exit = exitUnknown }, want{silentTimeouts: ambiguous}},
		"cause not last":           {func(o *observations) { o.waits[timedOut].stderr += unrecorded }, want{silentTimeouts: broken}},
		"vague cause":              {func(o *observations) { o.waits[timedOut].stderr = causeLine + "deadline exceeded" }, want{silentTimeouts: broken}},
		"not recorded":             {func(o *observations) { o.records = nil }, want{silentTimeouts: broken}},
		"recorded on another node": {func(o *observations) { o.records[0].node = "b" }, want{silentTimeouts: broken}},
		"recorded twice":           {func(o *observations) { o.records = append(o.records, o.records[0]) }, want{silentTimeouts: broken}},
		"not recorded, and said so": {func(o *observations) {
			o.records, o.waits[timedOut].stderr = nil, unrecorded+o.waits[timedOut].stderr
		}, want{silentTimeouts: excused}},
		"pass recorded as a timeout": {func(o *observations) {
			o.records = append(o.records, record{node: "a", gate: "g", began: 10 * sec})
		}, want{silentTimeouts: broken}},
		"gave up early": {func(o *observations) { o.waits[timedOut].to = 21 * sec }, want{silentTimeouts: broken}},
		"overran":       {func(o *observations) { o.waits[timedOut].to = 29 * sec }, want{silentTimeouts: broken}},
		"overran on a slow machine": {func(o *observations) {
			o.waits[timedOut].to, o.canaries[0].to = 29*sec, 22*sec
		}, want{silentTimeouts: ambiguous}},
		"timed out at an open gate": {func(o *observations) {
			w := &o.waits[timedOut]
			w.timeout, w.to, w.truth = 9*sec, 30*sec, &truth{open: []span{{1, forever}}}
		}, want{missedOpenings: broken}},

		"overlap": {func(o *observations) { o.starts[second].ran = 52 * sec }, want{overlappingTurns: broken}},
		"announced overlap": {func(o *observations) {
			o.starts[second].ran, o.starts[first].stderr = 52*sec, "readygate: going ahead without a turn: no daemon\n"
		}, want{overlappingTurns: excused}},
		"overlap after a lease's time": {func(o *observations) {
			o.starts[second].ran, o.starts[first].began = 52*sec, 30*sec
		}, want{overlappingTurns: ambiguous}},
		"overlap after a long queue": {func(o *observations) {
			o.starts[second].ran, o.starts[first].began = 52*sec, 30*sec
			o.starts = append(o.starts, start{node: "c", unit: "turn", began: 29 * sec, ran: 30 * sec, ready: 50 * sec})
		}, want{overlappingTurns: broken}},

		"never released": {func(o *observations) { o.starts = slices.Delete(o.starts, released, released+1) }, want{unreleasedUnits: broken}},
		"never released on a machine that stood still": {func(o *observations) {
			o.starts, o.canaries = slices.Delete(o.starts, released, released+1), []span{{32 * sec, 39 * sec}}
		}, want{unreleasedUnits: ambiguous}},
		"running before it was wanted": {func(o *observations) { o.starts[released].began = 20 * sec }, want{unreleasedUnits: broken}},

		"refused until the harness gave up": {func(o *observations) {
			o.starts[released] = start{node: "a", unit: "held", began: 90 * sec, ended: 92 * sec, result: "exit-code", exit: 124}
		}, want{unreleasedUnits: ambiguous}},

		"a pod ran too soon":         {func(o *observations) { o.pods[0].ran = 10 * sec }, want{falsePasses: broken}},
		"a pod never ran":            {func(o *observations) { o.pods[0].ran = 0 }, want{unreleasedUnits: broken}},
		"a pod was stopped":          {func(o *observations) { o.pods[0].stopped = true }, want{stoppedUnits: broken}},
		"a pod timed out in silence": {func(o *observations) { o.pods[0].hooked = 2 * sec }, want{silentTimeouts: broken}},

		"stopped while running": {func(o *observations) { o.starts[released].ended = 38 * sec }, want{stoppedUnits: broken}},
		"stopped while held":    {func(o *observations) { o.starts[refused].exit = 143 }, want{stoppedUnits: broken}},
	} {
		t.Run(name, func(t *testing.T) {
			o := faultless()
			c.doctor(o)
			got := want{}
			for _, f := range o.judge() {
				if f.verdict > got[f.counter] {
					got[f.counter] = f.verdict
				}
			}
			if !maps.Equal(got, c.want) {
				t.Errorf("got %v, want %v", got, c.want)
			}
		})
	}
}

func TestCountMeansNothingUnlessMostFindingsAreDecisive(t *testing.T) {
	for s, want := range map[score]bool{{}: false, {kept: 5, ambiguous: 5}: false, {excused: 6}: false, {kept: 9, ambiguous: 1}: true, {kept: 990, ambiguous: 10}: true, {kept: 989, ambiguous: 11}: false} {
		if s.decisive() != want {
			t.Errorf("%v: want decisive to be %v", s, want)
		}
	}
}

func TestParseTranscript(t *testing.T) {
	got, err := parseTranscript("a", "u", "@ began 1 x - 0\nwhy\n@ ended 2 x exit-code 124\n@ began 3 y - 0\n@ ran 4 y - 0\n@ ready 5 y - 0\n")
	want := []start{
		{node: "a", unit: "u", invocation: "x", began: 1, ended: 2, result: "exit-code", exit: 124, stderr: "why\n"},
		{node: "a", unit: "u", invocation: "y", began: 3, ran: 4, ready: 5},
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v (%v), want %v", got, err, want)
	}
}
