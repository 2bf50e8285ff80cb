package cloudinit

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"go.yaml.in/yaml/v3"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/gate/sys"
)

// A file is an entry of write_files.
type file struct {
	Path     string
	Encoding string
	Append   bool
	Content  yaml.Node
}

func (r *reader) readFiles() error {
	r.byPath = map[string][]file{}
	for _, entry := range r.lists[writeFiles] {
		var f file
		if entry.Decode(&f) != nil {
			if entry.Value == Placeholder {
				continue
			}
			return fmt.Errorf("line %d: an entry of write_files must be a mapping with a path and a content", entry.Line)
		}
		f.Path, f.Encoding, f.Content = path.Join("/", f.Path), strings.ToLower(strings.TrimSpace(f.Encoding)), *resolve(&f.Content)
		if r.byPath[f.Path] == nil {
			r.Paths = append(r.Paths, f.Path)
		}
		if !f.Append {
			r.byPath[f.Path] = nil
		}
		r.byPath[f.Path] = append(r.byPath[f.Path], f)
	}
	return nil
}

// text returns what cloud-init writes.
func (f file) text() ([]byte, error) {
	var text string
	if f.Content.IsZero() {
		return nil, nil
	}
	err := f.Content.Decode(&text)
	data := []byte(text)
	if err == nil && strings.Contains(f.Encoding, "64") {
		data, err = base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), ""))
	}
	if err == nil && strings.HasPrefix(f.Encoding, "gz") {
		return gunzip(data)
	}
	return data, err
}

// ReadFile returns what write_files leaves at a path.
func (u *UserData) ReadFile(name string) (text []byte, err error) {
	if u.byPath[name] == nil {
		return nil, fs.ErrNotExist
	}
	for _, f := range u.byPath[name] {
		more, err := f.text()
		if err != nil {
			return nil, fmt.Errorf("its content cannot be decoded as %s", option.Quote(cmp.Or(f.Encoding, "text")))
		}
		if text = append(text, more...); len(text) > sys.MaxFileSize {
			return nil, sys.ErrTooLarge
		}
	}
	return text, nil
}

// Position returns where the user-data has a line of a written file.
func (u *UserData) Position(name string, line int) gate.Position {
	entries := u.byPath[name]
	f := entries[0]
	if len(entries) > 1 || f.Content.Style&yaml.LiteralStyle == 0 || f.Content.Line == 0 || strings.Contains(f.Encoding, "64") {
		line = 0
	}
	return gate.Position{File: u.Path, Line: f.Content.Line + line}
}
