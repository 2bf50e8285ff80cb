package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"readygate/cmd/readygate/internal/validate"
	"readygate/gate"
	"readygate/gate/config"
	"readygate/units/install"
)

// A report is what validate and units find and change. It goes to stderr as it
// comes and, with --json, to stdout at the end.
type report struct {
	*app `json:"-"`

	Changed  bool             `json:"changed"`
	Changes  []install.Change `json:"changes"`
	Errors   []finding        `json:"errors"`
	Warnings []finding        `json:"warnings"`
	Notes    []finding        `json:"notes"`
}

type finding struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
	Advice  string `json:"advice,omitempty"`
}

func (a *app) newReport() *report {
	return &report{app: a, Changes: []install.Change{}, Errors: []finding{}, Warnings: []finding{}, Notes: []finding{}}
}

// tell prints a line on stdout, unless that is kept for the JSON.
func (r *report) tell(format string, args ...any) {
	if !r.asJSON {
		fmt.Fprintf(r.stdout, format+"\n", args...)
	}
}

// add prints findings, the errors last, where the eye falls. It fails if there is one.
func (r *report) add(findings ...validate.Finding) error {
	for _, severity := range []validate.Severity{validate.Note, validate.Warning, validate.Error} {
		for _, f := range findings {
			if f.Severity == severity {
				r.note(f)
			}
		}
	}
	return exitIf(len(r.Errors) > 0, exitUsage)
}

func (r *report) note(f validate.Finding) {
	list := map[validate.Severity]*[]finding{validate.Error: &r.Errors, validate.Warning: &r.Warnings, validate.Note: &r.Notes}[f.Severity]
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
	r.note(validate.Finding{Severity: validate.Warning, Message: fmt.Sprintf(format, args...)})
}

func (r *report) change(c install.Change) {
	r.Changed, r.Changes = true, append(r.Changes, c)
}

// finish prints the JSON, with the error that ends the command unless findings explain that.
func (r *report) finish(err error) error {
	if !r.asJSON {
		return err
	}
	if faults, ok := errors.AsType[*config.Errors](err); ok {
		for _, fault := range faults.List {
			at := fault.Position
			r.Errors = append(r.Errors, finding{File: at.File, Line: at.Line, Message: strings.TrimPrefix(fault.Error(), at.String()+": ")})
		}
	} else if err != nil && len(r.Errors) == 0 {
		r.Errors = append(r.Errors, finding{Message: err.Error()})
	}
	return cmp.Or(err, r.print(r, ""))
}
