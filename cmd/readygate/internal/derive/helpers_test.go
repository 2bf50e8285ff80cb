package derive_test

import "fmt"

func app(lines ...string) tree {
	return tree{"app.service": service(append([]string{"ExecStart=/bin/app"}, lines...)...)}
}

func holding(unit, check string) string {
	return fmt.Sprintf("g: {checks: [%s], holds: [%s]}", check, unit)
}
