package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"readygate/test/bench/score"
	"readygate/test/fixture"
)

// An outage is how a server is down.
type outage string

const (
	refused outage = "refusing"
	hanging outage = "hanging"
)

const (
	// tightPoll is the pause of the independent client that finds when a server became ready.
	tightPoll = 5 * time.Millisecond
	// checkTimeout is readygate's default.
	checkTimeout = 5 * time.Second
)

// A server is down, and can be brought back.
type server struct {
	name   string
	outage outage
	check  check
	revive func()
	// newPoll returns a client of its own that asks what the check asks.
	newPoll func() func(context.Context) error
}

func etcdRecovery(how outage) func(*bench) {
	return func(b *bench) {
		etcd := fixture.NewEtcd(b, fixture.EtcdOptions{TLS: true})
		member := etcd.Members[0]
		etcd.Start()
		down, revive := member.Stop, func() { member.Start() }
		if how == hanging {
			down, revive = member.Pause, member.Resume
		}
		down()

		byDefault, passed := etcdWriter(b, etcd), make(chan time.Time, 1)
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		go func() {
			if at, err := pollUntilReady(ctx, byDefault); err == nil {
				passed <- at
			}
		}()
		rows, ready := recovery(b, server{"etcd", how, etcdCheck(etcd), revive, func() func(context.Context) error {
			return etcdWriter(b, etcd, grpc.WithConnectParams(grpc.ConnectParams{
				Backoff: backoff.Config{BaseDelay: tightPoll, Multiplier: 1, MaxDelay: tightPoll}, MinConnectTimeout: fixture.Patience,
			}))
		}})

		const patience = 3 * time.Minute // gRPC pauses for at most 120 s, and a fifth more
		peer := score.Figure{Name: "etcd's client by default"}
		b.aside(func() {
			select {
			case at := <-passed:
				peer.Value = score.Millis(at.Sub(ready))
			case <-time.After(patience):
				peer.Value, peer.Remark = score.Millis(time.Since(ready)), "and still waiting"
			}
		})
		for _, row := range rows {
			row.Peers = []score.Figure{peer}
			b.report(row)
		}
	}
}

func etcdCheck(etcd *fixture.Etcd) check {
	value := fmt.Sprintf("endpoints: %q", strings.Join(etcd.Endpoints(), ","))
	if etcd.CA != nil {
		value += fmt.Sprintf(", ca: %q, cert: %q, key: %q", etcd.CA.CertFile, etcd.ClientCert.CertFile, etcd.ClientCert.KeyFile)
	}
	return check{"etcd", "{" + value + "}"}
}

func etcdWriter(b *bench, etcd *fixture.Etcd, options ...grpc.DialOption) func(context.Context) error {
	client, err := clientv3.New(clientv3.Config{
		Endpoints: etcd.Endpoints(), TLS: etcd.ClientCert.ClientConfig(etcd.CA), Logger: zap.NewNop(), DialOptions: options,
	})
	fixture.Must(b, err)
	b.Cleanup(func() { _ = client.Close() })
	return func(ctx context.Context) error {
		_, err := client.Put(ctx, "/bench", "")
		return err
	}
}

func apiserverRecovery(how outage) func(*bench) {
	return func(b *bench) {
		api := fixture.NewAPIServer(b, fixture.StartEtcd(b, fixture.EtcdOptions{}))
		revive := api.Start
		if how == hanging {
			api.Start()
			api.AwaitReady()
			api.Process.Signal(syscall.SIGSTOP)
			revive = func() { api.Process.Signal(syscall.SIGCONT) }
		}
		check := check{"apiserver", fmt.Sprintf("{kubeconfig: %q}", api.Kubeconfig(api.Admin))}
		b.rows, _ = recovery(b, server{"The apiserver", how, check, revive, func() func(context.Context) error {
			client := &http.Client{Transport: &http.Transport{TLSClientConfig: api.Admin.ClientConfig(api.CA)}}
			return func(ctx context.Context) error {
				if _, err := get(ctx, client, api.URL+"/readyz"); err != nil {
					return err
				}
				_, err := get(ctx, client, api.URL+"/healthz")
				return err
			}
		}})
	}
}

func get(ctx context.Context, client *http.Client, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answers %s", url, response.Status)
	}
	return body, err
}

func pollUntilReady(ctx context.Context, try func(context.Context) error) (time.Time, error) {
	for {
		if err := try(ctx); err == nil || ctx.Err() != nil {
			return time.Now(), err
		}
		time.Sleep(tightPoll)
	}
}

// recovery waits through an outage, and returns when the tight poll saw its end.
// A figure below zero means that readygate had exited by then.
func recovery(b *bench, s server) (rows []score.Row, ready time.Time) {
	const copies = 2
	ways := []string{withDaemon, noDaemon}
	waits := map[string][]*child{}
	for range copies {
		for _, way := range ways {
			time.Sleep(rand.N(pollPeriod / 4))
			waits[way] = append(waits[way], start(b, readygateWaiter(b, way, s.check).command))
		}
	}
	began := time.Now()
	b.aside(func() { time.Sleep(pick(b, 3*time.Minute, 8*time.Second) + rand.N(pollPeriod)) })

	poll, revived := s.newPoll(), time.Now()
	s.revive()
	ctx, cancel := context.WithTimeout(context.Background(), fixture.Patience)
	defer cancel()
	ready, err := pollUntilReady(ctx, poll)
	fixture.Must(b, err)

	bound := 250 * time.Millisecond
	if s.outage == hanging {
		bound += checkTimeout
	}
	got := samples{}
	for _, way := range ways {
		for _, wait := range waits[way] {
			got.add(way, wait.finish(b, revived)-ready.Sub(revived))
		}
		rows = append(rows, score.Row{
			Work: fmt.Sprintf("%s is ready after %v of %s → exited, %s", s.name, revived.Sub(began).Round(time.Second), s.outage, way),
			Unit: score.Milliseconds, Ours: score.Worst(way, got[way]), Targets: []score.Target{score.AtMost(score.Millis(bound))},
		})
	}
	return rows, ready
}
