package dropin

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"readygate/gate"
	"readygate/gate/disk"
)

// A Cover is a drop-in under /run that raises TimeoutStartSec= while a unit waits.
//
// A daemon-reload makes systemd forget the extensions that a wait has asked
// for, and it then ends a start that is older than its timeout. That same
// reload is what reads the cover, so without one it has no effect.
type Cover string

// Each writer has a file of its own, so that neither removes the other's.
const (
	ByWait   Cover = "zz-readygate-wait.conf"
	ByReload Cover = "zz-readygate-reload.conf" // for a wait of a release that writes none
)

// IsCover reports whether path is that of a cover.
func IsCover(path string) bool {
	name := Cover(filepath.Base(path))
	return name == ByWait || name == ByReload
}

func (c Cover) path(unit gate.Unit) string {
	return filepath.Join("/run/systemd/system", string(unit)+".d", string(c))
}

// Write gives a unit's start at least limit, which may be gate.Never.
func (c Cover) Write(unit gate.Unit, limit time.Duration) error {
	value := "infinity"
	if limit != gate.Never {
		value = fmt.Sprint(int64(limit/time.Second) + 1)
	}
	return disk.Write(c.path(unit), []byte("# Stands only while the unit waits for its gates.\n[Service]\nTimeoutStartSec="+value+"\n"), 0o644)
}

// Remove takes the cover away, if it is there.
func (c Cover) Remove(unit gate.Unit) {
	if os.Remove(c.path(unit)) == nil {
		_ = os.Remove(filepath.Dir(c.path(unit))) // only if it is empty
	}
}
