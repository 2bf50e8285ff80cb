package turn

import (
	"reflect"
	"testing"
	"time"

	"readygate/gate/sys"
)

// The file is what version 1 stored. Every later release must read it so.
func TestATurnOfVersion1KeepsOpening(t *testing.T) {
	want := claim{
		Version: claimVersion, Boot: "b007", Wait: "W", Gate: "etcd", Lock: "api", Until: "apiserver", MaxTurn: time.Minute,
		Unit: "kube-apiserver.service", Invocation: "1d", Command: Process{PID: 42, Started: "7"},
		Lease: savedLease{Version: 1, ID: 1 << 60}, Taken: "T", TakenAt: time.Second,
	}
	if got, err := sys.ReadJSON[claim]("testdata/v1/turn.json"); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("read %+v, %v; want %+v", got, err, want)
	}
}
