// Package kubeconfig reads the server and the credentials of a kubeconfig's
// current context. Its errors never quote a secret.
package kubeconfig

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// MaxSize is the size of the largest kubeconfig that Parse takes.
	MaxSize = 1 << 20
	// maxKeys bounds a mapping, whose keys the YAML library compares pair by pair.
	maxKeys = 100
)

// A Config is what the current context says.
type Config struct {
	Server             string
	ServerName         string // tls-server-name
	InsecureSkipVerify bool
	CA, Cert, Key      Source
	Token              Source
	// Unsupported, if not nil, says why the user's credentials cannot be used.
	Unsupported error
	// Refused, if not nil, says why client-go would not load the kubeconfig.
	Refused error
}

// A Source is a file, or data embedded in the kubeconfig, or neither.
type Source struct {
	Path string // absolute if the kubeconfig's own path is
	Data []byte
}

// Files returns the other files that the context refers to.
func (c *Config) Files() []string {
	var files []string
	for _, source := range []Source{c.CA, c.Cert, c.Key, c.Token} {
		if source.Path != "" && !slices.Contains(files, source.Path) {
			files = append(files, source.Path)
		}
	}
	return files
}

type document struct {
	APIVersion     string  `yaml:"apiVersion"`
	Kind           string  `yaml:"kind"`
	CurrentContext string  `yaml:"current-context"`
	Contexts       []entry `yaml:"contexts"`
	Clusters       []entry `yaml:"clusters"`
	Users          []entry `yaml:"users"`
}

type entry struct {
	Name    string `yaml:"name"`
	Context struct {
		Cluster string `yaml:"cluster"`
		User    string `yaml:"user"`
	} `yaml:"context"`
	Cluster cluster `yaml:"cluster"`
	User    user    `yaml:"user"`
}

type cluster struct {
	Server     string `yaml:"server"`
	ServerName string `yaml:"tls-server-name"`
	Insecure   bool   `yaml:"insecure-skip-tls-verify"`
	CA         string `yaml:"certificate-authority"`
	CAData     string `yaml:"certificate-authority-data"`
	ProxyURL   string `yaml:"proxy-url"`
}

type user struct {
	Cert         string    `yaml:"client-certificate"`
	CertData     string    `yaml:"client-certificate-data"`
	Key          string    `yaml:"client-key"`
	KeyData      string    `yaml:"client-key-data"`
	Token        string    `yaml:"token"`
	TokenFile    string    `yaml:"tokenFile"`
	Password     string    `yaml:"password"`
	Username     string    `yaml:"username"`
	As           string    `yaml:"as"`
	AsUID        string    `yaml:"as-uid"`
	AsGroups     []string  `yaml:"as-groups"`
	Exec         *plugin   `yaml:"exec"`
	AuthProvider *struct{} `yaml:"auth-provider"`
}

type plugin struct {
	Command         string `yaml:"command"`
	APIVersion      string `yaml:"apiVersion"`
	InteractiveMode string `yaml:"interactiveMode"`
}

// Parse reads text, the content of the kubeconfig at path. It opens no file.
func Parse(path string, text []byte) (*Config, error) {
	doc, err := decode(text)
	if err != nil {
		return nil, fmt.Errorf("kubeconfig %s %w", path, err)
	}
	config, err := doc.current(path)
	if err != nil {
		return nil, fmt.Errorf("kubeconfig %s %w", path, err)
	}
	return config, nil
}

func decode(text []byte) (*document, error) {
	if len(text) > MaxSize {
		return nil, errors.New("is larger than 1 MiB")
	}
	var root yaml.Node
	if err := yaml.Unmarshal(text, &root); err != nil {
		return nil, fmt.Errorf("is not valid YAML%s", lineOf(err))
	}
	if len(root.Content) == 0 {
		return nil, errors.New("is empty")
	}
	if tooWide(&root) {
		return nil, fmt.Errorf("has a mapping with more than %d keys", maxKeys)
	}
	var doc document
	if err := root.Decode(&doc); err != nil {
		return nil, fmt.Errorf("has a repeated key or a value of the wrong type%s", lineOf(err))
	}
	return &doc, nil
}

// lineOf keeps only the line of a YAML error, whose text may quote a secret.
func lineOf(err error) string {
	var line int
	_, rest, _ := strings.Cut(err.Error(), "line ")
	if _, err := fmt.Sscanf(rest, "%d:", &line); err != nil {
		return ""
	}
	return fmt.Sprintf(" at line %d", line)
}

func tooWide(node *yaml.Node) bool {
	return node.Kind == yaml.MappingNode && len(node.Content) > 2*maxKeys || slices.ContainsFunc(node.Content, tooWide)
}

func (d *document) current(path string) (*Config, error) {
	name := d.CurrentContext
	if name == "" && len(d.Contexts) == 1 {
		name = d.Contexts[0].Name
	} else if name == "" {
		return nil, fmt.Errorf("has no current-context and %d contexts", len(d.Contexts))
	}
	context, err := find(d.Contexts, "context", name)
	if err != nil {
		return nil, err
	}
	server, err := find(d.Clusters, "cluster", context.Context.Cluster)
	if err != nil {
		return nil, err
	}
	var client entry
	if context.Context.User != "" {
		if client, err = find(d.Users, "user", context.Context.User); err != nil {
			return nil, err
		}
	}
	config, err := assemble(filepath.Dir(path), server.Cluster, client.User)
	if err != nil {
		return nil, err
	}
	if reason := d.refusal(server.Cluster, client.User); reason != nil {
		config.Refused = fmt.Errorf("kubeconfig %s %w, so client-go refuses it", path, reason)
	}
	if kind := client.User.unsupported(); kind != "" {
		config.Unsupported = fmt.Errorf("kubeconfig %s gives user %.64q %s credentials, which readygate does not use; want a client certificate or a token",
			path, client.Name, kind)
	}
	return config, nil
}

func find(entries []entry, what, name string) (entry, error) {
	named := func(e entry) bool { return e.Name == name }
	i := slices.IndexFunc(entries, named)
	if i < 0 {
		return entry{}, fmt.Errorf("has no %s named %.64q", what, name)
	}
	if slices.ContainsFunc(entries[i+1:], named) {
		return entry{}, fmt.Errorf("has more than one %s named %.64q", what, name)
	}
	return entries[i], nil
}

// assemble prefers data to a file, but tokenFile to token.
func assemble(dir string, c cluster, u user) (*Config, error) {
	var firstErr error
	source := func(key, file, data string) Source {
		if data == "" {
			return Source{Path: resolve(dir, file)}
		}
		decoded, ok := decodeData(data)
		if !ok || len(decoded) == 0 {
			firstErr = cmp.Or(firstErr, fmt.Errorf("has a %s-data that is not base64", key))
		}
		return Source{Data: decoded}
	}
	config := &Config{
		Server: strings.TrimSpace(c.Server), ServerName: c.ServerName, InsecureSkipVerify: c.Insecure,
		CA:    source("certificate-authority", c.CA, c.CAData),
		Cert:  source("client-certificate", u.Cert, u.CertData),
		Key:   source("client-key", u.Key, u.KeyData),
		Token: Source{Path: resolve(dir, u.TokenFile)},
	}
	if u.TokenFile == "" && u.Token != "" {
		config.Token.Data = []byte(u.Token)
	}
	if firstErr != nil {
		return nil, firstErr
	}
	if (u.Cert+u.CertData == "") != (u.Key+u.KeyData == "") {
		return nil, errors.New("has only one of client-certificate and client-key, want both")
	}
	return config, nil
}

func decodeData(data string) ([]byte, bool) {
	decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(data), ""))
	return decoded, err == nil
}

func resolve(dir, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

func (u user) unsupported() string {
	switch {
	case u.Exec != nil:
		return "exec"
	case u.AuthProvider != nil:
		return "auth-provider"
	case u.Password != "":
		return "username and password"
	}
	return ""
}
