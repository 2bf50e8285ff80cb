package pki

import (
	"context"
	"crypto"
	"fmt"
	"slices"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes/files"
)

// KeyPair passes when a private key belongs to one of some public keys.
type KeyPair struct {
	Public     []option.Path `key:"public" required:"/pki/sa.pub" doc:"One or more PEM files of public keys, certificates or private keys."`
	Private    option.Path   `key:"private" required:"{public: /pki/sa.pub, private: /pki/sa.key}" doc:"The private key in PEM, which must belong to one of them."`
	ReadableBy string        `key:"readable_by" doc:"A user, or user:group, who must be able to read all these files."`
}

// Validate implements option.Validator.
func (k *KeyPair) Validate() error { return files.ValidateUser("readable_by", k.ReadableBy) }

// Describe implements gate.Describer.
func (k *KeyPair) Describe() gate.Traits {
	return traitsOf(k.ReadableBy, append(slices.Clone(k.Public), k.Private)...)
}

// Check implements gate.Probe.
func (k *KeyPair) Check(ctx context.Context) error {
	var public []crypto.PublicKey
	for _, path := range k.Public {
		keys, err := Source{Name: string(path), strict: true}.publicKeys(ctx)
		if err != nil {
			return err
		}
		public = append(public, keys...)
	}
	private, err := Source{Name: string(k.Private), strict: true}.key(ctx)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(public, func(key crypto.PublicKey) bool { return matches(private, key) }) {
		return fmt.Errorf("%s is another pair's key: it matches no public key in %s", k.Private, gate.ListSome(k.Public))
	}
	return files.CheckReadable(ctx, k.Describe().Scope.Files, k.ReadableBy)
}
