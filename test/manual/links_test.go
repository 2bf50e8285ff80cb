// Package manual tests the README and the docs as text.
package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"readygate/test/fixture"
)

var (
	codeBlock   = regexp.MustCompile("(?s)```.*?```")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^\w -]`)
)

func TestLinksResolveAndReachEveryPage(t *testing.T) {
	pages := []string{filepath.Join(fixture.Root(t), "README.md")}
	for i := 0; i < len(pages); i++ {
		page := pages[i]
		for _, target := range find(t, link, page) {
			if strings.Contains(target, "://") {
				continue
			}
			name, anchor, _ := strings.Cut(target, "#")
			path := page
			if name != "" {
				path = filepath.Join(filepath.Dir(page), name)
			}
			if _, err := os.Stat(path); err != nil {
				t.Errorf("%s links to %s: %v", page, target, err)
				continue
			}
			if anchor != "" && !slices.Contains(anchors(t, path), anchor) {
				t.Errorf("%s links to %s, which has no such heading", page, target)
			}
			if filepath.Ext(path) == ".md" && !slices.Contains(pages, path) {
				pages = append(pages, path)
			}
		}
	}
	for _, page := range fixture.Pages(t) {
		if !slices.Contains(pages, page) {
			t.Errorf("no link leads to %s", page)
		}
	}
}

// anchors names a page's headings as GitHub does.
func anchors(t *testing.T, page string) (names []string) {
	t.Helper()
	for _, title := range find(t, heading, page) {
		names = append(names, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(title), ""), " ", "-"))
	}
	return names
}

// find returns the first group of each match outside a page's code blocks.
func find(t *testing.T, pattern *regexp.Regexp, page string) (found []string) {
	t.Helper()
	text, err := os.ReadFile(page)
	fixture.Must(t, err)
	for _, match := range pattern.FindAllStringSubmatch(codeBlock.ReplaceAllString(string(text), ""), -1) {
		found = append(found, match[1])
	}
	return found
}
