package install

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"readygate/gate"
	"readygate/units/unitfile"
)

// strandedDir has a link, named as the unit, to the binary that each stranded unit missed.
const strandedDir = "/run/readygate-stranded"

// strandedLine is for a binary that vanishes with no removal script run, as under
// rpm-ostree. Only the shell is then left to say so, and to leave word for the daemon.
func strandedLine(binary string) string {
	script := `test -x "$0" || { echo "readygate: $0 is missing, so $1 cannot start. Install readygate again, or delete ` +
		unitfile.AdminDir + `/*.d/` + FileName + ` and run systemctl daemon-reload"; mkdir -p ` + strandedDir + `; ln -sf "$0" "` + strandedDir + `/$1"; }`
	return fmt.Sprintf("ExecStopPost=-+/bin/sh -c '%s' %s %%n\n", strings.ReplaceAll(script, "$", "$$"), unitfile.Quote(binary))
}

// Stranded returns the units that missed a binary that is back.
func Stranded() (units []gate.Unit) {
	entries, _ := os.ReadDir(strandedDir) // as a rule there is none
	for _, entry := range entries {
		if _, err := os.Stat(filepath.Join(strandedDir, entry.Name())); err == nil {
			units = append(units, gate.Unit(entry.Name()))
		}
	}
	return units
}

// Unstrand takes a unit off that list.
func Unstrand(unit gate.Unit) { _ = os.Remove(filepath.Join(strandedDir, string(unit))) }
