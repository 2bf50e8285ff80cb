package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"readygate/gate/record"
)

func dismissCommand(a *app, flags *pflag.FlagSet) command {
	reason := flags.String("reason", "", "the `TEXT` for the record")
	return command{
		args: "GATE|UNIT|pod/NAME --reason TEXT", takesGates: true,
		summary: "Mark unmet timeouts as seen, on the record",
		details: `Takes the timeouts of a gate, a one-off or a unit out of "status --unmet" and
ends their alert, whoever's they are. It opens no gate, and a refused unit is
still started once its gates open. Only root may.`,
		examples: `readygate dismiss adhoc --reason "a typo in a one-off wait"`,
		run:      func([]string) error { return a.dismiss(*reason) },
	}
}

func (a *app) dismiss(reason string) error {
	switch {
	case len(a.gates) != 1:
		return usagef("name one gate or unit; see: readygate status --unmet")
	case strings.TrimSpace(reason) == "":
		return usagef("a dismissal goes on the record: give a --reason")
	case os.Geteuid() != 0:
		return errors.New("only root may dismiss a timeout")
	}
	unmet, err := a.unmet()
	if err != nil {
		return err
	}
	if len(unmet) == 0 {
		fmt.Fprintf(a.stdout, "%s has no unmet timeout\n", a.gates[0])
	}
	for _, timeout := range unmet {
		a.reporter(a.sayLine).Record("dismissal", record.Dismissal(timeout, reason))
		fmt.Fprintf(a.stdout, "dismissed: %s\n", timeout)
	}
	return nil
}
