package probes

import (
	"testing"

	"readygate/probes/internal/probetest"
	"readygate/test/fixture"
)

const makeEtcdData = "mkdir -p data/member/snap data/member/wal; echo x >data/member/snap/db; touch data/member/wal/0-0.wal"

// rememberingEtcdData returns a new probe, as each wait with no daemon has.
func rememberingEtcdData(t *testing.T, dir, cert string) *EtcdData {
	probe := localProbe(t, "etcd_data: {path: "+dir+"/data, cert: "+dir+"/"+cert+"}").(*EtcdData)
	probe.KeepStateIn(dir + "/state")
	return probe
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
		{"true", ""},
		{makeEtcdData, "cannot tell whose data is in …/data: …/crt does not exist"},
		{"cp first crt", ""},
		{"mv data/member/wal .", "…/data has lost member/wal: mount…"},
		{"mv wal data/member; mv data disk", lost},
		{"mkdir -p data/lost+found data/member/snap; touch data/member/snap/db", lost},
		{"rm crt", "…/data has lost its data, which only a member with a new certificate may: …/crt does not exist"},
		{"cp same-key crt", lost},
		{"rm -r data; mv disk data", ""},
		{"rm -r data; rm state/etcd-data/*.json", ""},
		{makeEtcdData, ""},
		{"rm -r data crt; cp second crt", ""},
		{makeEtcdData, ""},
		{"rm -r data", lost},
		{"cat new-ca >crt", ""},

		{"for f in state/etcd-data/*; do echo { >$f; done", "…has no data, and whether it had any is unknown: … is damaged: …; to start empty on purpose…"},
		{makeEtcdData, ""},
		{`rm -r data; sed -i 's/"version":1/"version":2/' state/etcd-data/*`, "…has the format 2, want 1; to start empty on purpose…"},
		{"rm -r state; touch state; " + makeEtcdData, ""},
	} {
		probetest.Sh(t, dir, step.script)
		t.Run(step.script, func(t *testing.T) {
			probetest.Want(t, rememberingEtcdData(t, dir, "crt").Check(t.Context()), step.cause)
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
	probe := rememberingEtcdData(t, dir, "crt")
	fixture.WriteFile(t, probe.seen.Path(), `{"version":1,"path":"/d","cert":"/c","parts":["member/wal"],
		"member":{"key":"982b7fbde63494732be5d184d69a35799453c05c1df240eddbd6fe47d6550494","issuer":"","file":"1@1.000000000"}}`, 0o644)
	probetest.Want(t, probe.Check(t.Context()), "…has lost its data: mount…")
	if got := localProbe(t, "etcd_data: {path: /var/lib/etcd, cert: /etc/kubernetes/pki/etcd/server.crt}").(*EtcdData).seen.Path(); got != "etcd-data/68b30e9c8e28.json" {
		t.Errorf("the record's name is now %s, so an upgrade would forget it", got)
	}
}
