package daemon

import (
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"readygate/cmd/readygate/internal/setup"
	"readygate/gate/bypass"
	"readygate/gate/disk"
	"readygate/gate/lock"
	"readygate/test/fixture"
)

// The files in testdata/v1 are what version 1 of each format stored. Every
// later release must read them so.

func TestALastGoodConfigOfVersion1KeepsOpening(t *testing.T) {
	state, err := filepath.Abs("testdata/v1")
	fixture.Must(t, err)
	cfg, refused := setup.Paths{Config: "/nonexistent/readygate/config.yaml", StateDir: state}.LoadOrLastGood()
	if cfg == nil || !setup.IsAbsent(refused) || len(cfg.Gates) != 1 || cfg.Gates[0].Checks[0].ID != "file:/pki/etcd.key" {
		t.Fatalf("got %+v, %v", cfg, refused)
	}
}

func TestATurnOfVersion1KeepsOpening(t *testing.T) {
	wantStored(t, "turn.json", claim{
		Version: claimVersion, Boot: "b007", Wait: "W", Gate: "etcd", Lock: "api", Until: "apiserver", MaxTurn: time.Minute,
		Unit: "kube-apiserver.service", Invocation: "1d", Command: process{PID: 42, Started: "7"},
		Lease: lock.Saved{Version: 1, Lease: 1 << 60}, Taken: "T", TakenAt: time.Second,
	})
}

func TestABypassOfVersion1KeepsOpening(t *testing.T) {
	wantStored(t, "bypass.json", bypass.Bypass{Version: 1, ID: "B", Gate: "etcd", Reason: "NOSPACE", Boot: "b007", Ends: time.Hour})
}

func wantStored[T any](t *testing.T, name string, want T) {
	t.Helper()
	got, err := disk.ReadJSON[T](filepath.Join("testdata/v1", name))
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("read %+v, %v; want %+v", got, err, want)
	}
}
