package derive

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/net/http/httpproxy"

	"readygate/cmd/readygate/internal/node"
	"readygate/gate"
)

// An Input is a file or an endpoint that a service names, and that the derived gates for it check.
type Input struct {
	Flag string
	File string // as the host has it
	URL  string // in place of File; "unix://PATH" for a socket
	Made bool   // File is a directory that the program creates
}

// Inputs lists what s names, each once, and warns where it would go through a proxy, which its gates do not.
func Inputs(n *node.Node, s *node.Service) (inputs []Input, warnings []string) {
	p := &plane{node: n, services: n.Services, watched: map[string]bool{}}
	inputs = p.read(s).inputs
	for _, note := range p.notes {
		if note.Kind == gate.Warning {
			warnings = append(warnings, note.Text)
		}
	}
	return inputs, warnings
}

// A service gathers the checks that the rules ask for one program.
type service struct {
	*plane
	*node.Service
	user    string // whose rights it has, or "" for root's
	inputs  []Input
	source  string // the file and the flags of the rule that is being applied
	serving rule   // for the certificate that it shows

	holders              []*draft // the gates that are to hold it
	disk, files, address *draft   // the first three of them
	reports              draft    // the advisory checks for the end of files

	store      *draft       // of an apiserver: the gate for its --etcd-servers, or nil
	etcds      []etcdAccess // how it reaches those, and then its overrides
	asks       bool         // of a client: a check can ask the apiserver as it does
	kubeconfig string       // with this, if any
}

// short is the role as gates are named after it.
func short(role node.Role) gate.Name { return gate.Name(strings.TrimPrefix(string(role), "kube-")) }

// holder drafts a gate that is to hold the service, if it gets a check.
func (s *service) holder(name gate.Name, comment string) *draft {
	s.holders = append(s.holders, &draft{name: name, comment: comment})
	return s.holders[len(s.holders)-1]
}

// read applies the rules to the flags of one program.
func (p *plane) read(of *node.Service) *service {
	s, name := &service{plane: p, Service: of, user: userOf(of)}, short(of.Role)
	s.disk = s.holder(name+"-disk", "Without its disk or its data, etcd would start empty, as a new cluster or a member that has forgotten its votes.")
	s.files = s.holder(name+"-files", "The files that "+s.String()+" reads.")
	s.address = s.holder(name+"-address", "What "+s.String()+" needs of the network before it can listen.")
	if s.Role == node.Etcd || s.Role == node.APIServer {
		s.files.name = name + "-certs"
	}
	if s.UserDoubt != "" {
		s.cannotTell("who must be able to read the files of %s: with %s its rights are not a plain user's", s, s.UserDoubt)
	}
	known := map[string]bool{"log-file": true}
	for _, r := range rules(s.Role) {
		if known[r.flag], known[r.key] = true, true; r.serving {
			s.serving = r
		}
		if (r.with == "" || s.Flags.Get(r.with) != "" && s.Flags.Bool(r.with, true)) && (r.without == "" || s.Flags.Get(r.without) == "") {
			s.source = s.from(r.flag, r.key)
			r.add(s, r)
		}
	}
	s.addListeners()
	for _, flag := range slices.Sorted(maps.Keys(s.Flags)) {
		if !known[flag] && (strings.HasSuffix(flag, "file") || strings.HasSuffix(flag, "config")) && path.IsAbs(s.Flags.Get(flag)) {
			s.cannotTell("what %s asks of its --%s, which is not checked", s, flag)
		}
	}
	return s
}

func (s *service) uses(input Input) {
	if !slices.ContainsFunc(s.inputs, func(o Input) bool { return o.File == input.File && o.URL == input.URL }) {
		s.inputs = append(s.inputs, input)
	}
}

// file returns the host's path of the file that a flag names, or "".
func (s *service) file(flag string) string { return s.fileNamed(flag, s.Flags.Get(flag)) }

func (s *service) fileNamed(flag, name string) string {
	file := s.HostPath(name)
	switch {
	case file != "" && s.fitsConfig(file):
		s.uses(Input{Flag: flag, File: file})
		return file
	case s.InNoVolume(name):
		if has, sure := s.node.ImageHas(s.Service, name); !sure {
			s.cannotTell("whether the image of %s has %s, its --%s, which is in no volume", s, name, flag)
		} else if !has {
			s.fail(s.files, flag, name, "which no volume brings into %s: add a volume and its mount", s)
		}
	case name != "" && file == "":
		s.cannotTell("where the host has %s, the --%s of %s", name, flag, s)
	}
	return ""
}

// fail closes a gate for the first fault in what a flag names, until the declaration is mended.
func (s *service) fail(d *draft, flag, name, format string, args ...any) {
	if !slices.ContainsFunc(d.checks, func(o *check) bool { return o.id == "volume:"+flag }) {
		c := d.add(s.from(flag), fails, set("why", gate.Printable(fmt.Sprintf("--%s names %s, %s", flag, name, fmt.Sprintf(format, args...)))))
		c.id, c.inside = "volume:"+flag, []string{name}
	}
}

// from names the service's file and those of the flags that it has.
func (s *service) from(flags ...string) string {
	from := s.Source.File
	for _, flag := range flags {
		if s.Flags.Get(flag) != "" {
			from += " --" + flag
		}
	}
	return gate.Printable(from)
}

func (s *service) cannotTell(format string, args ...any) {
	s.note(gate.CannotTell, s.Unit, format, args...)
}

// fitsConfig reports whether text from the node can stand in a config as itself.
func (s *service) fitsConfig(text string) bool {
	ok := !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }) &&
		!strings.ContainsAny(text, `*?[\`) && text == strings.TrimSpace(text)
	if !ok {
		s.cannotTell("how to check %q, which has a wildcard or an unprintable character", text)
	}
	return ok
}

// userOf returns the readable_by that matches a service's rights, or "".
func userOf(s *node.Service) string {
	var volumes []string // the directories above them are not in a container's way
	for _, bind := range s.Binds {
		volumes = gate.AppendNew(volumes, bind.Host)
	}
	switch slices.Sort(volumes); {
	case s.User == "" || !s.Unit.IsPod():
		return s.User
	case len(volumes) == 0:
		return ""
	}
	return s.User + " in " + strings.Join(volumes, ":")
}

// warnOfProxy warns if the service would reach server through a proxy, which no check does.
func (s *service) warnOfProxy(server string) {
	variable := func(name string) string { return cmp.Or(s.Proxies[name], s.Proxies[strings.ToLower(name)]) }
	proxies := httpproxy.Config{HTTPProxy: variable("HTTP_PROXY"), HTTPSProxy: variable("HTTPS_PROXY"), NoProxy: variable("NO_PROXY")}
	to, err := url.Parse(server)
	if err != nil || to.Host == "" {
		return
	}
	if proxy, _ := proxies.ProxyFunc()(to); proxy != nil {
		s.note(gate.Warning, s.Unit, "the %s_PROXY of %s covers %s, but its gates look there directly, so they may open while it cannot connect; add %s to its NO_PROXY",
			strings.ToUpper(to.Scheme), s, to.Host, to.Hostname())
	}
}
