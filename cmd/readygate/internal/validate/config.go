package validate

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/cloudinit"
	"readygate/cmd/readygate/internal/host"
	"readygate/gate"
	"readygate/gate/config"
	"readygate/gate/sys"
)

// writtenPrefix marks the name of a config file that is in the user-data.
const writtenPrefix = "write_files "

func configDir() string { return path.Dir(host.Defaults().Config) }

// writtenConfig returns the files of readygate's config that user-data writes.
func writtenConfig(data *cloudinit.UserData) []string {
	return slices.DeleteFunc(slices.Clone(data.Paths), func(file string) bool {
		return file != host.Defaults().Config && (path.Dir(file) != configDir()+"/conf.d" || !config.IsConfDFile(path.Base(file)))
	})
}

// findAtFirstBoot looks at a file of user-data, under the config that it leaves.
// If that cannot be known before the node runs, base stands in.
func findAtFirstBoot(base *config.Config, file string, opts Options) (*config.Config, []Finding, error) {
	data, err := cloudinit.Read(file)
	if err != nil {
		return nil, nil, err
	}
	cfg, lateEnv, err := firstBootConfig(base, data, opts.Root)
	var notes []Finding
	if faults, ok := errors.AsType[*config.Errors](err); ok {
		var sure []config.Error
		for _, fault := range faults.List {
			// A template's data or a late env file may mend it.
			fault.Position = relocate(data, fault.Position)
			if strings.Contains(fault.Message, cloudinit.Placeholder) || lateEnv && (strings.Contains(fault.Message, "${") || strings.Contains(fault.Message, "env_files")) {
				notes = []Finding{{Severity: Note, At: fault.Position, Message: "the config in write_files can be checked in full only on the node: " + fault.Message}}
			} else {
				sure = append(sure, fault)
			}
		}
		if cfg = base; len(sure) > 0 {
			return nil, nil, &config.Errors{List: sure}
		}
	} else if err != nil {
		return nil, nil, err
	}
	findings, err := find(cfg, data, opts)
	for i, f := range findings {
		findings[i].At = relocate(data, f.At)
	}
	return cfg, append(notes, findings...), err
}

// firstBootConfig returns the config that the node has once write_files has run, and whether it lacks an env file then.
func firstBootConfig(base *config.Config, data *cloudinit.UserData, root string) (cfg *config.Config, lateEnv bool, err error) {
	written := writtenConfig(data)
	if len(written) == 0 {
		return base, false, nil
	}
	key := func(name, main string) string { // sorts them as they are read
		if name == main {
			return ""
		}
		return path.Base(name)
	}
	files := map[string]config.File{}
	for _, file := range base.Sources.Files {
		files[key(file.Name, base.Path)] = file
	}
	for _, name := range written {
		text, err := data.ReadFile(name)
		if err != nil {
			return nil, false, fmt.Errorf("%s: %s: %w", data.Position(name, 0), name, err)
		}
		files[key(name, host.Defaults().Config)] = config.File{Name: writtenPrefix + name, Text: text}
	}
	var ordered []config.File
	for _, name := range slices.Sorted(maps.Keys(files)) {
		ordered = append(ordered, files[name])
	}
	loader := host.Loader(root)
	loader.Hostname = "localhost"
	loader.ReadEnvFile = func(name string) ([]byte, error) {
		text, err := data.ReadFile(name)
		if sys.Absent(err) {
			text, err = sys.ReadFile(root, name)
		}
		lateEnv = lateEnv || sys.Absent(err)
		return text, err
	}
	if cfg, err = loader.ParseFiles(host.Defaults().Config, ordered); err == nil {
		cfg = host.Derive(cfg, root, "")
	}
	return cfg, lateEnv, err
}

// relocate turns a position in a written file into one in the user-data.
func relocate(data *cloudinit.UserData, at gate.Position) gate.Position {
	if name, ok := strings.CutPrefix(at.File, writtenPrefix); ok {
		return data.Position(name, at.Line)
	}
	return at
}
