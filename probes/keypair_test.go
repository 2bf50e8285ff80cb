package probes

import (
	"crypto/x509"
	"encoding/pem"
	"testing"

	"readygate/test/fixture"
)

func TestKeyPair(t *testing.T) {
	dir := fixture.Dir(t)
	for _, name := range []string{"a", "b"} {
		pair := fixture.NewCA(t, name)
		der, err := x509.MarshalPKIXPublicKey(pair.Key.Public())
		fixture.Must(t, err)
		fixture.WriteFile(t, dir+"/"+name+".pub", pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}), 0o600)
		fixture.WriteFile(t, dir+"/"+name+".key", pair.KeyPEM, 0o600)
		fixture.WriteFile(t, dir+"/"+name+".crt", pair.CertPEM, 0o644)
	}
	const withX = "keypair: {public: @/x, private: @/a.key}"
	playLocal(t, dir, []localStep{
		{"", "keypair: {public: @/a.pub, private: @/a.key}", ""},
		{"", "keypair: {public: @/a.crt, private: @/a.key}", ""},
		{"", "keypair: {public: @/a.key, private: @/a.key}", ""},
		{"", "keypair: {public: [@/b.pub, @/a.pub], private: @/a.key}", ""},
		{"", "keypair: {public: [@/b.pub, @/b.crt], private: @/a.key}", "@/a.key is another pair's key: it matches no public key in @/b.pub, @/b.crt"},
		{"", "keypair: {public: [@/a.pub, @/x], private: @/a.key}", "@/x does not exist"},
		{"", "keypair: {public: @/a.pub, private: @/a.pub}", "@/a.pub holds a public key, want a private key"},
		{"", "keypair: {public: @/a.pub, private: @/a.key, readable_by: no-such-user}", "…user no-such-user does not exist"},
		{"touch x", withX, "@/x is empty"},
		{"head -c 60 a.pub >x", withX, "@/x is half written…"},
		{"sed 2d a.pub >x", withX, "@/x is damaged, or holds no key…"},
		{`cat b.pub a.pub | sed 's/$/\r/' >x`, withX, ""},
		{`printf '\357\273\277' | cat - a.pub >x`, withX, "@/x has a byte order mark…"},
	})
	passesOnEvent(t, dir, withX, "cp a.pub x")
}
