package gate

import (
	"regexp"
	"strings"
)

// These marks travel with the text, through every message that quotes it.
const (
	secretBegins = "‹"
	secretEnds   = "›"
	secretHidden = secretBegins + "hidden; only root may read it" + secretEnds
)

// Secret marks a part of a cause that only root could have read, such as a command's output.
func Secret(text string) string {
	return secretBegins + strings.NewReplacer(secretBegins, "", secretEnds, "").Replace(text) + secretEnds
}

// Public returns text as any user may see it. A secret that was cut short runs to the end.
func Public(text string) string { return hide(text, `[^`+secretEnds+`]`) }

// PublicJSON is Public for every string of a JSON document, so that no field can be forgotten.
func PublicJSON(document []byte) []byte {
	return []byte(hide(string(document), `[^"\\`+secretEnds+`]|\\.`))
}

// hide replaces each secret, which goes on for as long as its characters match the pattern.
func hide(text, character string) string {
	if !strings.Contains(text, secretBegins) {
		return text
	}
	secret := regexp.MustCompile(secretBegins + `(?:` + character + `)*` + secretEnds + `?`)
	return secret.ReplaceAllLiteralString(text, secretHidden)
}
