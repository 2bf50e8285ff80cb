package pod

import (
	"slices"
	"strings"
	"testing"
	"time"

	"readygate/gate"
)

func TestEachUnheldStartSinceTheSyncIsToldOnce(t *testing.T) {
	h, synced := Holds{Dir: t.TempDir()}, time.Now()
	made := func(name string, sinceSync time.Duration, args string) container {
		c := upFor(name, name, 0)
		c.CreatedAt, c.lacksHook = synced.Add(sinceSync).UnixNano(), lacksHook(`{"runtimeSpec": {"hooks": {"createRuntime": [{"args": [`+args+`]}]}}}`)
		return c
	}
	var told []string
	daemon := func() *Watcher {
		return &Watcher{Record: func(e gate.Event) { told = append(told, strings.Fields(e.Message)[2]) }}
	}
	look := func(w *Watcher, containers ...container) {
		w.judge(h, synced, map[gate.Unit]sight{etcd: {containers: containers}})
	}
	old, held := made("old", -time.Hour, ""), made("held", time.Second, `"/readygate", "pod", "hook"`)
	unheld := made("unheld", time.Second, `"/another", "hook"`)

	w := daemon()
	look(w, old, held, unheld)
	look(w, old, held, unheld)
	look(w, old, held, unheld, made("clock-set-back", -time.Minute, ""))
	look(daemon(), old, held, unheld)
	if want := []string{"unheld", "clock-set-back"}; !slices.Equal(told, want) {
		t.Errorf("told of %q, want %q", told, want)
	}
}
