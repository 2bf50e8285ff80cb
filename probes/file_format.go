package probes

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"readygate/probes/internal/pemfile"
	"readygate/probes/internal/safefile"
)

// checkFormat reads the file as etcd and Kubernetes read one of that format. No cause quotes it.
func (f *File) checkFormat(ctx context.Context, path string) error {
	if f.Format == "" {
		return nil
	}
	data, err := safefile.Read(ctx, path, pemfile.MaxSize)
	if err != nil {
		return err
	}
	switch f.Format {
	case "yaml":
		return checkYAML(path, data)
	case "json-lines":
		return checkLines(path, data, "a JSON object", func(line string) bool { return line[0] == '#' || line[0] == '{' && json.Valid([]byte(line)) })
	case "tokens":
		return checkLines(path, data, "a token, a user and a uid, with commas between", func(line string) bool { return strings.Count(line, ",") >= 2 })
	case "crl":
		return checkCRL(path, data)
	case "public-keys":
		_, err := pemfile.Strict(pemfile.ParsePublicKeys)(path, data)
		return err
	}
	certs, err := pemfile.Strict(pemfile.ParseCertificates)(path, data)
	switch {
	case err != nil:
		return err
	case f.Format == "one-certificate" && len(certs) > 1:
		return fmt.Errorf("%s holds %d certificates, want one", path, len(certs))
	case f.Format == "only-certificates":
		return pemfile.OnlyCertificates(path, data)
	}
	return nil
}

func checkYAML(path string, data []byte) error {
	var document yaml.Node
	err := yaml.Unmarshal(data, &document)
	switch {
	case err != nil && !json.Valid(data): // JSON has escapes that YAML lacks
		near := regexp.MustCompile(`^yaml: (line \d+):`).FindStringSubmatch(err.Error())
		if near == nil {
			return fmt.Errorf("%s is not valid YAML", path)
		}
		return fmt.Errorf("%s is not valid YAML: see near %s", path, near[1])
	case len(document.Content) > 0 && document.Content[0].Kind != yaml.MappingNode && document.Content[0].Tag != "!!null":
		return fmt.Errorf("%s is not a YAML mapping of keys to values", path)
	}
	return nil
}

// checkLines skips those that are blank.
func checkLines(path string, data []byte, want string, good func(line string) bool) error {
	for i, line := range strings.Split(string(data), "\n") {
		if line = strings.TrimSpace(line); line != "" && !good(line) {
			return fmt.Errorf("line %d of %s is not %s", i+1, path, want)
		}
	}
	return nil
}

func checkCRL(path string, data []byte) error {
	block, _ := pem.Decode(data)
	if _, err := x509.ParseRevocationList(cmp.Or(block, &pem.Block{Bytes: data}).Bytes); err != nil {
		return fmt.Errorf("%s (%s) is not a whole certificate revocation list", path, safefile.Size(uint64(len(data))))
	}
	return nil
}
