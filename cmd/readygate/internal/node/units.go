package node

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/shell"
	"readygate/gate"
	"readygate/units/unitfile"
)

// vendorDir is where packages put their units.
const vendorDir = "/usr/lib/systemd/system"

// readUnits finds the programs among the named units, those with a drop-in, and the likely ones.
func (n *Node) readUnits(named []gate.Unit, likely func(gate.Unit) bool) {
	n.Paths = append(n.Paths, vendorDir+"/*")
	names := slices.Concat(named, n.tree.Matching(likely))
	n.readLinks(vendorDir + "/multi-user.target.wants")
	for _, name := range n.unitEntries(unitfile.AdminDir) {
		switch path.Ext(name) {
		case ".wants", ".requires":
			n.readLinks(path.Join(unitfile.AdminDir, name))
		case ".d":
			names = append(names, gate.Unit(strings.TrimSuffix(name, ".d")))
		}
	}
	for name := range n.enabled {
		if likely(name) {
			names = append(names, name)
		}
	}
	for i, name := range names {
		names[i] = n.tree.Canonical(name)
	}
	slices.Sort(names)
	names = slices.Compact(names)
	for _, name := range names {
		// A template that is named stands for its instances, if none is known.
		isInstance := func(other gate.Unit) bool { return other != name && unitfile.Template(other) == name }
		skip := strings.Contains(string(name), "@.") && (!slices.Contains(named, name) || slices.ContainsFunc(names, isInstance))
		if strings.HasSuffix(string(name), ".service") && !skip {
			n.readUnit(name)
		}
	}
}

// unitEntries returns the names in one of systemd's directories, in no order.
func (n *Node) unitEntries(dir string) []string {
	names, err := n.tree.Entries(dir)
	n.noteListed(dir, err)
	return names
}

// readLinks notes the units that a directory such as multi-user.target.wants enables.
func (n *Node) readLinks(dir string) {
	for _, name := range n.unitEntries(dir) {
		n.enabled[n.tree.Canonical(gate.Unit(name))] = true
	}
}

func (n *Node) readUnit(name gate.Unit) {
	u, err := n.tree.Load(name)
	if err != nil {
		n.Units, n.Gaps = append(n.Units, name), append(n.Gaps, Gap{At: gate.Position{File: string(name)}, Unit: name, Err: err})
		return
	}
	if u.State != unitfile.Loaded {
		return
	}
	read := len(n.Paths)
	env, envErr := u.Environment()
	if !n.addInstallation(u, env) {
		s := n.unitService(u, env)
		if s == nil {
			n.Paths = n.Paths[:read] // another unit's scripts are not worth watching
			return
		}
		if envErr != nil {
			s.Opaque, s.Cut, s.Broken = true, true, envErr.Error()
		}
		n.Services = append(n.Services, s)
	}
	n.Units = append(n.Units, name)
	n.Paths = slices.Concat(n.Paths, u.DropIns, []string{u.Path, path.Join(unitfile.AdminDir, string(name)+".d/*")})
	for _, setting := range u.List("Service", "EnvironmentFile") {
		n.Paths = append(n.Paths, strings.TrimPrefix(u.ExpandSpecifiers(setting.Value), "-"))
	}
	for _, dep := range u.Dependencies("Wants", "Requires", "BindsTo") {
		n.enabled[dep.Unit] = true
	}
}

// installed reports whether the node has a unit that can start, under that name or another.
func (n *Node) installed(name gate.Unit) bool {
	u, err := n.tree.Load(name)
	return err == nil && u.State == unitfile.Loaded
}

// Enabled reports whether a target, or a part of the control plane, starts the unit.
func (n *Node) Enabled(name gate.Unit) bool { return n.enabled[name] }

// unitService returns the program of the control plane that u runs, or nil.
func (n *Node) unitService(u *unitfile.Unit, env unitfile.Environment) *Service {
	base := Service{Unit: u.Name, Source: gate.Position{File: u.Path}}
	base.addUnitBinds(u)
	if dir := strings.TrimPrefix(u.Value("Service", "WorkingDirectory"), "-"); path.IsAbs(dir) {
		base.Dir = dir
	}
	var all []shell.Command
	for _, key := range []string{"ExecStart", "ExecStartPre"} {
		settings, _ := u.Commands(key) // what systemd cannot read, it does not run
		for _, setting := range slices.Backward(settings) {
			s := base
			if s.Source = setting.Source; !strings.ContainsAny(setting.Prefix, "+!") {
				s.User, s.UserDoubt = n.unitUser(u)
			}
			commands := n.unitCommands(setting, env, s.Dir, n.readScript)
			if key == "ExecStartPre" {
				if n.identifyContainer(&s, commands, true) {
					return &s
				}
				continue
			}
			all = append(all, commands...)
			// A script may be named after the program and run it under another name.
			if n.identify(&s, commands) || n.identifyContainer(&s, commands, false) {
				return &s
			} else if n.identify(&s, n.unitCommands(setting, env, s.Dir, nil)) {
				s.Opaque, s.Broken = true, "its script runs "+string(s.Role)+" in a way that cannot be followed"
				return &s
			}
		}
	}
	if role := Role(strings.TrimSuffix(string(u.Name), ".service")); role.known() && !slices.ContainsFunc(all, isEtcdProxy) {
		base.Role, base.Opaque, base.Broken = role, true, "its ExecStart= does not run "+string(role)+" in a way that can be followed"
		return &base
	}
	if n.enabled[u.Name] && u.Value("Service", "Type") != "oneshot" && n.noteStranger(u.Name, base.Source, all) {
		n.Units = append(n.Units, u.Name)
	}
	return nil
}

// unitCommands returns the programs that one line such as ExecStart= runs.
func (n *Node) unitCommands(setting unitfile.Command, env unitfile.Environment, dir string, readScript func(string) ([]byte, error)) []shell.Command {
	argv, _ := setting.Expand(env) // what systemd cannot read, it does not run
	return shell.Reader{ReadFile: readScript, Dir: cmp.Or(dir, "/")}.Argv(argv, env)
}

// unitUser returns whose rights a unit's program has, or what makes that unsure.
func (n *Node) unitUser(u *unitfile.Unit) (user, doubt string) {
	user, group := u.Value("Service", "User"), u.Value("Service", "Group")
	switch {
	case u.Bool("Service", "DynamicUser", false) && !n.HasUser(user):
		return "", "DynamicUser="
	case unlessRoot(user) == "":
		return "", ""
	case len(u.List("Service", "LoadCredential")) > 0:
		return "", "LoadCredential="
	case len(u.List("Service", "SupplementaryGroups")) > 0:
		return "", "SupplementaryGroups="
	case strings.Contains(u.Value("Service", "AmbientCapabilities"), "CAP_DAC"):
		return "", "AmbientCapabilities="
	case group != "" && group != user:
		return user + ":" + group, ""
	}
	return user, ""
}

// HasUser reports whether the node's /etc/passwd has a user.
func (n *Node) HasUser(name string) bool {
	text, _ := n.ReadFile("/etc/passwd") // then it has none
	return name != "" && strings.Contains("\n"+string(text), "\n"+name+":")
}

// addUnitBinds adds the paths that mean something else inside the unit.
func (s *Service) addUnitBinds(u *unitfile.Unit) {
	s.bind("/%d", "")
	s.bind("/run/credentials", "")
	for _, setting := range u.List("Service", "LoadCredential") {
		if id, source, _ := strings.Cut(u.ExpandSpecifiers(setting.Value), ":"); path.IsAbs(source) {
			s.bind("/%d/"+id, source)
			s.bind(path.Join("/run/credentials", string(u.Name), id), source)
		}
	}
	for _, setting := range append(u.List("Service", "BindPaths"), u.List("Service", "BindReadOnlyPaths")...) {
		for _, word := range u.Words(setting) {
			parts := strings.Split(strings.TrimPrefix(word, "-"), ":")
			s.bind(parts[min(1, len(parts)-1)], parts[0])
		}
	}
	if root := u.Value("Service", "RootDirectory"); root != "" || u.Value("Service", "RootImage") != "" {
		s.bind("/", root)
	}
}
