package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"readygate/cmd/readygate/internal/inspect"
	"readygate/gate"
	"readygate/gate/config"
)

// A report is what validate and units find and change. It goes to stderr as it
// comes and, with --json, to stdout at the end.
type report struct {
	*app    `json:"-"`
	jsonOut io.Writer // nil without --json

	Changed  bool      `json:"changed"`
	Changes  []change  `json:"changes"`
	Errors   []finding `json:"errors"`
	Warnings []finding `json:"warnings"`
	Notes    []finding `json:"notes"`
}

type change struct {
	Action string    `json:"action"`
	Path   string    `json:"path"`
	Unit   gate.Unit `json:"unit,omitempty"`
}

type finding struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
	Advice  string `json:"advice,omitempty"`
}

// newReport returns an empty one. With asJSON, what the command prints to stdout is dropped.
func (a *app) newReport(asJSON bool) *report {
	r := &report{app: a, Changes: []change{}, Errors: []finding{}, Warnings: []finding{}, Notes: []finding{}}
	if asJSON {
		r.jsonOut, a.stdout = a.stdout, io.Discard
	}
	return r
}

// add prints findings, the errors last, where the eye falls. It fails if there is one.
func (r *report) add(findings ...inspect.Finding) error {
	for _, severity := range []inspect.Severity{inspect.Note, inspect.Warning, inspect.Error} {
		for _, f := range findings {
			if f.Severity == severity {
				r.print(f)
			}
		}
	}
	if len(r.Errors) > 0 {
		return exitWith(exitUsage)
	}
	return nil
}

func (r *report) print(f inspect.Finding) {
	list := map[inspect.Severity]*[]finding{inspect.Error: &r.Errors, inspect.Warning: &r.Warnings, inspect.Note: &r.Notes}[f.Severity]
	*list = append(*list, finding{f.At.File, f.At.Line, f.Message, f.Advice})
	if f.At.File == "" {
		r.say("%s: %s", f.Severity, f.Message)
	} else {
		r.say("%s: %s: %s", gate.Printable(f.At.String()), f.Severity, f.Message)
	}
	if f.Advice != "" {
		fmt.Fprintf(r.stderr, "  way out: %s\n", f.Advice)
	}
}

func (r *report) warn(format string, args ...any) {
	r.print(inspect.Finding{Severity: inspect.Warning, Message: fmt.Sprintf(format, args...)})
}

func (r *report) change(action, path string, unit gate.Unit) {
	r.Changed, r.Changes = true, append(r.Changes, change{action, path, unit})
}

// finish prints the JSON, with the error that ends the command unless findings explain that.
func (r *report) finish(err error) error {
	if r.jsonOut == nil {
		return err
	}
	cause := err
	if exit, ok := errors.AsType[*exitError](err); ok && exit.cause != nil {
		cause = exit.cause
	}
	if faults, ok := errors.AsType[*config.Errors](cause); ok {
		for _, fault := range faults.List {
			at := fault.Position
			r.Errors = append(r.Errors, finding{File: at.File, Line: at.Line, Message: strings.TrimPrefix(fault.Error(), at.String()+": ")})
		}
	} else if err != nil && len(r.Errors) == 0 {
		r.Errors = append(r.Errors, finding{Message: err.Error()})
	}
	return cmp.Or(err, printJSON(r.jsonOut, r))
}
