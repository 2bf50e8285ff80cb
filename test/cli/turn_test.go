//go:build system

package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"readygate/test/fixture"
)

// A cluster is masters that share a lock in one etcd.
type cluster struct {
	t       *testing.T
	etcd    *fixture.Etcd
	client  *clientv3.Client
	lock    string
	maxTurn string
	masters int
}

func newCluster(t *testing.T, etcd *fixture.Etcd, lock string) *cluster {
	return &cluster{t: t, etcd: etcd, client: etcd.Client(), lock: lock, maxTurn: "10m"}
}

// named runs commands under a host name of their own.
func (h *host) named(name string) *host {
	return h.with(through(h.t, "unshare", "--uts", "sh", "-c", `hostname "$0" && exec "$@"`, name))
}

// master returns a host whose service is ready once the file "ready" exists.
func (c *cluster) master() *host {
	h := newHost(c.t, fmt.Sprintf(`gates:
  etcd:
    checks: [{etcd: {endpoints: %q, write: false}}, {file: {path: DIR/unwell, absent: true}}]
    holds: [kube-apiserver]
    one_at_a_time: {until: service, lock: %s, max_turn: %s}
  service: {needs: [etcd], checks: [file: DIR/ready]}
`, c.etcd.Endpoints()[0], c.lock, c.maxTurn)).named(fmt.Sprint("master-", c.masters))
	c.masters++
	return h
}

// startService asks for a turn, for a command that says "running" and stays.
func (h *host) startService(flags ...string) *process {
	h.t.Helper()
	return h.start(append(append([]string{"exec", "etcd", "--turn"}, flags...), "--", "sh", "-c", "echo running >&2; exec sleep 600")...)
}

func (c *cluster) holder() (*host, *process) {
	h := c.master().serve()
	return h, h.startService().awaitSaying("running")
}

func (c *cluster) queued(cause string) (*host, *process) {
	h := c.master().serve()
	return h, h.startService().awaitSaying(cause)
}

// places waits for the queue in etcd to have n places, and returns their keys.
func (c *cluster) places(n int) (keys []string) {
	c.t.Helper()
	fixture.Eventually(c.t, func() error {
		ctx, cancel := context.WithTimeout(context.Background(), fixture.Patience)
		defer cancel()
		queue, err := c.client.Get(ctx, "/readygate/locks/"+c.lock+"/", clientv3.WithPrefix(), clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortAscend))
		if err != nil {
			return err
		}
		if keys = nil; len(queue.Kvs) != n {
			return fmt.Errorf("the queue is %v, want %d places", queue.Kvs, n)
		}
		for _, place := range queue.Kvs {
			keys = append(keys, string(place.Key))
		}
		return nil
	})
	return keys
}

const behindFirst = "master-0 has had the turn for"

func TestTurns(t *testing.T) {
	t.Parallel()
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{})
	cases := map[string]func(*testing.T){}
	for name, run := range map[string]func(*testing.T, *cluster){
		"in-order": func(t *testing.T, c *cluster) {
			first, _ := c.holder()
			second, secondService := c.queued(behindFirst)
			third, thirdService := c.queued("1 more ahead of this node")
			first.run("status").exits(1).prints("turn: a command has had that of etcd", "until service opens")
			second.run("status").exits(1).prints("waiting: a command, for etcd", behindFirst)
			second.recorded(0, "turn-taken")
			first.touch("ready")
			secondService.awaitSaying("running")
			equal(t, "why the turn ended", first.only("turn-ended").Message, `gate "service" opened`)
			thirdService.awaitSaying("master-1 has had the turn")
			third.recorded(0, "turn-taken")
			second.touch("ready")
			thirdService.awaitSaying("running")
			third.touch("ready")
			c.places(0)
		},
		"no-daemon-serves-stable-for-once": func(t *testing.T, c *cluster) {
			h := c.master()
			// Serving it twice never passes in this time. A busy machine breaks only some tries.
			var r result
			fixture.Eventually(t, func() error {
				if r = h.run("wait", "etcd", "--unit=kube-apiserver", "--stable-for=3s", "--timeout=5900ms"); r.Code != 0 {
					return errors.New(r.Stderr)
				}
				return nil
			})
			r.says("without a turn")
			equal(t, "passes", len(h.events("passed")), 1)
		},
		"the-command-exits": func(t *testing.T, c *cluster) {
			first, service := c.holder()
			_, next := c.queued(behindFirst)
			service.Kill()
			next.awaitSaying("running")
			equal(t, "why the turn ended", first.only("turn-ended").Message, "the command exited")
		},
		"max-turn": func(t *testing.T, c *cluster) {
			c.maxTurn = "3s"
			first, service := c.holder()
			c.holder()
			equal(t, "why the turn ended", first.only("turn-expired").Message, `gate "service" did not open within max_turn (3s): DIR/ready does not exist`)
			first.exposes(`turn_expirations_total{gate="etcd"} 1`)
			service.stillRuns()
		},
		"the-queue-counts-against-the-timeout": func(_ *testing.T, c *cluster) {
			first, _ := c.holder()
			h := c.master().serve()
			h.startService("--timeout=6s").end().exits(124).says("waiting for its turn").endsSaying(behindFirst).omits("running")
			c.places(1)
			h.run("wait", "etcd").exits(0)
			h.only("passed")
			h.run("status", "--unmet").exits(1).prints(behindFirst)
			first.touch("ready")
			h.startService().awaitSaying("running")
			h.only("met")
		},
		"a-timeout-in-the-queue-ends-with-its-hold": func(t *testing.T, c *cluster) {
			c.holder()
			h := c.master().serve()
			h.run("wait", "--hold=kube-apiserver", "--timeout=6s").exits(124).endsSaying(behindFirst)
			h.reload(h.read("config.yaml") + "  more: {checks: [file: DIR/ready]}\n")
			h.run("wait", "etcd").exits(0)
			h.run("status", "--unmet").exits(1)
			h.reload(strings.Replace(h.read("config.yaml"), "kube-apiserver", "another", 1))
			equal(t, "how it was met", h.only("met").Message, "the config no longer asks for it")
		},
		"a-turn-follows-renames": func(t *testing.T, c *cluster) {
			first := c.master().serve()
			first.run("wait", "--hold=kube-apiserver").exits(0)
			_, next := c.queued(behindFirst)
			first.reload(strings.NewReplacer("  etcd:\n", "  store:\n", "[etcd]", "[store]", "until: service", "until: up", "  service:", "  up:").Replace(first.read("config.yaml")))
			first.stop()
			first.serve().touch("ready")
			next.awaitSaying("running")
			equal(t, "why the turn ended", first.only("turn-ended").Message, `gate "up" opened`)
		},
		"a-signal-gives-up-the-place": func(_ *testing.T, c *cluster) {
			c.holder()
			_, next := c.queued(behindFirst)
			next.Signal(syscall.SIGTERM)
			next.end().exits(143).endsSaying(behindFirst)
			c.places(1)
		},
		"the-gate-is-checked-again": func(_ *testing.T, c *cluster) {
			first, _ := c.holder()
			second, next := c.queued(behindFirst)
			second.touch("unwell")
			first.touch("ready")
			next.awaitSaying("DIR/unwell exists")
			c.places(0)
			second.recorded(0, "turn-taken")
			second.remove("unwell")
			next.awaitSaying("running")
		},
		"only-who-asks-takes-one": func(_ *testing.T, c *cluster) {
			c.holder()
			h := c.master().serve()
			h.touch("ready")
			h.run("wait", "etcd").exits(0)
			h.run("exec", "service", "--", "true").exits(0)
			h.run("wait", "service", "--unit=kube-apiserver").exits(0)
			h.run("exec", "service", "--turn", "--", "true").exits(2).endsSaying("there is no one_at_a_time")
			h.start("wait", "etcd", "--unit=kube-apiserver").awaitSaying(behindFirst)
		},
		"restarts-keep-the-turn-and-the-place": func(t *testing.T, c *cluster) {
			first, _ := c.holder()
			second, next := c.queued(behindFirst)
			third, _ := c.queued("1 more ahead")
			before := c.places(3)
			first.daemon.Kill()
			first.serve()
			second.stop()
			second.serve().exposes(`waiters{gate="etcd"} 1`)
			first.run("status").prints("turn: a command has had that of etcd")
			equal(t, "the queue", c.places(3), before)
			first.touch("ready")
			next.awaitSaying("running")
			equal(t, "the queue", c.places(2), before[1:])
			second.only("turn-taken")
			third.recorded(0, "turn-taken")
		},
		"a-dead-holder-loses-its-lease": func(t *testing.T, c *cluster) {
			first, _ := c.holder()
			_, next := c.queued(behindFirst)
			first.daemon.Kill()
			next.awaitSaying("running")
			contains(t, "why the turn ended", first.serve().only("turn-expired").Message, "lease")
		},
		"no-daemon": func(_ *testing.T, c *cluster) {
			c.holder()
			h := c.master()
			h.startService().awaitSaying("going ahead without a turn").awaitSaying("running")
			h.fellBack("no_turn")
		},
		"a-bypass-skips-the-turn": func(_ *testing.T, c *cluster) {
			c.holder()
			h, next := c.queued(behindFirst)
			h.run("bypass", "etcd", "--for=1h", "--reason=stuck").exits(0)
			next.awaitSaying("bypassed").awaitSaying("running")
			h.startService().awaitSaying("running")
			c.places(1)
			h.recorded(0, "turn-taken")
		},
		"a-bypass-does-not-end-the-turn": func(t *testing.T, c *cluster) {
			h, service := c.holder()
			h.run("bypass", "service", "--for=1h", "--reason=stuck").exits(0)
			h.run("wait", "service").exits(0)
			service.Kill()
			equal(t, "why the turn ended", h.only("turn-ended").Message, "the command exited")
		},
	} {
		cases[name] = func(t *testing.T) { run(t, newCluster(t, etcd, name)) }
	}
	fixture.Together(t, cases)
}

func TestTurnsWhenEtcdFails(t *testing.T) {
	own := func(t *testing.T) *cluster { return newCluster(t, fixture.StartEtcd(t, fixture.EtcdOptions{}), "etcd") }
	together(t, map[string]func(*testing.T){
		"it dies under a waiter": func(t *testing.T) {
			c := own(t)
			first, _ := c.holder()
			_, patient := c.queued(behindFirst)
			hasty := c.master().serve().startService("--timeout=12s").awaitSaying(behindFirst)
			c.etcd.Stop()
			hasty.end().exits(124).omits("running").endsSaying(c.etcd.Members[0].Address)
			patient.stillRuns()
			c.etcd.Start()
			first.touch("ready")
			patient.awaitSaying("running")
		},
		"it hangs under a waiter, for less than a check's timeout": func(t *testing.T) {
			c := own(t)
			c.holder()
			h := c.master()
			h.write("config.yaml", strings.Replace(h.read("config.yaml"), "write: false", "write: false, timeout: 5m", 1))
			hasty := h.serve().startService("--timeout=15s").awaitSaying(behindFirst)
			c.etcd.Members[0].Pause()
			defer c.etcd.Members[0].Resume()
			hasty.end().exits(124).omits("running").endsSaying("etcd has given no news of the queue", behindFirst)
		},
		"it is full": func(t *testing.T) {
			c := own(t)
			c.etcd.SetNoSpace(true)
			h := c.master().serve()
			h.startService().awaitSaying("NOSPACE").awaitSaying("running")
			h.exposes(`fallbacks_total{reason="no_turn"} 1`)
		},
	})
}

func TestATurnIsKeptUnderTheChecksPrefix(t *testing.T) {
	t.Parallel()
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{})
	newHost(t, fmt.Sprintf(`gates:
  etcd: {checks: [etcd: {endpoints: %q, prefix: /registry/readygate}], holds: [kube-apiserver], one_at_a_time: {until: service}}
  service: {needs: [etcd], checks: [file: DIR/ready]}
`, etcd.Endpoints()[0])).serve().startService().awaitSaying("running")
	keys, err := etcd.Client().Get(t.Context(), "/", clientv3.WithPrefix())
	fixture.Must(t, err)
	if len(keys.Kvs) != 1 || !strings.HasPrefix(string(keys.Kvs[0].Key), "/registry/readygate/locks/etcd/") {
		t.Errorf("got the keys %v", keys.Kvs)
	}
}
