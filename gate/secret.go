package gate

import (
	"bytes"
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
func Public(text string) string {
	var public strings.Builder
	for {
		before, rest, found := strings.Cut(text, secretBegins)
		if public.WriteString(before); !found {
			return public.String()
		}
		public.WriteString(secretHidden)
		_, text, _ = strings.Cut(rest, secretEnds)
	}
}

// PublicJSON is Public for every string of a JSON document, so that no field can be forgotten.
func PublicJSON(document []byte) []byte {
	if !bytes.Contains(document, []byte(secretBegins)) {
		return document
	}
	secret := regexp.MustCompile(secretBegins + `([^"\\` + secretEnds + `]|\\.)*` + secretEnds + `?`)
	return secret.ReplaceAllLiteral(document, []byte(secretHidden))
}
