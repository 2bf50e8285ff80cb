package shell

import (
	"slices"

	"mvdan.cc/sh/v3/syntax"
)

// A Fate is what becomes of a command's failure, in the words of a message.
type Fate string

// The fates; those after Handled are lost.
const (
	Fails       Fate = "" // the whole script fails with it
	Handled     Fate = "the script tests it"
	Ignored     Fate = "what follows its `||` succeeds"
	Unheeded    Fate = "the branch that its `if` then takes does not end the script with a failure (after `if !`, $? is 0)"
	Overwritten Fate = "the script goes on, and ends with the status of a later command"
	Piped       Fate = "its pipeline has the status of the last command"
	Substituted Fate = "the command around its `$(…)` drops the status, which only a bare assignment keeps"
	Background  Fate = "it runs in the background"
)

// Lost reports whether nothing learns of the failure.
func (f Fate) Lost() bool { return f != Fails && f != Handled }

// An outcome is the place of a statement in its script.
type outcome struct {
	status Fate // of the statement's non-zero status
	exit   Fate // of the shell process's non-zero exit
	tested bool // set -e does not apply here
}

// testedAs returns the place of a condition, whose failure has that fate.
func (o outcome) testedAs(status Fate) outcome { return outcome{status, o.exit, true} }

// fate returns what becomes of a simple command's failure.
func (s *scope) fate(o outcome) Fate {
	if s.errexit && !o.tested {
		return o.exit
	}
	return o.status
}

// isIdle reports whether a program neither fails nor acts on a failure.
func isIdle(program string) bool {
	return slices.Contains([]string{"true", ":", "echo", "printf", "logger", "sleep"}, program)
}

// rescue returns the fate of a failure after which stmts run, with status in $?.
// It walks them on trial, and looks for the first command that does something.
func (w *walker) rescue(stmts []*syntax.Stmt, s *scope, o outcome, status string) Fate {
	if w.onTrial { // trials within trials would double the work at each level
		return Handled
	}
	trial, inner := walker{Reader: w.Reader, depth: w.depth, steps: w.steps, onTrial: true}, s.fork()
	inner.vars["?"] = status
	trial.list(stmts, inner, o)
	w.steps = trial.steps
	for name, value := range inner.vars {
		if name != "?" && value != s.vars[name] && value != "0" {
			return Handled // as by failed=1
		}
	}
	for _, c := range trial.commands {
		program := c.Program()
		ends := program == "exit" || program == "return"
		switch {
		case ends && slices.Concat(c.Argv, []string{c.Env["?"]})[1] == "0":
			return Ignored
		case ends, program == "false":
			return c.Fate
		case !isIdle(program):
			return Handled
		}
	}
	return Ignored
}

// readsStatus reports whether stmt uses $? before a command of its own has changed it.
func readsStatus(stmt *syntax.Stmt) bool {
	changed := false
	for node := range syntax.Preorder(stmt) {
		switch node := node.(type) {
		case *syntax.FuncDecl:
			return false
		case *syntax.ParamExp:
			if node.Param != nil && node.Param.Value == "?" {
				return true
			}
		case *syntax.CallExpr:
			if changed || len(node.Args) > 0 && isIdle(node.Args[0].Lit()) {
				return false
			}
			if changed = true; len(node.Args) == 1 && slices.Contains([]string{"exit", "return"}, node.Args[0].Lit()) {
				return true
			}
		}
	}
	return false
}
