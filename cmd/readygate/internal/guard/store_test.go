//go:build !quick

package guard

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"readygate/cmd/readygate/internal/host"
	"readygate/gate/cluster"
	"readygate/probes/etcd"
	"readygate/test/fixture"
)

// The other tests' fake store must do as this shows the real one to.
func TestTheStoreInEtcd(t *testing.T) {
	url := fixture.StartEtcd(t, fixture.EtcdOptions{}).Members[0].URL
	text := fmt.Sprintf("cluster: {etcd: etcd}\ngates: {etcd: {checks: [etcd: %q]}}", url)
	cfg, err := host.Paths{}.LoadUnder("", fixture.WriteFile(t, t.TempDir()+"/config.yaml", text, 0o644))
	fixture.Must(t, err)
	others, err := etcd.NewCluster(cfg.Cluster, cfg.Gates)
	fixture.Must(t, err)
	store, ctx, via := etcdStore{&thisNode{cluster: others, hostname: "m1"}}, t.Context(), cluster.Report{Members: []cluster.Member{{State: cluster.Up, URL: url}}}
	read := func(want ...Reservation) Stored {
		t.Helper()
		turns, err := store.Read(ctx, via)
		if fixture.Must(t, err); fmt.Sprint(turns.Reservations) != fmt.Sprint(want) {
			t.Fatalf("got %v, want %v", turns.Reservations, want)
		}
		return turns
	}
	a, b := Reservation{ID: "A", Member: 0xab, Timeout: time.Hour}, Reservation{ID: "B", Timeout: time.Hour}

	free := read().Revision
	fixture.Must(t, store.Write(ctx, via, a, free))
	if err := store.Write(ctx, via, b, free); !errors.Is(err, errOvertaken) {
		t.Errorf("the second of two writes gave %v", err)
	}
	fixture.Must(t, store.Write(ctx, via, b, anyRevision))
	fixture.Must(t, store.Write(ctx, via, a, ifItStands))
	read(a, b)

	ended := make(chan error, 1)
	go func() { ended <- store.AwaitEnd(ctx, via, a.ID) }()
	fixture.Must(t, store.Delete(ctx, via, a.ID))
	fixture.Must(t, <-ended)
	if err := store.Write(ctx, via, a, ifItStands); !errors.Is(err, errOvertaken) {
		t.Errorf("renewing a turn that has ended gave %v", err)
	}
	read(b)

	for _, want := range [][]string{{"m1"}, nil} {
		fixture.Must(t, store.SetOutage(ctx, via, "scheduler", want != nil))
		if got := read(b).Outages["scheduler"]; !slices.Equal(got, want) {
			t.Errorf("got the outages %v, want %v", got, want)
		}
	}
}

func TestAReservationOfTheFirstReleaseOpens(t *testing.T) {
	const stored = `{"node":"m0","member":"ab","boot":"b","target":"pod/etcd","since":"2026-01-02T03:04:05Z","timeout_ns":60000000000,"run":"r","awaits":{"member":true,"apiserver":false}}`
	var res Reservation
	fixture.Must(t, json.Unmarshal([]byte(stored), &res))
	if again, _ := json.Marshal(res); string(again) != stored {
		t.Errorf("it is written back as %s", again)
	}
}
