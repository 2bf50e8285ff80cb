package probes_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"readygate/gate"
	"readygate/gate/config"
	"readygate/probes"
	"readygate/test/fixture"
)

func loadNetCheck(kind gate.Kind, value string) (gate.Check, error) {
	g, err := config.Loader{Kinds: probes.Kinds()}.OneOff(gate.Adhoc, []config.Flag{{Kind: kind, Value: value}})
	if err != nil {
		return gate.Check{}, err
	}
	return g.Checks[0], nil
}

// A netProbe is a check as a user would write it.
type netProbe struct {
	gate.Probe
	t *testing.T
}

func newNetProbe(t *testing.T, kind gate.Kind, format string, args ...any) netProbe {
	t.Helper()
	check, err := loadNetCheck(kind, fmt.Sprintf(format, args...))
	fixture.Must(t, err)
	if closer, ok := check.Probe.(io.Closer); ok {
		t.Cleanup(func() { _ = closer.Close() })
	}
	return netProbe{check.Probe, t}
}

func (p netProbe) within(timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return p.Check(ctx)
}

func (p netProbe) run() error { return p.within(fixture.Patience) }

func (p netProbe) passes() {
	p.t.Helper()
	if err := p.run(); err != nil {
		p.t.Errorf("fails with %q, want a pass", err)
	}
}

// fails also demands the same cause twice, and no secret in it.
func (p netProbe) fails(want string) (cheap bool) {
	p.t.Helper()
	err, again := p.run(), p.run()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
		p.t.Errorf("got %v, want %q and no secret", err, want)
	} else if fmt.Sprint(again) != err.Error() {
		p.t.Errorf("the cause changed from %q to %q", err, again)
	}
	return gate.IsCheap(err)
}

// timesOut tries until a run has got as far as the step that hangs.
func (p netProbe) timesOut(want string) {
	p.t.Helper()
	fixture.Eventually(p.t, func() error {
		err := p.within(500 * time.Millisecond)
		if err == nil || strings.Contains(err.Error(), "context") {
			p.t.Fatalf("got %v, want %q", err, want)
		}
		if !strings.Contains(err.Error(), want) {
			return err
		}
		return nil
	})
}

func TestNetworkOptionsAreRefused(t *testing.T) {
	for _, c := range []struct {
		kind        gate.Kind
		value, want string
	}{
		{"tcp", "{free: true}", "address is required"},
		{"tcp", "localhost", "want host:port"},
		{"tcp", "{address: 1, except: etcd}", "except needs free"},
		{"tcp", "{address: 1, free: true, except: /bin/etcd}", "no paths"},
		{"tcp", "127.0.0.1:70000", "1 to 65535"},
		{"tcp", "::1:80", "[::1]:2379"},
		{"tcp", "http://u:SECRET@localhost:1", "is a URL"},
		{"unix", "/" + strings.Repeat("a", 107), "may have 107"},
		{"http", "ftp://localhost/", `scheme "ftp"`},
		{"http", "http://u:SECRET@local host/", "not a valid URL"},
		{"http", "http:/localhost", `needs "://"`},
		{"http", "{url: localhost, status: 2x}", "is not a status"},
		{"http", "{url: localhost, status: 300-200}", "is not a status"},
		{"http", `{url: localhost, headers: {A: "SECRET\nB: c"}}`, "control character"},
		{"http", `{url: localhost, headers: {"A: SECRET": x}}`, "a header's name"},
		{"http", `{url: "http://localhost", ca: /ca}`, "TLS options would be ignored"},
		{"http", "{url: localhost, key: /k}", "key needs cert"},
		{"http", "{url: localhost, ca: /ca, insecure_skip_verify: yes}", "cannot go with ca"},
		{"etcd", "{write: no}", "endpoints is required"},
		{"etcd", "https://localhost", "has no port"},
		{"etcd", "localhost:1/health", "has a path"},
		{"etcd", "https://u:SECRET@localhost:1", "use username and password_file"},
		{"etcd", "http://localhost:1,https://localhost:2", "differ in their scheme"},
		{"etcd", "{endpoints: localhost, username: u}", "needs password_file"},
		{"etcd", strings.Repeat("localhost,", 32) + "localhost", "the limit is 32"},
		{"apiserver", "{exclude: etcd}", "url or kubeconfig is required"},
		{"apiserver", "/etc/kubernetes/admin.conf", "{kubeconfig: /etc/kubernetes/admin.conf}"},
		{"apiserver", "https://localhost:1/readyz", "paths: /readyz"},
		{"apiserver", "{kubeconfig: /k, ca: /ca}", "kubeconfig cannot go with ca"},
		{"apiserver", `{url: "http://localhost:1", token_file: /t}`, "a token is not sent"},
	} {
		_, err := loadNetCheck(c.kind, c.value)
		if got := fmt.Sprint(err); !strings.Contains(got, c.want) || strings.Contains(got, "SECRET") {
			t.Errorf("%s %s: got %q, want %q and no secret", c.kind, c.value, got, c.want)
		}
	}
}

func TestNetworkIDs(t *testing.T) {
	for _, c := range []struct {
		kind        gate.Kind
		value, want string
	}{
		{"http", "https://u:SECRET@localhost:1/a?token=SECRET#SECRET", "https://localhost:1/a"},
		{"http", "localhost:1/a?next=http://b", "http://localhost:1/a"},
		{"etcd", "localhost, 127.0.0.1:1/, localhost:2379", "http://localhost:2379,http://127.0.0.1:1"},
		{"etcd", `{endpoints: "[::1]", ca: /ca}`, "https://[::1]:2379"},
		{"apiserver", "localhost:1/", "https://localhost:1"},
		{"apiserver", "{kubeconfig: /k}", "/k"},
	} {
		if check, err := loadNetCheck(c.kind, c.value); err != nil || string(check.ID) != string(c.kind)+":"+c.want {
			t.Errorf("%s %s: got %q, %v; want %q", c.kind, c.value, check.ID, err, c.want)
		}
	}
}

func TestFreeImpliesStartOnly(t *testing.T) {
	for kind, option := range map[gate.Kind]string{"tcp": "address: 1", "unix": "path: /s"} {
		for _, free := range []bool{false, true} {
			if check, err := loadNetCheck(kind, fmt.Sprintf("{%s, free: %v}", option, free)); err != nil || check.StartOnly != free {
				t.Errorf("%s with free: %v: start_only is %v, %v", kind, free, check.StartOnly, err)
			}
		}
	}
}
