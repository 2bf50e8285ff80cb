package propose

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
)

// An Input is a file or an endpoint that a service names, and that init's gates for it check.
type Input struct {
	Flag string
	File string // as the host has it
	URL  string // in place of File; "unix://PATH" for a socket
}

// Inputs lists what s names, each once, and warns where it would go through a proxy, which its gates do not.
func Inputs(node *survey.Node, s *survey.Service) (inputs []Input, warnings []string) {
	p := newProposal(node)
	p.services = node.Services
	inputs = p.read(s).inputs
	return inputs, p.Warnings
}

// A service gathers the checks that the rules ask for one program.
type service struct {
	*Proposal
	*survey.Service
	user   string // whose rights it has, or "" for root's
	inputs []Input

	disk, files, address, kms *draft
	expiries                  []check
	store                     *draft   // the etcd that an apiserver uses, or nil
	overrides                 []*draft // and the others
	server                    *draft   // the apiserver that a client uses, or nil if it cannot be asked as the client
}

// short is the role as gates are named after it.
func short(role survey.Role) string { return strings.TrimPrefix(string(role), "kube-") }

// read applies the rules to the flags of one program.
func (p *Proposal) read(of *survey.Service) *service {
	named := func(suffix, comment string) *draft {
		return &draft{name: gate.Name(short(of.Role) + "-" + suffix), comment: comment}
	}
	s := &service{
		Proposal: p, Service: of, user: p.userOf(of),
		disk:    named("disk", "Without its disk or its data, etcd would start empty, as a new cluster or a member that has forgotten its votes."),
		files:   named("files", "The files that "+of.String()+" reads."),
		address: named("address", "What "+of.String()+" needs of the network before it can listen."),
		kms:     named("kms", "The KMS plugins, without which "+of.String()+" cannot read what is encrypted."),
	}
	if of.Role == survey.Etcd || of.Role == survey.APIServer {
		s.files.name = gate.Name(short(of.Role) + "-certs")
	}
	known := map[string]bool{}
	for _, r := range rules(of.Role) {
		known[r.flag], known[r.key] = true, true
		if (r.with == "" || s.Flags.Get(r.with) != "") && (r.without == "" || s.Flags.Get(r.without) == "") {
			s.apply(r)
		}
	}
	for _, flag := range slices.Sorted(maps.Keys(s.Flags)) {
		if !known[flag] && flag != "log-file" && (strings.HasSuffix(flag, "file") || strings.HasSuffix(flag, "config")) && path.IsAbs(s.Flags.Get(flag)) {
			p.gap("What %s asks of its --%s, which is not checked.", of, flag)
		}
	}
	return s
}

func (s *service) apply(r rule) {
	switch r.need {
	case validCert, matchingCert, signingCert, lateCert:
		s.addCert(r, s.file(r.flag), s.file(r.key))
	case sniCert:
		s.addSNICerts(r)
	case caBundle, strictCABundle:
		s.addBundle(r)
	case publicKeys:
		for _, name := range s.Flags[r.flag] {
			s.addFile(s.fileNamed(r.flag, name), text("format", "public-keys"))
		}
	case privateKey:
		s.addPrivateKey(r)
	case kubeconfig:
		s.addKubeconfig(r.flag, s.file(r.flag))
	case ownKubeconfig:
		s.addOwnKubeconfig(r)
	case yamlFile:
		s.addFile(s.file(r.flag), literal("not_empty", "true"), text("format", "yaml"), r.want)
	case yamlOrEmpty:
		s.addFile(s.file(r.flag), text("format", "yaml"))
	case crlFile:
		s.addFile(s.file(r.flag), text("format", "crl"))
	case anyFile:
		s.addFile(s.file(r.flag), literal("type", "file"), r.want)
	case encryptionConfig:
		s.addFile(s.file(r.flag), literal("not_empty", "true"), text("format", "yaml"))
		s.addKMS(r)
	case logFile:
		s.addLogDir(r)
	case dataDir, walDir:
		s.addDataDir(r)
	case listenURLs, listenIP:
		s.addAddresses(r)
	case advertiseIP:
		s.addRoute(r)
	case etcdURLs:
		s.store = s.etcdGate("etcd", r.flag, s.Flags.List(r.flag))
	case etcdOverrides:
		s.addOverrides(r)
	}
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
	if name != "" && file == "" {
		s.gap("Where the host has %s, the --%s of %s.", name, flag, s)
	}
	return s.useFile(flag, file)
}

// useFile notes that the service reads a file of the host, and returns it, or "" if it cannot be checked.
func (s *service) useFile(flag, file string) string {
	if file == "" || !s.fitsConfig(file) {
		return ""
	}
	s.uses(Input{Flag: flag, File: file})
	switch _, err := s.node.ReadFile(file); {
	case errors.Is(err, fs.ErrPermission):
		s.gap("What some certificates and kubeconfigs hold: run init as root.")
	case errors.Is(err, fs.ErrNotExist) && !slices.Contains(s.missing, file):
		s.missing = append(s.missing, file)
	}
	return file
}

// fitsConfig reports whether text from the node can stand in a config as itself.
func (p *Proposal) fitsConfig(text string) bool {
	ok := !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }) &&
		!strings.ContainsAny(text, `*?[\`) && text == strings.TrimSpace(text)
	if !ok {
		p.gap("How to check %q, which has a wildcard or an unprintable character.", text)
	}
	return ok
}

// userOf returns the readable_by that matches the service's rights, or "".
func (p *Proposal) userOf(s *survey.Service) string {
	var user, group, obstacle string
	if s.Unit != nil {
		user, group = s.Unit.Value("Service", "User"), s.Unit.Value("Service", "Group")
	}
	isRoot := func(user string) bool { return user == "" || user == "root" || user == "0" }
	switch {
	case s.Pod != nil || s.Container != nil:
		// The directories above a volume are not in the container's way.
		if obstacle = "a user of its own in a container"; isRoot(s.ContainerUser()) {
			return ""
		}
	case s.Privileged:
		return ""
	case s.Unit.Bool("Service", "DynamicUser", false) && !p.node.HasUser(user):
		obstacle = "DynamicUser="
	case isRoot(user):
		return ""
	case len(s.Unit.List("Service", "LoadCredential")) > 0:
		obstacle = "LoadCredential="
	case len(s.Unit.List("Service", "SupplementaryGroups")) > 0:
		obstacle = "SupplementaryGroups="
	case strings.Contains(s.Unit.Value("Service", "AmbientCapabilities"), "CAP_DAC"):
		obstacle = "AmbientCapabilities="
	case group != "" && group != user:
		return user + ":" + group
	default:
		return user
	}
	p.gap("Who must be able to read the files of %s: with %s its rights are not a plain user's, so its checks have no readable_by.", s, obstacle)
	return ""
}
