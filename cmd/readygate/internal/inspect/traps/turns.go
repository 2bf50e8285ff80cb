package traps

import (
	"fmt"
	"slices"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes"
)

func (f *finder) findBadTurns() {
	queues, takers := map[*gate.Gate][]hold{}, map[vertex][]taker{}
	for _, h := range f.holds {
		for _, g := range h.gates {
			if g.Turn != nil && (h.call == nil || h.call.has("turn")) {
				queues[g] = append(queues[g], h)
				for _, v := range h.blocks() {
					takers[v] = append(takers[v], taker{h, g.Turn.Lock})
				}
			}
		}
	}
	for i, g := range f.gates {
		if g.Turn == nil || f.byName[g.Turn.Until] == nil {
			continue
		}
		t := turn{finder: f, gate: &f.gates[i], until: f.byName[g.Turn.Until], queue: queues[&f.gates[i]]}
		if !t.checkMembers() {
			t.checkTarget()
			t.checkEnd(takers)
		}
	}
}

// A turn is a gate with one_at_a_time, and the gate that ends its turns.
type turn struct {
	*finder
	gate, until *gate.Gate
	queue       []hold // that take it
}

// A taker is a hold that queues for a lock.
type taker struct {
	hold
	lock string
}

func (t turn) refuse(at gate.Position, message, advice string) {
	finding := Finding{Severity: Error, At: at, Message: message, Advice: advice, Gate: t.gate.Name}
	if t.gate.Observe && !slices.ContainsFunc(t.queue, func(h hold) bool { return h.call != nil }) {
		finding = finding.onceEnforced(t.gate)
	}
	t.report(finding)
}

// checkMembers reports whether etcd's members would start one at a time.
func (t turn) checkMembers() (refused bool) {
	for _, h := range t.queue {
		for _, etcd := range t.node.All(survey.Etcd) {
			if t.holdsService(h, etcd) {
				message := fmt.Sprintf("deadlock: etcd's members take turns to start: %s waits for a turn of gate %q, and the first member has no quorum until a second one starts", h, t.gate.Name)
				if etcd.Pod != nil {
					message += "; nor can a learner that `kubeadm join` has added grant one"
				}
				t.refuse(t.gate.Turn.Source, message, "start all members together; use one_at_a_time on the gate that holds kube-apiserver")
				refused = true
			}
		}
	}
	return refused
}

// checkTarget looks at what until adds to the gate that the turn follows.
func (t turn) checkTarget() {
	before := map[*gate.Gate]bool{}
	t.addNeeds(before, t.gate)
	var etcds []gate.Check
	onlyEtcd := true
	for _, g := range t.addNeeds(before, t.until) {
		for _, check := range g.Checks {
			sub := t.subjectOf(check)
			if check.Advisory || check.StartOnly {
				continue
			}
			if sub.speaks == survey.Etcd {
				etcds = append(etcds, check)
				continue
			}
			onlyEtcd = false
			if sub.unreadable != nil {
				t.warn(check.Source, fmt.Sprintf("cannot tell whether gate %q, which ends the turns of gate %q, looks at this node: %v", g.Name, t.gate.Name, sub.unreadable),
					"give the check a url; a kubeconfig often names a load balancer")
			}
			for _, to := range sub.Endpoints {
				t.checkEndpoint(g, check, sub, to)
			}
		}
	}
	// Beside a look at this node, a check of the whole etcd cluster does no harm.
	for _, check := range etcds {
		endpoints := t.subjectOf(check).Endpoints
		if i := slices.IndexFunc(endpoints, func(e probes.Endpoint) bool { return !t.node.Host.IsLocal(e.Host) }); i >= 0 && onlyEtcd {
			t.refuse(check.Source,
				fmt.Sprintf("gate %q ends the turns of gate %q, but looks only at etcd, and %s is not this node: it answers whether or not the unit has started, so the turn would end too early", t.until.Name, t.gate.Name, endpoints[i]),
				"add a check of the unit that takes the turn, such as this node's apiserver")
		}
	}
}

func (t turn) checkEndpoint(g *gate.Gate, check gate.Check, sub subject, to probes.Endpoint) {
	if !t.node.Host.IsLocal(to.Host) || len(t.assigners(to.Host)) > 0 {
		t.refuse(check.Source,
			fmt.Sprintf("gate %q ends the turns of gate %q, but looks at %s, which is not this node: another master would answer, and the turn would end too early", g.Name, t.gate.Name, to),
			"look at 127.0.0.1, ${HOSTNAME} or this node's own address, whichever its certificate covers; if that name is this node's, add it to /etc/hosts")
		return
	}
	apiservers := t.node.All(survey.APIServer)
	if sub.speaks != survey.APIServer || slices.ContainsFunc(apiservers, func(s *survey.Service) bool {
		return s.Opaque || len(s.Problems) > 0 || t.listensAt(s, to)
	}) {
		return
	}
	for _, s := range apiservers {
		if slices.ContainsFunc(t.queue, func(h hold) bool { return slices.Contains(h.blocks(), processOf(s)) }) {
			t.refuse(check.Source,
				fmt.Sprintf("gate %q ends the turns of gate %q, but looks at %s while %s listens on %s: either the turn never ends, or a proxy lets another master answer", g.Name, t.gate.Name, to, s, s.Listeners()[0]),
				"look at the apiserver's own address and port")
		}
	}
}

func (t turn) checkEnd(takers map[vertex][]taker) {
	for _, g := range t.addNeeds(map[*gate.Gate]bool{}, t.until) {
		if g.StableFor >= t.gate.Turn.MaxTurn && t.gate.Turn.MaxTurn > 0 {
			t.refuse(t.gate.Turn.Source,
				fmt.Sprintf("a turn of gate %q can never end in time: gate %q needs %s to be stable, and max_turn is %s", t.gate.Name, g.Name, option.Duration(g.StableFor), option.Duration(t.gate.Turn.MaxTurn)),
				"raise max_turn, or lower stable_for")
		}
	}
	ending := t.graph.explore(opens(t.until), isCertain)
	for _, v := range ending.order {
		for _, queued := range takers[v] {
			if queued.lock != t.gate.Turn.Lock {
				continue
			}
			if i := slices.IndexFunc(t.queue, func(h hold) bool { return h.name != queued.name && !t.startsAfter(h, queued.hold) }); i >= 0 {
				way, _ := ending.route(v)
				t.refuse(t.gate.Turn.Source,
					fmt.Sprintf("a turn can never end: %s keeps the turn until gate %q opens, which %s, which queues for the same lock %q", t.queue[i], t.until.Name, way, queued.lock),
					"let only one of the two units take turns, or give each a gate with its own lock and until")
				return
			}
		}
	}
}

// startsAfter reports whether h cannot reach the queue before other has left it.
func (t turn) startsAfter(h, other hold) bool {
	_, found := t.graph.explore(h.blocks()[0], isCertain).route(other.blocks()...)
	return found
}
