package timeline

import (
	"bytes"
	"fmt"
	"html"
	"strings"
	"unicode"
)

// The picture paints its own background, so it reads on any page. Where the
// viewer says that it prefers dark, it follows.
const styleSheet = `
text{font:12px "DejaVu Sans",Verdana,sans-serif;fill:#1f2328}
.page{fill:#fff;stroke:#d0d7de}.band{fill:#f6f8fa}.grid{stroke:#d8dee4}
.squeeze{fill:#8c959f;fill-opacity:.14;stroke:#8c959f;stroke-dasharray:2 3}
.title{font-size:16px;font-weight:bold}.small{font-size:11px}.muted{fill:#59636e}.inside{font-size:11px;fill:#1f2328}
.on-chain{fill:#8250df;font-weight:bold}.chain{fill:none;stroke:#8250df;stroke-width:2.5;stroke-linejoin:round;stroke-linecap:round}
.bad{fill:#cf222e;font-weight:bold}.badge{font-size:11px;font-weight:bold;fill:#fff}
.closed{fill:#ffc9c4}.open{fill:#aee9bb}.bypassed{fill:#ffb066}
.check{fill:#fbe08a;stroke:#d4a72c;stroke-width:.5}.settle{fill:#b9ece8}.queued{fill:#d3d9e0}.turn{fill:#9ccbff}
.refused{fill:#fff1f0;stroke:#cf222e;stroke-dasharray:4 3}
.passed{fill:#1a7f37}.timeout{fill:#cf222e}.interrupted{fill:#59636e}.expired{fill:#bc4c00}.released{fill:#0969da}.note{fill:#9a6700}
.mark{stroke:#fff}
@media (prefers-color-scheme:dark){
text{fill:#e6edf3}.page{fill:#0d1117;stroke:#3d444d}.band{fill:#161b22}.grid{stroke:#30363d}.muted{fill:#9198a1}
.on-chain{fill:#c297ff}.chain{stroke:#a371f7}.bad{fill:#ff7b72}.passed{fill:#2ea043}.released{fill:#388bfd}.note{fill:#d29922}
}`

// maxTip bounds the text that shows when the pointer rests on a shape.
const maxTip = 300

// A canvas gathers SVG elements. Users' text reaches it only through escape.
type canvas struct{ bytes.Buffer }

func (c *canvas) printf(format string, args ...any) { fmt.Fprintf(&c.Buffer, format, args...) }

func (c *canvas) text(x, y float64, classes, text string) {
	c.printf(`<text x="%.1f" y="%.1f" class="%s">%s</text>`+"\n", x, y, classes, escape(text))
}

func (c *canvas) centred(x, y float64, classes, text string) {
	c.printf(`<text x="%.1f" y="%.1f" class="%s" text-anchor="middle">%s</text>`+"\n", x, y, classes, escape(text))
}

func (c *canvas) rect(x, y, width, height float64, class class, tip string) {
	c.printf(`<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" class="%s">%s</rect>`+"\n", x, y, width, height, class, title(tip))
}

// symbol draws a mark's shape, which differs by class so that colour is not the only sign.
func (c *canvas) symbol(x, y float64, class class, tip string) {
	var shape string
	switch class {
	case classPassed:
		shape = "m-2 -8l11 8l-11 8z"
	case classTimeout:
		shape = "m-4 -9.5h8l5.5 5.5v8l-5.5 5.5h-8l-5.5 -5.5v-8z"
	case classReleased:
		shape = "m0 -8l7 8l-7 8l-7 -8z"
	case classExpired:
		shape = "m0 -8l8 15h-16z"
	case classInterrupted:
		shape = "m-5 -5h10v10h-10z"
	default:
		shape = "m-5 0a5 5 0 1 0 10 0a5 5 0 1 0 -10 0z"
	}
	c.printf(`<path d="M%.1f %.1f%s" class="mark %s">%s</path>`+"\n", x, y, shape, class, title(tip))
}

func title(tip string) string {
	if tip == "" {
		return ""
	}
	return "<title>" + escape(clip(tip, maxTip*averageWidth)) + "</title>"
}

// escape makes text safe as XML character data, which allows no control characters.
func escape(text string) string {
	return html.EscapeString(strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text))
}

// averageWidth is that of a character at 11 px in the widest of the style sheet's fonts.
const averageWidth = 6.6

// Text sizes, as multiples of the width at 11 px.
const (
	normalSize = 12.0 / 11
	boldSize   = normalSize * 1.14
)

func runeWidth(r rune) float64 {
	switch {
	case r >= 0x2e80, strings.ContainsRune("mwMW@%…", r):
		return 11
	case strings.ContainsRune(" \u00a0.,:;'!|/ijlft()-r\"", r):
		return 4
	case r > unicode.MaxASCII, unicode.IsUpper(r), strings.ContainsRune("<>&=+#~", r):
		return 8.6
	}
	return 6.8
}

func textWidth(text string) float64 {
	width := 0.0
	for _, r := range text {
		width += runeWidth(r)
	}
	return width
}

// clip shortens text to fit a width at 11 px.
func clip(text string, room float64) string {
	width, fits := 0.0, 0
	for i, r := range text {
		if width+runeWidth('…') <= room {
			fits = i
		}
		if width += runeWidth(r); width > room {
			return strings.TrimRight(text[:fits], " ") + "…"
		}
	}
	return text
}

// wrap breaks text at spaces into at most maxLines lines that fit a width at 11 px.
func wrap(text string, room float64, maxLines int) []string {
	var lines []string
	for len(lines) < maxLines-1 {
		head := clip(text, room)
		cut := strings.LastIndexByte(head, ' ')
		if head == text || cut <= 0 {
			break
		}
		lines, text = append(lines, text[:cut]), text[cut+1:]
	}
	return append(lines, clip(text, room))
}
