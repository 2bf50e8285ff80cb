package bypass

import (
	"reflect"
	"testing"
	"time"

	"readygate/gate/sys"
)

// The file is what version 1 stored. Every later release must read it so.
func TestABypassOfVersion1KeepsOpening(t *testing.T) {
	want := Bypass{Version: 1, ID: "B", Gate: "etcd", Reason: "NOSPACE", Boot: "b007", Ends: time.Hour}
	if got, err := sys.ReadJSON[Bypass]("testdata/v1/bypass.json"); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("read %+v, %v; want %+v", got, err, want)
	}
}
