//go:build system

package cli

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"readygate/gate"
	"readygate/gate/socket"
	"readygate/test/fixture"
)

// ordinaryUID needs no account.
const ordinaryUID = 54321

func (h *host) asUser() *host {
	return h.with(func(cmd *exec.Cmd) {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: ordinaryUID, Gid: ordinaryUID}}
	})
}

// goAsUser makes calls of the socket's client from a thread that has given up root.
func goAsUser(call func() error) <-chan error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		const unchanged = ^uintptr(0)
		if _, _, errno := syscall.RawSyscall(syscall.SYS_SETRESUID, unchanged, ordinaryUID, unchanged); errno != 0 {
			done <- errno
			return
		}
		done <- call()
		if _, _, errno := syscall.RawSyscall(syscall.SYS_SETRESUID, unchanged, 0, unchanged); errno == 0 {
			runtime.UnlockOSThread()
		}
	}()
	return done
}

func refused(t *testing.T, code socket.Code, call func() error) {
	t.Helper()
	err := <-goAsUser(call)
	if refusal, ok := errors.AsType[*socket.Error](err); !ok || refusal.Code != code {
		t.Fatalf("got %v, want the refusal %s", err, code)
	}
}

func waitFor(ctx context.Context, h *host, request socket.WaitRequest) func() error {
	request.Gates = []gate.Name{"keys"}
	return func() error { return h.client().Wait(ctx, request, func(socket.WaitMessage) {}) }
}

func report(h *host, event gate.Event) func() error {
	return func() error {
		_, err := h.client().Record(h.t.Context(), event)
		return err
	}
}

func TestAnOrdinaryUser(t *testing.T) {
	together(t, map[string]func(*testing.T){
		"holds out for a silent daemon whose config it cannot read": func(t *testing.T) {
			h := newHost(t, "")
			h.writeMode("config.yaml", keyGate, 0o600)
			h = h.serve()
			h.freeze()
			waiting := h.asUser().start("wait", "keys").awaitSaying("this process cannot")
			h.touch("key")
			h.thaw()
			waiting.end().exits(0)
		},
		"may read and wait": func(t *testing.T) {
			h := newHost(t, "")
			h.writeMode("config.yaml", keyGate, 0o600)
			user := h.with(through(t, "sh", "-c", `umask 077; exec "$@"`, "sh")).serve().asUser()
			user.run("wait", "keys", short).exits(124).omits("cannot record").because(keyMissing)
			user.run("status").exits(1).prints(keyMissing)
			user.run("status", "--unmet").exits(1)
			user.run("history").exits(0).prints(fmt.Sprintf("(uid %d) a wait", ordinaryUID))
			h.touch("key")
			user.run("exec", "keys", "--", "id", "-u").exits(0).printsOnly(fmt.Sprintln(ordinaryUID))
		},
		"is told when nothing can be recorded": func(t *testing.T) {
			user := newHost(t, keyGate).asUser()
			user.run("wait", "keys", short).exits(124).says("cannot record this timeout", "permission denied").because(keyMissing)
		},
		"may change nothing": func(t *testing.T) {
			h := newHost(t, keyGate).serve()
			user, ctx := h.asUser(), t.Context()
			user.bypass("keys", "1h").exits(125).endsSaying("only root may bypass")
			user.run("bypass", "keys", "--clear").exits(125)
			user.run("exec", "keys", "--turn", "--", "true").exits(125).endsSaying("only root may take a turn")
			refused(t, socket.Forbidden, func() error { return h.client().Reload(ctx) })
			refused(t, socket.Forbidden, func() error { return h.client().ReloadBypasses(ctx) })
			refused(t, socket.Forbidden, report(h, gate.Event{Type: gate.BypassSet, Gates: []gate.Name{"keys"}}))
			refused(t, socket.BadRequest, report(h, gate.Event{Type: gate.TimeoutMet, Gates: []gate.Name{"keys"}}))
			h.run("wait", "keys", "--once").exits(1)
			h.recorded(0, "reloaded")
			h.stop()
			user.run("exec", "keys", "--turn", "--", "true").exits(125).endsSaying("only root may take a turn")
		},
		"does not speak for a unit, or for root": func(t *testing.T) {
			h := newHost(t, keyGate+"    holds: [etcd]\n").serve()
			h.with(func(cmd *exec.Cmd) {
				h.asUser().prepare(cmd)
				cmd.Env = append(cmd.Env, "INVOCATION_ID=0123456789abcdef0123456789abcdef")
			}).run("wait", "keys", "--unit=etcd", short).exits(124)
			timeout := h.only("timeout")
			equal(t, "the record's unit and user", fmt.Sprint(timeout.Unit, "/", timeout.UID), fmt.Sprint("/", ordinaryUID))
			h.exposes(`unit_held{gate="keys",unit="etcd.service"} 0`)

			check := "--file={path: DIR/config.yaml, fail_if_exists: DIR/failed}"
			h.touch("failed")
			h.run("wait", "--name=disk", check).exits(124)
			h.remove("failed")
			h.asUser().run("wait", "--name=disk", check).exits(0)
			h.run("status", "--unmet", "disk").exits(1)
		},
		"sees no file's contents": func(t *testing.T) {
			const secret = "s3cr3t-t3xt"
			h := newHost(t, `gates: {keys: {checks: [{cert: DIR/key}, {file: {path: DIR/key, contains: other}}, {apiserver: {kubeconfig: DIR/key}}]}}`)
			h.writeMode("key", secret+"\n", 0o600)
			user := h.serve().asUser()
			user.run("wait", "keys", "--once", "--json").exits(1).omits(secret[:6])
			user.run("status").exits(1).omits(secret[:6])
			user.run("history").exits(0).omits(secret[:6])
			user.run("wait", "--once", "--file={path: DIR/key, contains: s3}").exits(1).endsSaying("permission denied")
			user.run("status", "--config=DIR/key").exits(2).omits(secret[:6])
			equal(t, "whether the metrics show it", strings.Contains(h.scrape(), secret[:6]), false)
		},
	})
}

// These do not run beside other tests, which they would starve.
func TestAnOrdinaryUsersLimits(t *testing.T) {
	t.Run("connections and size", func(t *testing.T) {
		h := newHost(t, keyGate).serve()
		refused(t, socket.TooLarge, waitFor(t.Context(), h, socket.WaitRequest{Config: strings.Repeat("x", 1<<20)}))
		var waits []<-chan error
		for range socket.MaxPerUser {
			waits = append(waits, goAsUser(func() error {
				for {
					// The connection of the refused request may not be counted out yet.
					err := waitFor(t.Context(), h, socket.WaitRequest{})()
					if refusal, ok := errors.AsType[*socket.Error](err); !ok || refusal.Code != socket.TooMany {
						return err
					}
				}
			}))
		}
		h.exposes(fmt.Sprint(`waiters{gate="keys"} `, socket.MaxPerUser))
		refused(t, socket.TooMany, waitFor(t.Context(), h, socket.WaitRequest{}))
		h.asUser().run("wait", "keys", "--once").exits(1).says("too many connections").because(keyMissing)
		roots := h.start("wait", "keys")
		h.exposes(fmt.Sprint(`waiters{gate="keys"} `, socket.MaxPerUser+1))
		h.touch("key")
		roots.end().exits(0)
		for _, done := range waits {
			fixture.Must(t, <-done)
		}
	})
	t.Run("timeouts", func(t *testing.T) {
		const many = 2500 // of 1 KiB each, which is more than root's own share of the history
		h := newHost(t, keyGate).serve()
		h.timeOut("roots")
		fixture.Must(t, <-goAsUser(func() (err error) {
			for i := 0; i < many && err == nil; i++ {
				name := gate.Name(fmt.Sprint("mine-", i))
				err = report(h, gate.Event{
					Type: gate.WaitTimedOut, Gates: []gate.Name{name}, Message: strings.Repeat("x", 1000), Wait: &gate.WaitRecord{OneOff: name},
				})()
			}
			return err
		}))
		if series := strings.Count(h.scrape(), "\nreadygate_gate_timed_out{"); series > 200 {
			t.Errorf("the user has made %d series", series)
		}
		h.stop()
		h.serve().exposes(`gate_timed_out{gate="roots"} 1`)
		kept := h.events("timeout")
		if len(kept) > many/2 || !slices.ContainsFunc(kept, func(e event) bool { return e.UID == 0 }) {
			t.Errorf("the history has %d timeouts, want root's and a bounded number of the user's", len(kept))
		}
	})
}
