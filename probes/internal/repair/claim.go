package repair

import (
	"fmt"
	"path/filepath"
	"sync"

	"readygate/probes/internal/account"
	"readygate/probes/internal/safefile"
)

// A Want returns the nearest permissions that pass a check.
type Want func(safefile.Permissions) safefile.Permissions

// A Claim is what one check wants of its files. Claims keep two checks that
// disagree from undoing each other's repairs for ever, and both passing.
type Claim struct {
	paths map[string]bool
	want  Want
}

var (
	claimsMu sync.Mutex // guards claims and their fields
	claims   = map[*Claim]bool{}
)

// Set replaces what the check wants, and of which absolute paths.
func (c *Claim) Set(paths []string, want Want) {
	claimsMu.Lock()
	defer claimsMu.Unlock()
	claims[c], c.paths, c.want = true, map[string]bool{}, want
	for _, path := range paths {
		c.paths[filepath.Clean(path)] = true
	}
}

// Drop ends the claim.
func (c *Claim) Drop() {
	claimsMu.Lock()
	defer claimsMu.Unlock()
	delete(claims, c)
}

func (c *Claim) conflict(path string, found safefile.Permissions) error {
	claimsMu.Lock()
	defer claimsMu.Unlock()
	for other := range claims {
		if !other.paths[filepath.Clean(path)] {
			continue
		}
		if undone := other.want(c.want(found)); c.want(undone) != undone {
			return fmt.Errorf("another check repairs it to %s with mode %s", account.Owner(undone.UID, undone.GID), undone.Mode)
		}
	}
	return nil
}
