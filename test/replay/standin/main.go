//go:build node

// Standin is a stand-in for the kube-apiserver of Kubernetes 1.0, and is no
// apiserver. It has only that release's start-up race, against a real etcd: it
// reads the service-IP allocation record, creates it if it is missing, and
// exits if another master has created it in between. Kubernetes has retried
// this conflict since 1.2, so no apiserver that can be installed today shows it.
package main

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	record = "/registry/ranges/serviceips"
	// rebuild stands for listing the services to work out the record's content.
	rebuild = 100 * time.Millisecond
)

func main() {
	log.SetFlags(0)
	if err := initialize(); err != nil {
		log.Fatal(err)
	}
	if _, err := daemon.SdNotify(false, daemon.SdNotifyReady); err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.ListenAndServe("127.0.0.1:8080", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "ok")
	})))
}

func initialize() error {
	config, err := transport.TLSInfo{TrustedCAFile: "/pki/ca.crt", CertFile: "/pki/client.crt", KeyFile: "/pki/client.key"}.ClientConfig()
	if err != nil {
		return err
	}
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{"https://127.0.0.1:2379"}, TLS: config})
	if err != nil {
		return err
	}
	defer etcd.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	found, err := etcd.Get(ctx, record)
	if err != nil || found.Count > 0 {
		return err
	}
	time.Sleep(rebuild)
	created, err := etcd.Txn(ctx).
		If(clientv3.Compare(clientv3.CreateRevision(record), "=", 0)).
		Then(clientv3.OpPut(record, "10.96.0.0/16")).Commit()
	if err == nil && !created.Succeeded {
		return errors.New("cannot create the service-IP allocation record: another master has just created it")
	}
	return err
}
