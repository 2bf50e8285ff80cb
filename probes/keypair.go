package probes

import (
	"context"
	"crypto"
	"fmt"
	"slices"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes/internal/pemfile"
)

// KeyPair passes when a private key belongs to one of some public keys.
type KeyPair struct {
	Public     []option.Path `key:"public" doc:"One or more PEM files of public keys, certificates or private keys."`
	Private    option.Path   `key:"private" doc:"The private key in PEM, which must belong to one of them."`
	ReadableBy string        `key:"readable_by" doc:"A user, or user:group, who must be able to read all these files."`
}

// Validate implements option.Spec.
func (k *KeyPair) Validate() error {
	if len(k.Public) == 0 || k.Private == "" {
		return option.Errorf("public", "a keypair check needs both files, as in {public: /pki/sa.pub, private: /pki/sa.key}")
	}
	return validateUser("readable_by", k.ReadableBy)
}

func (k *KeyPair) scope() Scope {
	return Scope{Files: given(append(slices.Clone(k.Public), k.Private)...), ForService: true}
}

// Hints implements gate.Hinter.
func (k *KeyPair) Hints() gate.Hints { return readerHints(k.scope().Files, k.ReadableBy) }

// Check implements gate.Probe.
func (k *KeyPair) Check(ctx context.Context) error {
	var public []crypto.PublicKey
	for _, path := range k.Public {
		keys, err := pemfile.Load(ctx, string(path), pemfile.Strict(pemfile.ParsePublicKeys))
		if err != nil {
			return err
		}
		public = append(public, keys...)
	}
	private, err := pemfile.Load(ctx, string(k.Private), pemfile.Strict(pemfile.ParseKey))
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(public, func(key crypto.PublicKey) bool { return pemfile.Matches(private, key) }) {
		return fmt.Errorf("%s is another pair's key: it matches no public key in %s", k.Private, listSome(k.Public))
	}
	return checkReadable(ctx, k.scope().Files, k.ReadableBy)
}
