package cloudinit

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"net/textproto"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"readygate/gate"
	"readygate/gate/sys"
)

const (
	maxParts = 1000
	blank    = " \t\r\n"
)

// The kinds of part, by their MIME types.
const (
	cloudConfig = "text/cloud-config"
	archive     = "text/cloud-config-archive"
	userScript  = "text/x-shellscript"
	bootHook    = "text/cloud-boothook"
	template    = "text/jinja2"
	plain       = "text/plain"
)

// A part is one script, #cloud-config or the like.
type part struct {
	kind, name, text string
	mergeHow         string // its header Merge-Type
	line             int    // of its first line, or 0
}

func (p part) lineOf(n int) int {
	if p.line == 0 {
		return 0
	}
	return p.line + n - 1
}

// kindOf returns the kind that a text's first line announces, or "".
func kindOf(text string) string {
	text = strings.TrimLeft(text, blank)
	start := strings.ToLower(text[:min(len(text), 32)])
	for _, kind := range [][2]string{
		{"#cloud-config-archive", archive}, {"#cloud-config-jsonp", cloudConfig + "-jsonp"}, {"#cloud-config", cloudConfig},
		{"#!", userScript}, {"#cloud-boothook", bootHook}, {"## template: jinja", template},
		{"#include", "text/x-include-url"}, {"#part-handler", "text/part-handler"},
	} {
		if strings.HasPrefix(start, kind[0]) {
			return kind[1]
		}
	}
	return ""
}

func isGzip(data []byte) bool { return bytes.HasPrefix(data, []byte{0x1f, 0x8b}) }

// mimeStart returns where the header of a MIME archive begins, after a mailbox's "From " line.
func mimeStart(text string) (offset int, ok bool) {
	if strings.HasPrefix(text, "From ") {
		offset = strings.IndexByte(text, '\n') + 1
	}
	offset = len(text) - len(strings.TrimLeft(text[offset:], blank))
	header, _, _ := strings.Cut(strings.ToLower(text[offset:min(len(text), offset+4096)]), "\n\n")
	header = "\n" + header
	return offset, kindOf(text) == "" && (strings.Contains(header, "\nmime-version:") || strings.Contains(header, "\ncontent-type:"))
}

// Recognizes reports whether a file that begins with head is user-data.
func Recognizes(head []byte) bool {
	text := sys.DecodeText(head)
	_, isMIME := mimeStart(text)
	// A comment such as "#include the other masters" is no "#include".
	first, _, _ := strings.Cut(strings.TrimLeft(text, blank), "\n")
	comment := kindOf(text) == "text/x-include-url" && strings.Contains(strings.TrimSpace(first), " ") && !strings.Contains(first, "://")
	// After a comment or a "---" it is still meant as user-data, and its reader says why it will not work.
	misplaced := slices.ContainsFunc(strings.Split(text, "\n"), func(line string) bool { return strings.TrimRight(line, blank) == "#cloud-config" })
	return isMIME || isGzip(head) || kindOf(text) != "" && !comment || misplaced
}

func gunzip(data []byte) ([]byte, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(unzipped, MaxSize+1))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot gunzip: %w", err)
	}
	return data, nil
}

var errTooLarge = fmt.Errorf("it is larger than %d MiB", MaxSize>>20)

// readWhole reads on where cloud-init would ignore the file, so that one run shows all that is to be mended.
func (r *reader) readWhole(data []byte) (err error) {
	if isGzip(data) {
		if data, err = gunzip(data); err != nil {
			return err
		}
	}
	if len(data) > MaxSize {
		return errTooLarge
	}
	ignored := func(why, remedy string) {
		r.Notes = append(r.Notes, Note{Line: 1, Text: "cloud-init ignores this user-data: " + why, Remedy: remedy})
	}
	if r.text = sys.DecodeText(data); r.text != string(data) && kindOf(string(data)) == "" {
		ignored("it is UTF-16, or begins with a byte order mark", "save it as UTF-8 without the mark")
	}
	if start, ok := mimeStart(r.text); ok {
		if !strings.Contains(strings.ToLower(r.text[:min(len(r.text), 4096)]), "mime-version:") || strings.TrimLeft(r.text, blank) != r.text {
			ignored("it does not begin with a header that has MIME-Version", "make `MIME-Version: 1.0` its first line")
		}
		message, err := mail.ReadMessage(strings.NewReader(r.text[start:]))
		if err != nil {
			return fmt.Errorf("cannot parse the MIME header: %w", err)
		}
		return r.readMIME(textproto.MIMEHeader(message.Header), message.Body, 0)
	}
	whole := part{kind: kindOf(r.text), text: r.text, line: 1}
	if whole.kind == "" && strings.Trim(r.text, blank) != "" {
		whole.kind = cloudConfig
		ignored("its first line is neither #cloud-config nor #!", "make #cloud-config its first line")
	}
	return r.add(whole)
}

func (r *reader) readMIME(header textproto.MIMEHeader, body io.Reader, depth int) error {
	const maxDepth = 10
	kind, params, _ := mime.ParseMediaType(header.Get("Content-Type")) // as in cloud-init, what cannot be read is plain
	if !strings.HasPrefix(kind, "multipart/") {
		return r.readLeaf(cmp.Or(kind, plain), params["name"], header, body)
	}
	if depth == maxDepth {
		return fmt.Errorf("archives are nested more than %d deep", maxDepth)
	}
	for parts, n := multipart.NewReader(body, params["boundary"]), 1; ; n++ {
		next, err := parts.NextPart()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a truncated archive
			return nil
		}
		if err == nil {
			err = r.readMIME(next.Header, next, depth+1)
		}
		if err != nil {
			return fmt.Errorf("MIME part %d: %w", n, err)
		}
	}
}

func (r *reader) readLeaf(kind, name string, header textproto.MIMEHeader, body io.Reader) error {
	encoded := strings.EqualFold(header.Get("Content-Transfer-Encoding"), "base64")
	if encoded {
		body = base64.NewDecoder(base64.StdEncoding, body)
	}
	data, err := io.ReadAll(body)
	if err == nil && strings.HasPrefix(kind, "application/") && isGzip(data) && (strings.Contains(kind, "zip") || strings.Contains(kind, "compress")) {
		data, err = gunzip(data)
		kind = plain
	}
	if err != nil {
		return err
	}
	_, disposition, _ := mime.ParseMediaType(header.Get("Content-Disposition"))
	p := part{kind: kind, name: cmp.Or(disposition["filename"], name), text: string(data), mergeHow: cmp.Or(header.Get("Merge-Type"), header.Get("X-Merge-Type"))}
	if kind == plain || kind == userScript || kind == "text/x-not-multipart" {
		p.kind = cmp.Or(kindOf(p.text), kind)
	}
	if !encoded {
		if i := strings.Index(r.text[r.unread:], p.text); i >= 0 {
			p.line, r.unread = 1+strings.Count(r.text[:r.unread+i], "\n"), r.unread+i+len(p.text)
		}
	}
	return r.add(p)
}

// add hands a part on, as cloud-init does, to what reads its kind.
func (r *reader) add(p part) error {
	p.text = strings.ReplaceAll(p.text, "\r\n", "\n")
	if p.kind == archive {
		return r.readArchive(p)
	}
	if r.room -= len(p.text); r.room < 0 {
		return errTooLarge
	}
	if r.parts++; r.parts > maxParts {
		return fmt.Errorf("it has more than %d parts", maxParts)
	}
	p.name = cmp.Or(p.name, fmt.Sprintf("part-%03d", r.parts))
	templated := p.kind == template
	if templated {
		p.text = blankTemplate(p.text)
		p.kind = cmp.Or(kindOf(p.text), plain)
	}
	switch {
	case strings.Trim(p.text, blank) == "":
	case p.kind == cloudConfig:
		err := r.mergeConfig(p)
		if err != nil && templated {
			return fmt.Errorf("this Jinja template cannot be read without its data, so check the output of `cloud-init devel render`: %w", err)
		}
		return err
	case p.kind == bootHook:
		r.hooks = append(r.hooks, p)
	case strings.HasPrefix(p.kind, userScript):
		r.scripts[scriptKey(p.kind, p.name)] = p
	default:
		r.note(p.line, fmt.Sprintf("%s is of type %s, and is not read", gate.OneLine(p.name), p.kind))
	}
	return nil
}

// readArchive reads a #cloud-config-archive: a list of parts, each a text or a mapping.
func (r *reader) readArchive(p part) error {
	root, err := r.parseYAML(p)
	if err != nil || root == nil {
		return err
	}
	if root.Kind != yaml.SequenceNode {
		return errors.New("a #cloud-config-archive must be a list of parts")
	}
	for _, item := range root.Content {
		entry := struct {
			Type, Filename string
			MergeHow       string `yaml:"Merge-Type"`
			Content        yaml.Node
		}{}
		if item = resolve(item); item.Kind == yaml.ScalarNode {
			entry.Content = *item
		} else if item.Decode(&entry) != nil {
			return fmt.Errorf("line %d: a part of a #cloud-config-archive must be a text, or a mapping with type and content", item.Line)
		}
		content := resolve(&entry.Content)
		inner := part{kind: cmp.Or(entry.Type, kindOf(content.Value), cloudConfig), name: entry.Filename, text: content.Value, mergeHow: entry.MergeHow}
		if content.Style&yaml.LiteralStyle != 0 && content.Line != 0 {
			inner.line = content.Line + 1
		}
		if inner.kind == archive {
			inner.kind = plain // cloud-init unpacks only one
		}
		if err := r.add(inner); err != nil {
			return err
		}
	}
	return nil
}
