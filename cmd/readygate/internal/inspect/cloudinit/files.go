package cloudinit

import (
	"encoding/base64"
	"io/fs"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"readygate/cmd/readygate/internal/inspect/shell"
)

// A File is an entry of write_files.
type File struct {
	Path     string
	Encoding string
	Content  yaml.Node
}

// Text returns what cloud-init writes.
func (f File) Text() ([]byte, error) {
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

// Line returns the line of the user-data that holds a line of the file.
func (f File) Line(n int) int {
	if f.Content.Style&yaml.LiteralStyle == 0 || f.Encoding != "" {
		return f.Content.Line
	}
	return f.Content.Line + n
}

// Reader returns one that follows commands into the files.
func Reader(files []File) shell.Reader {
	return shell.Reader{ReadFile: func(name string) ([]byte, error) {
		if i := slices.IndexFunc(files, func(f File) bool { return path.Clean(f.Path) == name }); i >= 0 {
			return files[i].Text()
		}
		return nil, fs.ErrNotExist
	}}
}
