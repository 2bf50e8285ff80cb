package validate

import (
	"fmt"
	"slices"

	"readygate/cmd/readygate/internal/node"
	"readygate/gate"
	"readygate/gate/option"
)

// A turn is a gate with one_at_a_time, and the gate that ends its turns.
type turn struct {
	*boot
	gate, until *gate.Gate
	queue       []hold // that take it
}

func findBadTurns(b *boot) {
	var turns []turn
	takers := map[string][]hold{} // by lock
	for i, g := range b.config.Gates {
		if g.Turn == nil || b.gates[g.Turn.Until] == nil {
			continue
		}
		t := turn{boot: b, gate: &b.config.Gates[i], until: b.gates[g.Turn.Until]}
		for _, h := range b.holds {
			if slices.Contains(h.gates, t.gate) && (h.call == nil || h.call.has("turn")) {
				t.queue = append(t.queue, h)
			}
		}
		turns, takers[g.Turn.Lock] = append(turns, t), append(takers[g.Turn.Lock], t.queue...)
	}
	for _, t := range turns {
		if h, member := t.takenBy(node.Etcd); member != nil {
			t.refuse(t.gate.Turn.Source,
				fmt.Sprintf("deadlock: etcd's members take turns to start: %s waits for a turn of gate %q, and the first member has no quorum until a second one starts", h, t.gate.Name),
				"start all members together; use one_at_a_time on the gate that holds kube-apiserver")
			continue
		}
		t.checkUntil()
		t.checkEnd(takers[t.gate.Turn.Lock])
	}
}

func (t turn) refuse(at gate.Position, message, advice string) {
	f := Finding{Severity: Error, At: at, Message: message, Advice: advice, Gate: t.gate.Name}
	if t.gate.Observe && !slices.ContainsFunc(t.queue, func(h hold) bool { return h.call != nil }) {
		f = f.onceEnforced(t.gate)
	} else if !t.isWritten(t.gate) && !t.isWritten(t.until) {
		f.Severity = Warning
	}
	t.report(f)
}

// takenBy returns the hold through which a program of that role queues for the turn.
func (t turn) takenBy(r node.Role) (hold, *server) {
	for _, s := range t.all(r) {
		for _, h := range t.queue {
			if h.stops(running(s.unit)) || s.unit.IsPod() && t.stopsPods(h) {
				return h, s
			}
		}
	}
	return hold{}, nil
}

// checkUntil wants the checks that until adds to the turn's gate to look at this node.
func (t turn) checkUntil() {
	before := map[*gate.Gate]bool{}
	t.withNeeds(before, t.gate)
	added := slices.DeleteFunc(t.awaited(before, t.until), func(n need) bool { return n.check.StartOnly })
	isEtcd := func(n need) bool { return n.check.Kind == "etcd" }
	if others := slices.DeleteFunc(slices.Clone(added), isEtcd); len(others) > 0 {
		added = others // beside a look at this node, a check of the whole etcd cluster does no harm
	}
	subject := fmt.Sprintf("gate %q ends the turns of gate %q, but", t.until.Name, t.gate.Name)
	_, apiserver := t.takenBy(node.APIServer)
	for _, n := range added {
		if n.AsksServer && len(n.Endpoints) == 0 {
			t.warn(n.check.Source, fmt.Sprintf("%s %s cannot be read, so validate cannot tell whether it looks at this node", subject, n.Kubeconfig),
				"give the check a url; a kubeconfig often names a load balancer")
		}
		for _, to := range n.Endpoints {
			if !t.Host.IsLocal(to.Host) {
				t.refuse(n.check.Source, fmt.Sprintf("%s looks at %s, which is not this node: another master would answer, and the turn would end too early", subject, to),
					"look at this node's apiserver by 127.0.0.1, ${HOSTNAME} or its own address, whichever its certificate covers; if that name is this node's, add it to /etc/hosts")
			} else if n.check.Kind == "apiserver" && apiserver != nil && apiserver.service != nil && len(apiserver.listens) > 0 && !t.serves(apiserver, to) {
				t.refuse(n.check.Source,
					fmt.Sprintf("%s looks at %s while %s listens on %s: either the turn never ends, or a proxy lets another master answer", subject, to, apiserver.unit.Describe(), apiserver.listens[0]),
					"look at the apiserver's own address and port")
			}
		}
	}
}

// checkEnd wants until to be able to open while the turn lasts. takers are all that queue for its lock.
func (t turn) checkEnd(takers []hold) {
	rule := t.gate.Turn
	for _, g := range t.withNeeds(nil, t.until) {
		if g.StableFor >= rule.MaxTurn && rule.MaxTurn > 0 {
			t.refuse(rule.Source,
				fmt.Sprintf("a turn of gate %q can never end in time: gate %q needs %s to be stable, and max_turn is %s", t.gate.Name, g.Name, option.Duration(g.StableFor), option.Duration(rule.MaxTurn)),
				"raise max_turn, or lower stable_for")
		}
	}
	needed, routeTo := t.graph.reach(opens(t.until), isAny)
	for _, other := range takers {
		i := slices.IndexFunc(needed, other.stops)
		for _, h := range t.queue {
			// One that starts only after the other cannot be in the queue before it.
			if i >= 0 && h.name != other.name && t.graph.route(h.blocks()[0], isAny, other.blocks()...) == nil {
				t.refuse(rule.Source,
					fmt.Sprintf("a turn can never end: %s keeps the turn until gate %q opens, which %s, which queues for the same lock %q", h, t.until.Name, routeTo(needed[i]), rule.Lock),
					"let only one of the two units take turns, or give each a gate with its own lock and until")
				return
			}
		}
	}
}
