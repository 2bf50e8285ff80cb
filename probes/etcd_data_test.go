package probes

import (
	"crypto/sha256"
	"fmt"
	"io"
	"strings"
	"testing"

	"readygate/gate"
	"readygate/gate/config"

	"readygate/probes/etcd"
	"readygate/test/fixture"
	"readygate/test/probetest"
)

const makeEtcdData = "mkdir -p data/member/snap data/member/wal; echo x >data/member/snap/db; touch data/member/wal/0-0.wal"

// linked returns the first check of each gate, with new probes, as each wait with no daemon has.
func linked(t *testing.T, dir, gates string) map[gate.Name]gate.Probe {
	t.Helper()
	parsed, err := config.Loader{Kinds: Kinds()}.Parse("config.yaml", []byte("gates: {"+strings.ReplaceAll(gates, "@", dir)+"}"))
	fixture.Must(t, err)
	probes := map[gate.Name]gate.Probe{}
	for _, g := range etcd.Link(parsed.Gates, dir+"/state") {
		probes[g.Name] = g.Checks[0].Probe
		if closer, ok := g.Checks[0].Probe.(io.Closer); ok {
			t.Cleanup(func() { _ = closer.Close() })
		}
	}
	return probes
}

func rememberingEtcdData(t *testing.T, dir, cert string) gate.Probe {
	return linked(t, dir, "disk: {checks: [etcd_data: {path: @/data, cert: @/"+cert+"}]}")["disk"]
}

func TestEtcdDataRemembers(t *testing.T) {
	dir, ca := fixture.Dir(t), fixture.NewCA(t, "etcd-ca")
	first := ca.Issue(t, fixture.CertSpec{})
	for name, cert := range map[string]*fixture.Cert{
		"first": first, "same-key": ca.Issue(t, fixture.CertSpec{Key: first.Key}), "second": ca.Issue(t, fixture.CertSpec{}),
		"new-ca": fixture.NewCA(t, "etcd-ca").Issue(t, fixture.CertSpec{}),
	} {
		fixture.WriteFile(t, dir+"/"+name, cert.CertPEM, 0o644)
	}
	const lost = "…/data has lost its data: mount its disk or restore a snapshot; to start empty on purpose, run: rm …/state/etcd-data/….json"
	for _, step := range []struct{ script, cause string }{
		{"mkdir pki", ""},
		{makeEtcdData, "cannot tell whose data is in …/data: …/pki/crt does not exist"},
		{"cp first pki/crt", ""},
		{"mv data/member/wal .", "…/data has lost member/wal: mount…"},
		{"mv wal data/member; mv data disk", lost},
		{"mkdir -p data/lost+found data/member/snap; touch data/member/snap/db", lost},
		{"rm pki/crt", "…/data has lost its data, which only a member with a new certificate may: …/pki/crt does not exist"},
		{"cp same-key pki/crt", lost},
		{"rm -r data; mv disk data", ""},
		{"rm -r data; rm state/etcd-data/*.json", ""},
		{makeEtcdData, ""},
		{"rm -r data pki/crt; cp second pki/crt", lost},
		{"rm -r pki; mkdir pki; cp second pki/crt", ""},
		{makeEtcdData, ""},
		{"rm -r data", lost},
		{"cat new-ca >pki/crt", ""},

		{"for f in state/etcd-data/*; do echo { >$f; done", "…has no data, and whether it had any is unknown: … is damaged: …; to start empty on purpose…"},
		{makeEtcdData, ""},
		{`rm -r data; sed -i 's/"version":1/"version":2/' state/etcd-data/*`, "…has the format 2, want 1; to start empty on purpose…"},
		{"rm -r state; touch state; " + makeEtcdData, ""},
	} {
		probetest.Sh(t, dir, step.script)
		t.Run(step.script, func(t *testing.T) {
			probetest.Want(t, rememberingEtcdData(t, dir, "pki/crt").Check(t.Context()), step.cause)
		})
	}
}

func TestEtcdDataReadsItsFirstFormat(t *testing.T) {
	dir := fixture.Dir(t)
	fixture.WriteFile(t, dir+"/crt", `-----BEGIN CERTIFICATE-----
MIIBLDCB36ADAgECAhQfdwKheQjqHQHS9LEny+vvLOSM0jAFBgMrZXAwDDEKMAgG
A1UEAwwBbTAeFw0yNjEyMjUxOTA3NTJaFw0yNjEyMjYxOTA3NTJaMAwxCjAIBgNV
BAMMAW0wKjAFBgMrZXADIQAuiQFr4PeHqTV4waX1bM7hVgF5e3mpR7LjYPJ/TAZt
CaNTMFEwHQYDVR0OBBYEFAGen9SiXb587ghAdlGnhB1jzotFMB8GA1UdIwQYMBaA
FAGen9SiXb587ghAdlGnhB1jzotFMA8GA1UdEwEB/wQFMAMBAf8wBQYDK2VwA0EA
Jjca3EuocKBzC6xlpKYdbc+Aj2PKNPF7zzL81P4oN4fOK2D3bllrxoHMLN0KYwYJ
d14WaPDsxgdGVfXxmBEDDQ==
-----END CERTIFICATE-----
`, 0o644)
	name := sha256.Sum256([]byte(dir + "/data\x00" + dir + "/crt"))
	fixture.WriteFile(t, fmt.Sprintf("%s/state/etcd-data/%x.json", dir, name[:6]), `{"version":1,"path":"`+dir+`/data","cert":"/c","parts":["member/wal"],
		"member":{"key":"982b7fbde63494732be5d184d69a35799453c05c1df240eddbd6fe47d6550494","issuer":"","file":"1@1.000000000"}}`, 0o644)
	probetest.Want(t, rememberingEtcdData(t, dir, "crt").Check(t.Context()), "…has lost its data: mount…run: rm …")
	moved := linked(t, dir, "disk: {checks: [etcd_data: {path: @/typo, cert: @/crt}]}")["disk"]
	probetest.Want(t, moved.Check(t.Context()), "…/typo has lost its data, which was in …/data: mount…")
	probetest.Sh(t, dir, makeEtcdData)
	probetest.Want(t, rememberingEtcdData(t, dir, "crt").Check(t.Context()), probetest.Passes)
}

func TestTwoEtcdsOnOneNodeAreRememberedApart(t *testing.T) {
	dir := fixture.Dir(t)
	check := func(events, cause string) {
		t.Helper()
		probes := linked(t, dir, "main: {checks: [etcd_data: @/data]}, events: {checks: [etcd_data: @/"+events+"/data]}")
		probetest.Want(t, probes["main"].Check(t.Context()), probetest.Passes)
		probetest.Want(t, probes["events"].Check(t.Context()), cause)
	}
	probetest.Sh(t, dir, makeEtcdData)
	check("events", probetest.Passes)
	probetest.Sh(t, dir, "mkdir events; cd events; "+makeEtcdData)
	check("events", probetest.Passes)
	check("typo", "…/typo/data has lost its data, which was in …/events/data…")
}
