//go:build !quick

package guard

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"readygate/gate/cluster"
	"readygate/gate/host"
	"readygate/probes"
	"readygate/test/fixture"
)

// The other tests' fake store must do as this shows the real one to.
func TestTheStoreInEtcd(t *testing.T) {
	url := fixture.StartEtcd(t, fixture.EtcdOptions{}).Members[0].URL
	text := fmt.Sprintf("cluster: {etcd: etcd}\ngates: {etcd: {checks: [etcd: %q]}}", url)
	cfg, err := host.LoadUnder("", fixture.WriteFile(t, t.TempDir()+"/config.yaml", text, 0o644))
	fixture.Must(t, err)
	others, err := probes.NewCluster(cfg.Cluster, cfg.Gates)
	fixture.Must(t, err)
	store, ctx, via := etcdStore{others}, t.Context(), cluster.Report{Members: []cluster.Member{{State: cluster.Up, URL: url}}}
	read := func(want ...Turn) Turns {
		t.Helper()
		turns, err := store.Read(ctx, via)
		if fixture.Must(t, err); fmt.Sprint(turns.List) != fmt.Sprint(want) {
			t.Fatalf("got %v, want %v", turns.List, want)
		}
		return turns
	}
	a, b := Turn{ID: "A", Member: 0xab, Timeout: time.Hour}, Turn{ID: "B", Timeout: time.Hour}

	free := read().Revision
	fixture.Must(t, store.Write(ctx, via, a, free))
	if err := store.Write(ctx, via, b, free); !errors.Is(err, errOvertaken) {
		t.Errorf("the second of two writes gave %v", err)
	}
	fixture.Must(t, store.Write(ctx, via, b, anyRevision))
	fixture.Must(t, store.Renew(ctx, via, a))
	read(a, b)

	ended := make(chan error, 1)
	go func() { ended <- store.AwaitEnd(ctx, via, a.ID) }()
	fixture.Must(t, store.Delete(ctx, via, a.ID))
	fixture.Must(t, <-ended)
	if err := store.Renew(ctx, via, a); !errors.Is(err, errOvertaken) {
		t.Errorf("renewing a turn that has ended gave %v", err)
	}
	read(b)
}
