package node

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"readygate/cmd/readygate/internal/shell"
	"readygate/gate"
	"readygate/gate/sys"
	"readygate/probes/files"
	"readygate/units/unitfile"
)

// Launch has a unit or pod judged by what is about to run, whatever its files say.
// It ignores one that runs no program of the control plane, such as a sidecar.
func (n *Node) Launch(unit gate.Unit, launch *gate.Launch) {
	s := Service{Unit: unit, Source: gate.Position{File: string(unit)}, Dir: launch.Dir, launch: launch}
	if declared := n.Service(unit); declared != nil {
		if declared.Opaque && unit.IsPod() {
			return // as for one that is not on the host's network, which a launch does not show
		}
		s.Source, s.UserDoubt, s.Binds = declared.Source, declared.UserDoubt, slices.Clone(declared.Binds)
		if unit.IsPod() {
			s.Binds = nil // the launch has them
			s.Image, s.Prepared, s.Sidecars, s.ReadOnlyAt = declared.Image, declared.Prepared, declared.Sidecars, declared.ReadOnlyAt
			// The runtime does not tell the other groups.
			if _, groups, ok := strings.Cut(declared.User, ","); ok {
				s.User = "," + groups
			}
		}
	}
	if s.User = unlessRoot(launch.User + s.User); s.UserDoubt != "" {
		s.User = ""
	}
	env := assignments(launch.Env)
	for inside, host := range launch.Mounts {
		s.bind(inside, host)
	}
	var commands []shell.Command
	if unit.IsPod() {
		commands = shell.Reader{}.Argv(launch.Args, env)
	} else {
		commands = n.unitCommands(unitfile.Command{Argv: launch.Args}, env, s.Dir, n.readScript)
	}
	if n.identify(&s, commands) || !unit.IsPod() && n.identifyContainer(&s, commands, false) {
		n.Replace(unit, &s)
	}
}

// ImageHas reports whether the image of a pod has a file. Short of a launch, only
// a container that runs can show that; with none, the file counts as missing.
func (n *Node) ImageHas(s *Service, name string) (has, sure bool) {
	_, file, _ := s.bindOf(name)
	if files.Within(file, "/dev") || files.Within(file, "/proc") {
		return true, true // the runtime makes these
	}
	if s.launch != nil {
		// The runtime looks only for the absolute paths among the arguments.
		named := path.IsAbs(name) && slices.ContainsFunc(s.launch.Args, func(arg string) bool { return strings.Contains(arg, name) })
		return slices.Contains(s.launch.InImage, name) || slices.Contains(s.launch.InImage, file), named
	}
	if n.Root != "" {
		return false, false
	}
	processes, _ := procfs.AllProcs() // without /proc, none runs
	for _, process := range processes {
		argv, _ := process.CmdLine() // it may have ended
		if role, _ := roleOf(shell.Command{Argv: argv}); role != s.Role {
			continue
		}
		root := fmt.Sprintf("/proc/%d/root", process.PID)
		resolved, err := sys.Resolve(root, file)
		if err == nil {
			_, err = os.Lstat(root + resolved)
		}
		if !sys.Absent(err) {
			return err == nil, err == nil
		}
	}
	return false, true
}
