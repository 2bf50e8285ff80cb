package derive_test

import (
	"fmt"

	"readygate/test/tree"
)

func app(lines ...string) tree.Files {
	return tree.Files{"app.service": tree.Service(append([]string{"ExecStart=/bin/app"}, lines...)...)}
}

func holding(unit, check string) string {
	return fmt.Sprintf("g: {checks: [%s], holds: [%s]}", check, unit)
}
