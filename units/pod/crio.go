package pod

import (
	"cmp"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"

	"readygate/gate/sys"
	"readygate/units/cri"
)

// FindCRIO is FindContainerd for CRI-O. A flag wins over the drop-ins, the last of those over the others, and they over crio.conf.
func FindCRIO(root string) (ContainerRuntime, error) {
	program, argv, b, err := findProgram(root, CRIO)
	var config struct {
		CRIO struct {
			API struct{ Listen string }
			NRI struct {
				Enable             bool   `toml:"enable_nri"`
				DisableConnections bool   `toml:"nri_disable_connections"`
				Listen             string `toml:"nri_listen"`
				PluginDir          string `toml:"nri_plugin_dir"`
				Validator          struct {
					Enable      bool `toml:"nri_enable_default_validator"`
					RejectHooks bool `toml:"nri_validator_reject_oci_hook_adjustment"`
				} `toml:"default_validator"`
			}
		}
	}
	nri, switchIn, rejectIn := &config.CRIO.NRI, "the flags of crio.service", ""
	nri.Enable = true
	dropIns := flag(argv, "/etc/crio/crio.conf.d", "config-dir", "d")
	files := append([]string{flag(argv, "/etc/crio/crio.conf", "config", "c")}, filesUnder(root, dropIns)...)
	for _, path := range files {
		before := *nri
		if path != "" { // which is how to ask for none
			err = cmp.Or(err, readTOML(root, path, &config))
		}
		if nri.Enable != before.Enable && isOn(argv, true, "enable-nri") {
			switchIn = path
		}
		if nri.Validator.RejectHooks != before.Validator.RejectHooks {
			rejectIn = path
		}
	}
	found := ContainerRuntime{
		Kind: CRIO, Socket: flag(argv, cmp.Or(config.CRIO.API.Listen, cri.CRIOSocket), "listen"),
		PluginDir: flag(argv, cmp.Or(nri.PluginDir, defaultPluginDir), "nri-plugin-dir"), Files: append(files, filepath.Join(dropIns, "*")),
	}
	if !isOn(argv, nri.DisableConnections, "nri-disable-connections") {
		found.PluginSocket = flag(argv, cmp.Or(nri.Listen, defaultPluginSocket), "nri-listen")
	}
	switch {
	case program == "":
		err = fmt.Errorf("crio is %w", ErrNotInstalled)
	case err != nil:
		err = fmt.Errorf("cannot tell whether crio runs NRI plugins: %w", err)
	case !b.holdsPods:
		err = fmt.Errorf("%s is too old to have working NRI plugins, which hold pods; install CRI-O 1.34 or later", program)
	case !isOn(argv, nri.Enable, "enable-nri"):
		err = fmt.Errorf("NRI, which holds pods, is off in crio: set enable_nri to true in %s, and restart crio", switchIn)
	case nri.Validator.Enable && nri.Validator.RejectHooks: // a held pod would never start
		err = fmt.Errorf("crio rejects the hooks that hold pods: set nri_validator_reject_oci_hook_adjustment = false in %s, and restart crio", rejectIn)
	}
	return found, err
}

// filesUnder returns CRI-O's drop-ins: every file, whatever its name and depth.
func filesUnder(root, dir string) (files []string) {
	if dir == "" {
		return nil
	}
	entries, _ := sys.ReadDir(root, dir) // there need be no such folder
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return cmp.Compare(a.Name(), b.Name()) })
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); entry.IsDir() {
			files = append(files, filesUnder(root, path)...)
		} else {
			files = append(files, path)
		}
	}
	return files
}

// isOn is flag for a switch, which is on if it stands alone.
func isOn(argv []string, value bool, name string) bool {
	on, alone := strconv.ParseBool(flag(append(argv, ""), strconv.FormatBool(value), name))
	return on || alone != nil
}
