package wait

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"readygate/cmd/readygate/internal/host"
	"readygate/gate"
	"readygate/gate/record"
	"readygate/gate/socket"
	"readygate/test/fixture"
	"readygate/units/systemd"
)

// A daemon that was frozen after the result has asked systemd too late for the
// start's dependents. Its record would take the place of the client's true one.
func TestTheDaemonRecordsATimeoutOnlyIfItsClientIsStillThere(t *testing.T) {
	for name, c := range map[string]struct {
		leaves   bool
		how      error
		recorded int
	}{
		"it stays for the receipt": {recorded: 1},
		"it has said goodbye":      {leaves: true},
		"it has been killed":       {leaves: true, how: socket.ErrKilled, recorded: 1},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			paths := host.Paths{Config: filepath.Join(dir, "config.yaml"), RuntimeDir: dir, StateDir: dir}
			fixture.WriteFile(t, paths.Config, "gates: {shut: {checks: [file: "+dir+"/never]}}", 0o644)
			s := &Server{
				Host: host.New(host.Options{Paths: paths}), Systemd: systemd.NewManager(),
				Queue: func([]gate.Gate, socket.WaitRequest, int, func(string)) gate.Queue { return nil },
				Recorder: record.NewRecorder(t.Context(), record.NewStore(dir, dir).Disk(paths.Config), record.Listeners{
					OnEvent: func(gate.Event, bool) {}, OnTrouble: func(err error) { t.Error(err) },
				}),
			}
			defer s.Host.Close()
			ctx, leave := context.WithCancelCause(t.Context())
			defer leave(nil)
			req := socket.WaitRequest{ID: gate.NewEventID(), Gates: []gate.Name{"shut"}, Timeout: time.Millisecond}
			fixture.Must(t, s.Wait(ctx, socket.Peer{UID: uint32(os.Geteuid())}, req, func(message socket.WaitMessage) error {
				if ctx.Err() != nil {
					return io.ErrClosedPipe
				}
				if message.Result != nil && c.leaves {
					leave(c.how)
				}
				return nil
			}))
			fixture.Must(t, s.Recorder.Sync(t.Context()))
			if unmet := s.Recorder.Ledger().Unmet; len(unmet) != c.recorded {
				t.Errorf("recorded %v, want %d timeout(s)", unmet, c.recorded)
			}
		})
	}
}
