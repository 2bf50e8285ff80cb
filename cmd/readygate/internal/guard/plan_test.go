package guard

import (
	"fmt"
	"testing"

	"readygate/gate"
	"readygate/gate/cluster"
)

func TestPlan(t *testing.T) {
	// config returns the usual gates, with those providers.
	config := func(held [3]gate.Unit, etcd, apiserver gate.Unit) []gate.Gate {
		return []gate.Gate{
			{Name: "certs", Holds: held[:1]},
			{Name: "etcd", Holds: held[1:2], ProvidedBy: etcd},
			{Name: "api", Needs: []gate.Name{"etcd"}, Holds: held[2:], ProvidedBy: apiserver},
		}
	}
	u, p := [3]gate.Unit{"etcd.service", "api.service", "sched.service"}, [3]gate.Unit{"pod/etcd", "pod/api", "pod/sched"}
	units, pods, bare := config(u, u[0], u[1]), config(p, p[0], p[1]), config(u, "", "")
	for _, c := range []struct {
		gates  []gate.Gate
		target gate.Unit
		want   string // holding, holding if down, provided, and the member and the apiserver
	}{
		{units, u[0], "[certs] [certs] [etcd] {true false}"},
		{units, u[1], "[etcd] [etcd] [api] {false true}"},
		{units, u[2], "[api] [api] [] {false false}"},
		{units, "etdc.service", "[] [] [] {true true}"},
		{units, WholeNode, "[certs etcd api] [certs] [etcd api] {true true}"},
		{pods, p[0], "[certs] [certs] [etcd] {true false}"},
		{pods, p[1], "[etcd] [etcd] [api] {false true}"},
		{append(pods, gate.Gate{Name: "cri", Holds: []gate.Unit{"kubelet.service"}}), "kubelet.service", "[cri] [cri] [] {true true}"},
		{bare, u[0], "[certs] [certs] [] {true true}"},
		{bare, u[1], "[etcd] [etcd] [] {false true}"},
		{bare, u[2], "[api] [api] [] {false false}"},
		{config(u, "", u[1]), u[1], "[etcd] [etcd] [api] {false true}"},
		{config(u, "", "k3s.service"), "k3s.service", "[] [] [api] {true true}"},
		{config(u, u[0], "other.service"), "other.service", "[] [] [api] {false true}"},
	} {
		plan, err := newPlan(c.target, c.gates, cluster.Config{Etcd: "etcd", APIServer: "api"})
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(plan.Holding, plan.HoldingIfDown, plan.Provided, plan.Takes); got != c.want {
			t.Errorf("%s, with etcd provided by %q: got %s, want %s", c.target, c.gates[1].ProvidedBy, got, c.want)
		}
	}
}

func TestAUnitIsNotTakenForThePodOfItsName(t *testing.T) {
	gates := []gate.Gate{{Name: "certs", Holds: []gate.Unit{"pod/etcd"}}}
	_, err := newPlan("etcd.service", gates, cluster.Config{})
	if want := "the config does not name etcd.service; did you mean pod/etcd?"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
	gates[0].Holds = append(gates[0].Holds, "etcd.service")
	if _, err := newPlan("etcd.service", gates, cluster.Config{}); err != nil {
		t.Errorf("with both held: %v", err)
	}
}
