package dropin

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"readygate/gate"
	"readygate/units/unitfile"
)

// read returns the drop-in that applies to a unit of this host, or "".
func read(unit gate.Unit) string {
	for _, name := range []gate.Unit{unit, unitfile.Template(unit)} {
		if text, err := readOurs(filepath.Join(unitfile.AdminDir, string(name)+".d", FileName)); err == nil {
			return text
		}
	}
	return ""
}

// Exists reports whether a unit of this host has a drop-in.
func Exists(unit gate.Unit) bool { return read(unit) != "" }

// Names reports whether a unit's drop-in is of format 1, which named the gates, and names just these.
func Names[T ~string](unit gate.Unit, gates []T) bool {
	return strings.Contains(read(unit), fmt.Sprintf(" wait %s --unit %%n", gate.Join(gates, " ")))
}

// ConfigOf tells whether one of a unit's command lines, as systemd shows it, is
// the wait of a drop-in, and returns the config that it names, if any.
func ConfigOf(unit gate.Unit, argv []string) (config string, isHold bool) {
	if i := slices.Index(argv, "--config"); 0 < i && i+1 < len(argv) {
		config = strings.ReplaceAll(argv[i+1], "$$", "$") // systemd expands that only as it runs the line
	}
	gates := slices.Index(argv, "--unit") // where format 1's end
	return config, IsWait(argv) && (argv[2] == "--hold" || gates > 2 && Names(unit, argv[2:gates]))
}

// IsWait reports whether a command line looks like any wait of readygate, whatever the binary is called.
func IsWait(argv []string) bool { return len(argv) > 2 && argv[1] == "wait" }
