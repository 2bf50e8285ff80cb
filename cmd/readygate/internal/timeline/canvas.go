package timeline

import (
	"bytes"
	"fmt"
	"html"
	"strings"
	"time"
	"unicode"

	"readygate/gate/option"
)

// The picture paints its own background, so it reads on any page. Where the
// viewer says that it prefers dark, it follows.
const styleSheet = `
text{font:12px "DejaVu Sans",Verdana,sans-serif;fill:#1f2328}
.page{fill:#fff;stroke:#d0d7de}.band{fill:#f6f8fa}.grid{stroke:#d8dee4}
.squeeze{fill:#8c959f;fill-opacity:.14;stroke:#8c959f;stroke-dasharray:2 3}
.title{font-size:16px;font-weight:bold}.small{font-size:11px}.muted{fill:#59636e}.inside{font-size:11px;fill:#1f2328}
.on-chain{fill:#8250df;font-weight:bold}.chain{fill:none;stroke:#8250df;stroke-width:2.5;stroke-linejoin:round;stroke-linecap:round}
.bad{fill:#cf222e;font-weight:bold}.centred,.badge{text-anchor:middle}.badge{font-size:11px;font-weight:bold;fill:#fff}
.closed{fill:#ffc9c4}.open{fill:#aee9bb}.bypassed{fill:#ffb066}
.check{fill:#fbe08a;stroke:#d4a72c;stroke-width:.5}.settle{fill:#b9ece8}.queued{fill:#d3d9e0}.turn{fill:#9ccbff}
.refused{fill:#fff1f0;stroke:#cf222e;stroke-dasharray:4 3}
.passed{fill:#1a7f37}.timeout{fill:#cf222e}.interrupted{fill:#59636e}.expired{fill:#bc4c00}.released{fill:#0969da}.note{fill:#9a6700}
.mark{stroke:#fff}
@media (prefers-color-scheme:dark){
text{fill:#e6edf3}.page{fill:#0d1117;stroke:#3d444d}.band{fill:#161b22}.grid{stroke:#30363d}.muted{fill:#9198a1}
.on-chain{fill:#c297ff}.chain{stroke:#a371f7}.bad{fill:#ff7b72}.passed{fill:#2ea043}.released{fill:#388bfd}.note{fill:#d29922}
}`

// A class is what a bar or a mark shows.
type class struct {
	layer  int    // a higher one is drawn on top, so that the briefest closing shows
	name   string // in the style sheet
	legend string
	shape  string // of a mark. They differ so that colour is not the only sign
}

var (
	gateOpen    = &class{1, "open", "gate open", ""}
	gateClosed  = &class{2, "closed", "gate closed", ""}
	bypassed    = &class{3, "bypassed", "bypassed", ""}
	refused     = &class{4, "refused", "refused", ""} // from a unit's timeout to its next start
	checking    = &class{5, "check", "waiting on a check", ""}
	settling    = &class{6, "settle", "waiting out stable_for", ""}
	queued      = &class{7, "queued", "queued for a turn", ""}
	inTurn      = &class{8, "turn", "has the turn", ""}
	other       = &class{9, "note", "other event", "m-5 0a5 5 0 1 0 10 0a5 5 0 1 0 -10 0z"}
	interrupted = &class{10, "interrupted", "interrupted", "m-5 -5h10v10h-10z"}
	expired     = &class{11, "expired", "turn expired", "m0 -8l8 15h-16z"}
	released    = &class{12, "released", "released late", "m-5 -8l7 8l-7 8l-7 -8z"} // left of the wait that passes at once
	passed      = &class{13, "passed", "passed", "m-2 -8l11 8l-11 8z"}
	timedOut    = &class{14, "timeout", "timed out", "m-4 -9.5h8l5.5 5.5v8l-5.5 5.5h-8l-5.5 -5.5v-8z"}
	decisive    = &class{15, "on-chain", "decided the boot time", "m-8 -2h16v4h-16z"}
	squeezed    = &class{16, "squeeze", "not to scale", ""}
)

const (
	charWidth = 6.8 // of most characters at 11 px, in the widest of the style sheet's fonts
	maxTip    = 300 // characters that show when the pointer rests on a shape
)

// A canvas gathers SVG elements. Users' text reaches it only through escape.
type canvas struct {
	bytes.Buffer
	used map[*class]bool
}

func (c *canvas) printf(format string, args ...any) { fmt.Fprintf(&c.Buffer, format+"\n", args...) }

func (c *canvas) text(x, y float64, style, text string) {
	c.printf(`<text x="%.1f" y="%.1f" class="%s">%s</text>`, x, y, style, escape(text))
}

// shape draws a mark at x, or a bar from there, with y in its middle.
func (c *canvas) shape(class *class, x, y, width, height float64, tip string) {
	if c.used[class] = true; tip != "" {
		tip = "<title>" + escape(clip(tip, maxTip)) + "</title>"
	}
	if class.shape != "" {
		c.printf(`<path d="M%.1f %.1f%s" class="mark %s">%s</path>`, x, y, class.shape, class.name, tip)
	} else {
		c.printf(`<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" class="%s">%s</rect>`, x, y-height/2, width, height, class.name, tip)
	}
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

// clip shortens text to a number of characters.
func clip(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return text
}

// sentence joins a subject to its detail, if it has one.
func sentence(subject, detail string) string { return strings.TrimSuffix(subject+": "+detail, ": ") }

// short writes a duration to the precision that a reader of the picture needs.
func short(d time.Duration) string {
	precision := time.Second
	if d < time.Second {
		precision = time.Millisecond
	} else if d < time.Minute {
		precision = 100 * time.Millisecond
	}
	return option.Duration(d.Round(precision)).String()
}
