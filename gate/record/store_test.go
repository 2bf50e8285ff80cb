package record

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"readygate/gate"
	"readygate/gate/sys"
)

const stranger = 54321

func timeout(uid uint32, names ...gate.Name) gate.Event {
	return sys.Stamp(gate.Event{Type: gate.WaitTimedOut, Gates: names, UID: uid, Message: "key is wrong", Wait: &gate.WaitRecord{}})
}

func newStore(t *testing.T) *Store { return NewStore(t.TempDir(), t.TempDir()) }

func mustAppend(t *testing.T, s *Store, events ...gate.Event) {
	t.Helper()
	for _, event := range events {
		if err := s.Append(event); err != nil {
			t.Fatal(err)
		}
	}
}

func ids(t *testing.T, r *Reader) []gate.EventID {
	t.Helper()
	events, err := r.Read()
	if err != nil {
		t.Fatal(err)
	}
	var list []gate.EventID
	for _, event := range events {
		list = append(list, event.ID)
	}
	return list
}

// The file is what version 1 stored. Every later release must read it so.
func TestVersion1KeepsOpening(t *testing.T) {
	events, err := NewStore("testdata/v1", t.TempDir()).Reader().Read()
	if err != nil || !reflect.DeepEqual(events, []gate.Event{storedInV1}) {
		t.Errorf("read %+v, %v", events, err)
	}
}

var storedInV1 = gate.Event{
	ID: "A", Type: gate.WaitTimedOut, Time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Boot: "b007", Uptime: 70 * time.Second,
	Gates: []gate.Name{"etcd-certs", "adhoc"}, Unit: "etcd.service", Message: "/pki/etcd.key is owned by root:root, want etcd", Ref: "B", UID: 7,
	Fallback: gate.NoDaemon,
	Wait: &gate.WaitRecord{
		Took: time.Minute, StableFor: time.Second, OneOff: "adhoc", Checks: "c0ffee", Bypassed: []gate.Name{"disk"}, Queued: true,
		Invocation: "1d", Dependents: []gate.Unit{"kube-apiserver.service"},
		Spent: []gate.Span{{Phase: gate.PhaseCheck, Gate: "etcd-certs", Check: "file:/pki/etcd.key", Cause: "missing", Took: time.Minute}},
	},
}

func TestAWriteTornAtAnyByteCostsOnlyItself(t *testing.T) {
	first, torn, next := timeout(0, "a"), timeout(0, "b"), timeout(0, "c")
	whole, _, _ := encode(first)
	cut, _, _ := encode(torn)
	for n := 1; n < len(cut)-1; n += 7 {
		for _, tail := range [][]byte{cut[:n], make([]byte, n)} {
			s := newStore(t)
			if err := errors.Join(os.Mkdir(s.dir, 0o755), os.WriteFile(filepath.Join(s.dir, incidents+current), slices.Concat(whole, tail), 0o644)); err != nil {
				t.Fatal(err)
			}
			mustAppend(t, s, next)
			reader := s.Reader()
			if got := ids(t, reader); !slices.Equal(got, []gate.EventID{first.ID, next.ID}) || reader.Damaged != 1 {
				t.Fatalf("cut at %d: read %v with %d damaged", n, got, reader.Damaged)
			}
		}
	}
}

func TestAChangedByteIsNotBelieved(t *testing.T) {
	text, _, _ := encode(timeout(0, "etcd"))
	if _, ok := decode(bytes.Replace(text, []byte("etcd"), []byte("etce"), 1)); ok {
		t.Error("a damaged line was read")
	}
}

func TestNoFloodPushesATimeoutOutOrOutgrowsTheBounds(t *testing.T) {
	s := newStore(t)
	kept := timeout(0, "etcd")
	mustAppend(t, s, kept)
	long := strings.Repeat("x", 8000)
	for i := range 700 {
		noise := timeout(stranger+uint32(i%40), "etcd")
		noise.Message = long
		mustAppend(t, s, noise, sys.Stamp(gate.Event{Type: gate.GateClosed, Message: long}))
	}
	if !slices.Contains(ids(t, s.Reader()), kept.ID) {
		t.Error("the timeout is gone")
	}
	entries, _ := os.ReadDir(s.dir)
	for _, entry := range entries {
		limit := int64(streamSize)
		if strings.HasPrefix(entry.Name(), userPrefix) {
			limit = userStreamSize
		}
		if info, _ := entry.Info(); info.Size() > limit {
			t.Errorf("%s has %d bytes", entry.Name(), info.Size())
		}
	}
	if streams := countUserStreams(s.dir); streams != maxUserStreams+1 {
		t.Errorf("%d user streams", streams)
	}
}

func TestAReaderSeesEachEventOnceAcrossRotations(t *testing.T) {
	s := newStore(t)
	reader := s.Reader()
	for range 12 {
		var want []gate.EventID
		for range 5 {
			event := timeout(stranger, "g")
			event.Message = strings.Repeat("x", userStreamSize/11)
			mustAppend(t, s, event)
			want = append(want, event.ID)
		}
		if got := ids(t, reader); !slices.Equal(got, want) {
			t.Fatalf("read %v, want %v", got, want)
		}
	}
}

func TestWritersDoNotLoseEachOthersEvents(t *testing.T) {
	s := newStore(t)
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() {
			for range 50 {
				if err := s.Append(sys.Stamp(gate.Event{Type: gate.GateOpened})); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	if got := len(ids(t, s.Reader())); got != 400 {
		t.Errorf("%d events, want 400", got)
	}
}

func TestWritersThatMissTheLockDoNotRotateEachOthersEventsAway(t *testing.T) {
	for name, size := range map[string]int{"full": streamSize, "overdue": 2 * streamSize} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStore(t)
			mustAppend(t, s, timeout(0, "first"))
			path := filepath.Join(s.dir, incidents+current)
			text, _ := os.ReadFile(path)
			want := 1
			for {
				line, _, _ := encode(timeout(0, "g"))
				if len(text)+len(line) > size {
					break
				}
				text, want = append(text, line...), want+1
			}
			if err := os.WriteFile(path, text, 0o600); err != nil {
				t.Fatal(err)
			}
			unlock, _, err := lock(s.dir) // as a writer that is slow, or stopped
			if err != nil {
				t.Fatal(err)
			}
			defer unlock()
			var writers sync.WaitGroup
			for range 4 {
				want++
				writers.Go(func() {
					if err := s.Append(timeout(0, "longer")); err != nil {
						t.Error(err)
					}
				})
			}
			writers.Wait()
			if got := len(ids(t, s.Reader())); got != want {
				t.Errorf("%d events, want %d", got, want)
			}
			if info, _ := os.Stat(path); info.Size() > 2*streamSize {
				t.Errorf("the file has %d bytes", info.Size())
			}
		})
	}
}

func TestAnUnwritableStateDirectoryFallsBackOnTheRuntimeOne(t *testing.T) {
	s := NewStore(os.DevNull, t.TempDir())
	event := timeout(0, "g")
	if err := s.Append(event); err == nil || !strings.Contains(err.Error(), "the record is in "+s.spare) {
		t.Error("the fallback was not reported")
	}
	if got := ids(t, s.Reader()); !slices.Equal(got, []gate.EventID{event.ID}) {
		t.Errorf("read %v", got)
	}
}

func TestABootIsOrderedByUptimeWhenTheClockSteps(t *testing.T) {
	at := func(id gate.BootID, uptime time.Duration, year int) gate.Event {
		return gate.Event{ID: gate.EventID(fmt.Sprint(id, int(uptime))), Boot: id, Uptime: uptime, Time: time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)}
	}
	want := []gate.Event{at("a", 1, 2040), at("a", 2, 2025), at("b", 1, 1970), at("b", 2, 2026)}
	if got := inOrder([]gate.Event{want[3], want[1], want[2], want[0], want[1]}); !reflect.DeepEqual(got, want) {
		t.Errorf("order = %v", got)
	}
}

func FuzzHistory(f *testing.F) {
	line, _, _ := encode(storedInV1)
	f.Add(line)
	f.Add(line[:len(line)/2])
	f.Add([]byte(`{"id":"a","type":"timeout"}`))
	f.Add([]byte(`{"id":"a","type":"passed","wait":{"one_off":"x"},"gates":["x"]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		// As the content of a file, and as an event whose checksum is right.
		good, _, _ := encode(storedInV1)
		events := (&Reader{}).parse(nil, slices.Concat(text, []byte("\n"), frame(text), good))
		if len(events) == 0 || !reflect.DeepEqual(events[len(events)-1], storedInV1) {
			t.Fatal("the line after the damage was lost")
		}
		for _, event := range NewLedger(inOrder(events)).Unmet {
			if event.String() == "" {
				t.Fatal("an event has no words")
			}
		}
	})
}
