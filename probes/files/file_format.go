package files

import (
	"bytes"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"readygate/gate/option"
	"readygate/gate/sys"
)

// checkText judges format, as etcd and Kubernetes read it, and matches. No cause quotes the text.
// Nothing can interrupt a parser or a search, so the file must be small.
func (f *File) checkText(ctx context.Context, path string) error {
	data, err := Read(ctx, path, sys.MaxFileSize)
	switch {
	case err != nil:
	case f.Format == "yaml":
		err = checkYAML(path, data)
	case f.Format == "json-lines":
		err = checkJSONLines(path, data)
	case f.Format == "tokens":
		err = checkTokens(path, data)
	case f.Format != "":
		err = f.pem(ctx, f.Format, path, data)
	}
	if err == nil && f.Matches != "" && !f.pattern.MatchString(strings.ReplaceAll(sys.DecodeText(data), "\r\n", "\n")) {
		return fmt.Errorf("%s (%s) does not match %s", path, Size(uint64(len(data))), option.Quote(f.Matches))
	}
	return err
}

func checkYAML(path string, data []byte) error {
	for documents := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF), err != nil && json.Valid(data): // JSON has escapes that YAML lacks
			return nil
		case err != nil:
			return fmt.Errorf("%s is not valid YAML%s", path, LineOf(err, ": see near line %d"))
		case len(document.Content) > 0 && document.Content[0].Kind != yaml.MappingNode && document.Content[0].Tag != "!!null":
			return fmt.Errorf("%s is not a YAML mapping of keys to values", path)
		}
	}
}

// LineOf formats only the line of a YAML error, whose text may quote a secret. It returns "" if there is none.
func LineOf(err error, format string) string {
	var line int
	_, rest, _ := strings.Cut(err.Error(), "line ")
	if _, err := fmt.Sscanf(rest, "%d:", &line); err != nil {
		return ""
	}
	return fmt.Sprintf(format, line)
}

// TooWide reports whether a mapping in n has more than maxKeys keys, which the YAML library would compare pair by pair.
func TooWide(n *yaml.Node, maxKeys int) bool {
	return n.Kind == yaml.MappingNode && len(n.Content) > 2*maxKeys ||
		slices.ContainsFunc(n.Content, func(child *yaml.Node) bool { return TooWide(child, maxKeys) })
}

func checkJSONLines(path string, data []byte) error {
	for i, line := range bytes.Split(data, []byte("\n")) {
		if line = bytes.TrimSpace(line); len(line) > 0 && line[0] != '#' && (line[0] != '{' || !json.Valid(line)) {
			return fmt.Errorf("line %d of %s is not a JSON object", i+1, path)
		}
	}
	return nil
}

func checkTokens(path string, data []byte) error {
	records := csv.NewReader(bytes.NewReader(data))
	records.FieldsPerRecord = -1
	for {
		fields, err := records.Read()
		if broken, ok := errors.AsType[*csv.ParseError](err); ok {
			return fmt.Errorf("line %d of %s is not valid CSV: %w", broken.StartLine, path, broken.Err)
		} else if err != nil {
			return nil // the end
		}
		if line, _ := records.FieldPos(0); len(fields) < 3 {
			return fmt.Errorf("line %d of %s is not a token, a user and a uid, with commas between", line, path)
		}
	}
}
