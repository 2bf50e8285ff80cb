package gate_test

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"readygate/gate"
)

func TestPublicHidesEverySecret(t *testing.T) {
	const hidden = "‹hidden; only root may read it›"
	for _, c := range []struct{ cause, want string }{
		{"no secret", "no secret"},
		{"a " + gate.Secret("x") + " b " + gate.Secret("y"), "a " + hidden + " b " + hidden},
		{gate.Secret("x › y") + " b", hidden + " b"},
		{gate.Secret("a " + gate.Secret("x") + " y"), hidden},
		{gate.OneLine("a " + gate.Secret(strings.Repeat("x", 5000))), "a " + hidden},
		{gate.Public(gate.Secret("x")), hidden},
	} {
		if got := gate.Public(c.cause); got != c.want {
			t.Errorf("Public(%.40q) = %q, want %q", c.cause, got, c.want)
		}
	}
}

func TestPublicJSONHidesEverySecretAndNothingElse(t *testing.T) {
	for _, cause := range []string{"none", "a " + gate.Secret(`"x" \`) + " b", gate.OneLine(gate.Secret(strings.Repeat(`"\`, 5000)))} {
		document, err := json.Marshal([]string{cause, "next › field"})
		var got []string
		if err = cmp.Or(err, json.Unmarshal(gate.PublicJSON(document), &got)); err != nil || !slices.Equal(got, []string{gate.Public(cause), "next › field"}) {
			t.Errorf("%.40q became %.80q, %v", cause, got, err)
		}
	}
}
