package cli

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func TestProgress(t *testing.T) {
	const config = `gates: {keys: {checks: [{file: {path: DIR/key, not_empty: true}, interval: 20ms}]}}`
	bothWays(t, map[string]scenario{
		"a log gets the changes": {config, func(h *host) {
			wait := h.start("wait", "keys").awaitSaying(keyMissing)
			time.Sleep(time.Second) // many attempts
			h.touch("key")
			wait.awaitSaying("DIR/key is empty")
			h.write("key", "whole")
			r := wait.end().exits(0).omits("\x1b").omits("\r")
			if strings.Count(r.Stderr, keyMissing) != 1 || strings.Count(r.Stderr, "is empty") != 1 {
				r.fail("want each cause once")
			}
		}},
		"a terminal gets one live line": {config, func(h *host) {
			term := openTerminal(h.t, h.command("wait", "keys"), 200)
			term.await(h.expand(keyMissing))
			h.touch("key")
			term.await("key is empty")
			h.write("key", "whole")
			code, screen := term.end()
			equal(h.t, "the exit code", code, 0)
			contains(h.t, "the last line", screen[len(screen)-1], `readygate: gate "keys" opened after`)
			equal(h.t, "whether progress is left on the screen", strings.Contains(strings.Join(screen, "\n"), "waiting for"), false)
		}},
		"a narrow terminal, and ^C": {config, func(h *host) {
			term := openTerminal(h.t, h.command("wait", "keys"), 50)
			term.await("…")
			for draft := range strings.SplitSeq(term.text(), eraseLine) {
				if strings.HasPrefix(draft, "waiting") && utf8.RuneCountInString(draft) >= 50 {
					h.t.Errorf("%q would wrap", draft)
				}
			}
			term.press("\x03")
			code, screen := term.end()
			equal(h.t, "the exit code", code, 130)
			equal(h.t, "the last line", h.hide(screen[len(screen)-1]), "readygate: cause: "+keyMissing)
		}},
		"a cause stays one line of text": {`gates: {odd: {checks: [command: "printf 'a\\nreadygate: cause: b\\033[2J'; exit 1"]}}`, func(h *host) {
			h.run("wait", "odd", short).exits(124).omits("\x1b").omits("\nreadygate: cause: b")
			h.run("status").exits(1).omits("\x1b")
			h.run("history").exits(0).omits("\x1b")
		}},
	})
}
