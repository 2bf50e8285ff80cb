package traps

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/inspect/cloudinit"
	"readygate/gate"
	"readygate/gate/config"
	"readygate/gate/host"
	"readygate/gate/textfile"
)

func configDir() string { return path.Dir(host.Defaults().Config) }

// writtenConfig returns the files of readygate's config that user-data writes.
func writtenConfig(data *cloudinit.UserData) []string {
	return slices.DeleteFunc(slices.Clone(data.Paths), func(file string) bool {
		return file != host.Defaults().Config && (path.Dir(file) != configDir()+"/conf.d" || !config.IsConfDFile(path.Base(file)))
	})
}

// FirstBootConfig returns the config that the node has once write_files has
// run, with positions in the user-data. If that cannot be known before the node
// runs, it returns base and a note.
func FirstBootConfig(base *config.Config, data *cloudinit.UserData, root string) (*config.Config, []Finding, error) {
	written := writtenConfig(data)
	if len(written) == 0 {
		return base, nil, nil
	}
	files := map[string]config.File{}
	for _, file := range base.Sources.Files {
		if file.Name == base.Path {
			files[host.Defaults().Config] = file
		} else {
			files[path.Join(configDir(), "conf.d", path.Base(file.Name))] = file
		}
	}
	for _, name := range written {
		text, err := data.ReadFile(name)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %s: %w", data.Position(name, 0), name, err)
		}
		files[name] = config.File{Name: writtenPrefix + name, Text: text}
	}
	loader, lateEnv := host.Loader(root), false
	loader.Hostname = "localhost"
	loader.ReadEnvFile = func(name string) ([]byte, error) {
		text, err := data.ReadFile(name)
		if textfile.Absent(err) {
			text, err = textfile.Read(root, name)
		}
		lateEnv = lateEnv || textfile.Absent(err)
		return text, err
	}
	var ordered []config.File
	if main, ok := files[host.Defaults().Config]; ok {
		ordered = append(ordered, main)
		delete(files, host.Defaults().Config)
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		ordered = append(ordered, files[name])
	}
	cfg, err := loader.ParseFiles(host.Defaults().Config, ordered)
	if faults, ok := errors.AsType[*config.Errors](err); ok {
		return judgeFaults(base, data, faults, lateEnv)
	} else if err != nil {
		return nil, nil, err
	}
	for i := range cfg.Gates {
		g := &cfg.Gates[i]
		if relocate(data, &g.Source); g.Turn != nil {
			relocate(data, &g.Turn.Source)
		}
		for j := range g.Checks {
			relocate(data, &g.Checks[j].Source)
		}
	}
	return cfg, nil, nil
}

// writtenPrefix marks the name of a config file that is in the user-data.
const writtenPrefix = "write_files "

func relocate(data *cloudinit.UserData, at *gate.Position) {
	if name, ok := strings.CutPrefix(at.File, writtenPrefix); ok {
		*at = data.Position(name, at.Line)
	}
}

// judgeFaults excuses those that a template's data or a late env file may mend.
func judgeFaults(base *config.Config, data *cloudinit.UserData, faults *config.Errors, lateEnv bool) (*config.Config, []Finding, error) {
	sure := &config.Errors{}
	var note Finding
	for _, fault := range faults.List {
		relocate(data, &fault.Position)
		if strings.Contains(fault.Message, cloudinit.Placeholder) || lateEnv && (strings.Contains(fault.Message, "${") || strings.Contains(fault.Message, "env_files")) {
			note = Finding{Severity: Note, At: fault.Position, Message: "the config in write_files can be checked in full only on the node: " + fault.Message}
		} else {
			sure.List = append(sure.List, fault)
		}
	}
	if len(sure.List) > 0 {
		return nil, nil, sure
	}
	return base, []Finding{note}, nil
}
