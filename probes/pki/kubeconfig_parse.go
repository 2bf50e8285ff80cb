package pki

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"readygate/gate/option"
	"readygate/probes/files"
)

// maxKeys bounds a mapping.
const maxKeys = 100

// A Context is what the current context says.
type Context struct {
	Server               string
	ServerName           string // tls-server-name
	InsecureSkipVerify   bool
	CA, Cert, Key, Token Source // a Path is absolute if the kubeconfig's own is
	// Unsupported, if not nil, says why the user's credentials cannot be used.
	Unsupported error
	// Refused, if not nil, says why client-go would not load the kubeconfig.
	Refused error
}

// Files returns the other files that the context refers to.
func (c *Context) Files() []string {
	return option.Given(c.CA.Path, c.Cert.Path, c.Key.Path, c.Token.Path)
}

type document struct {
	path string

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
	AuthProvider *struct{} `yaml:"auth-provider"`
	Exec         *struct {
		Command         string `yaml:"command"`
		APIVersion      string `yaml:"apiVersion"`
		InteractiveMode string `yaml:"interactiveMode"`
	} `yaml:"exec"`
}

// ReadKubeconfig is ParseKubeconfig for a check.
func ReadKubeconfig(ctx context.Context, path string) (*Context, error) {
	text, err := files.Read(ctx, path, MaxSize)
	if err != nil {
		return nil, err
	}
	return ParseKubeconfig(path, text)
}

// ParseKubeconfig reads text, the content of the kubeconfig at path. It opens no file.
func ParseKubeconfig(path string, text []byte) (config *Context, err error) {
	doc := &document{path: path}
	if err = doc.decode(text); err == nil {
		config, err = doc.current()
	}
	if err != nil {
		return nil, fmt.Errorf("kubeconfig %s %w", path, err)
	}
	return config, nil
}

func (d *document) decode(text []byte) error {
	var root yaml.Node
	switch err := yaml.Unmarshal(text, &root); {
	case err != nil:
		return fmt.Errorf("is not valid YAML%s", files.LineOf(err, " at line %d"))
	case len(root.Content) == 0:
		return errors.New("is empty")
	case files.TooWide(&root, maxKeys):
		return fmt.Errorf("has a mapping with more than %d keys", maxKeys)
	}
	if err := root.Decode(d); err != nil {
		return fmt.Errorf("has a repeated key or a value of the wrong type%s", files.LineOf(err, " at line %d"))
	}
	return nil
}

func (d *document) current() (*Context, error) {
	name := d.CurrentContext
	if name == "" && len(d.Contexts) == 1 {
		name = d.Contexts[0].Name
	} else if name == "" {
		return nil, fmt.Errorf("has no current-context and %d contexts", len(d.Contexts))
	}
	current, contextErr := d.find(d.Contexts, "context", name)
	server, serverErr := d.find(d.Clusters, "cluster", current.Context.Cluster)
	client, clientErr := d.find(d.Users, "user", current.Context.User)
	if current.Context.User == "" {
		client, clientErr = entry{}, nil
	}
	c, u := server.Cluster, client.User
	if err := cmp.Or(contextErr, serverErr, clientErr); err != nil {
		return nil, err
	} else if (u.Cert+u.CertData == "") != (u.Key+u.KeyData == "") {
		return nil, errors.New("has only one of client-certificate and client-key, want both")
	}
	config := &Context{
		Server: strings.TrimSpace(c.Server), ServerName: c.ServerName, InsecureSkipVerify: c.Insecure,
		CA:    d.source("certificate-authority", c.CA, c.CAData),
		Cert:  d.source("client-certificate", u.Cert, u.CertData),
		Key:   d.source("client-key", u.Key, u.KeyData),
		Token: d.file(u.TokenFile),
	}
	if u.TokenFile == "" && u.Token != "" {
		config.Token = Source{Name: "the token of " + d.path, Data: []byte(u.Token)}
	}
	if reason := cmp.Or(d.checkAll(d.Contexts, "context"), d.checkAll(d.Clusters, "cluster"), d.checkAll(d.Users, "user"), d.refusal(c, u)); reason != "" {
		config.Refused = fmt.Errorf("kubeconfig %s %s, so client-go refuses it", d.path, reason)
	}
	if kind := u.unsupported(); kind != "" {
		config.Unsupported = fmt.Errorf("kubeconfig %s gives user %s %s credentials, which readygate does not use; want a client certificate or a token",
			d.path, d.quote(client.Name), kind)
	}
	return config, nil
}

func (d *document) quote(name string) string { return files.Told(fmt.Sprintf("%.64q", name), d.path) }

// checkAll says what client-go would refuse in any entry, be it in use or not.
func (d *document) checkAll(entries []entry, what string) string {
	seen := map[string]bool{}
	for _, e := range entries {
		if seen[e.Name] {
			return fmt.Sprintf("has more than one %s named %s", what, d.quote(e.Name))
		}
		seen[e.Name] = true
		for _, data := range []string{e.Cluster.CAData, e.User.CertData, e.User.KeyData} {
			if _, err := base64.StdEncoding.DecodeString(data); err != nil {
				return fmt.Sprintf("has data for the %s %s that is not base64, or has a space in it", what, d.quote(e.Name))
			}
		}
	}
	return ""
}

func (d *document) find(entries []entry, what, name string) (entry, error) {
	switch named := slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return e.Name != name }); len(named) {
	case 0:
		return entry{}, fmt.Errorf("has no %s named %s", what, d.quote(name))
	case 1:
		return named[0], nil
	}
	return entry{}, fmt.Errorf("has more than one %s named %s", what, d.quote(name))
}

// source prefers data to a file.
func (d *document) source(key, file, data string) Source {
	if data == "" {
		return d.file(file)
	}
	decoded, _ := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(data), "")) // what is left of bad data is no PEM
	return Source{Name: fmt.Sprintf("the %s-data of %s", key, d.path), Data: decoded, in: d.path}
}

func (d *document) file(path string) Source {
	if path == "" {
		return Source{}
	} else if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(d.path), path)
	}
	return Source{Name: files.Told(path, d.path), Path: path}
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
