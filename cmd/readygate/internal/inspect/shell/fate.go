package shell

import (
	"path"
	"slices"

	"mvdan.cc/sh/v3/syntax"
)

// A Fate is what becomes of a command's failure.
type Fate int

// The fates; those after Handled are lost.
const (
	Fails       Fate = iota // the whole script fails with it
	Handled                 // the script tests it
	Ignored                 // "|| true" and the like
	Unheeded                // an if tests it, and its branch for a failure succeeds
	Overwritten             // a later command's status takes its place
	Piped                   // the end of its pipeline decides
	Substituted             // it runs in a $(…) whose status is dropped
	Background              // nothing waits for it
)

// Lost reports whether nothing learns of the failure.
func (f Fate) Lost() bool { return f > Handled }

// fate returns what becomes of a simple command's failure.
func (s *scope) fate(o outcome) Fate {
	if s.errexit && !o.tested {
		return o.exit
	}
	return o.status
}

// fallback returns the fate of a failure after which stmt runs. While fresh,
// $? is still that failure's, and after that it is 0. It changes s.
func (s *scope) fallback(stmt *syntax.Stmt, o outcome, fresh bool, depth int) Fate {
	switch cmd := stmt.Cmd.(type) {
	case *syntax.Block:
		for i, inner := range cmd.Stmts {
			if fate := s.fallback(inner, o, fresh && i == 0, depth); fate != Ignored {
				return fate
			}
		}
	case *syntax.Subshell:
		// An exit in here ends only the subshell.
		o.exit = s.fate(o)
		return s.fallback(&syntax.Stmt{Cmd: &syntax.Block{Stmts: cmd.Stmts}}, o, fresh, depth)
	case *syntax.CallExpr:
		if s.vars["?"] = "0"; fresh {
			s.vars["?"] = Unknown
		}
		argv := s.words(cmd.Args)
		if len(argv) == 0 {
			if !fresh && len(cmd.Assigns) == 1 && readsStatus(stmt) && s.text(cmd.Assigns[0].Value) == "0" {
				s.assign(cmd.Assigns, s.vars)
				return Ignored // rc=$?, too late
			}
			return Handled // failed=1
		}
		if body, ok := s.funcs[argv[0]]; ok && depth < 2 {
			inner := *s
			inner.args = argv[1:]
			return inner.fallback(body, o, fresh, depth+1)
		}
		failing := len(argv) == 1 && fresh || len(argv) > 1 && argv[1] != "0"
		switch name := path.Base(argv[0]); {
		case name == "exit" && failing:
			return o.exit
		case name == "false", name == "return" && failing:
			return s.fate(o)
		case name == "exit", name == "return", slices.Contains([]string{"true", ":", "echo", "printf", "logger", "sleep"}, name):
			return Ignored
		}
		return Handled
	default:
		return Handled
	}
	return Ignored
}

// readsStatus reports whether stmt uses $? before a command of its own has changed it.
func readsStatus(stmt *syntax.Stmt) bool {
	first := func(stmts []*syntax.Stmt) bool { return len(stmts) > 0 && readsStatus(stmts[0]) }
	switch cmd := stmt.Cmd.(type) {
	case *syntax.FuncDecl:
		return false
	case *syntax.BinaryCmd:
		return readsStatus(cmd.X)
	case *syntax.IfClause:
		return first(cmd.Cond)
	case *syntax.WhileClause:
		return first(cmd.Cond)
	case *syntax.Block:
		return first(cmd.Stmts)
	case *syntax.Subshell:
		return first(cmd.Stmts)
	case *syntax.ForClause:
		return first(cmd.Do)
	}
	if call, ok := stmt.Cmd.(*syntax.CallExpr); ok && len(call.Args) > 0 {
		switch call.Args[0].Lit() {
		case "echo", "printf", "logger":
			return false
		case "exit", "return":
			if len(call.Args) == 1 {
				return true
			}
		}
	}
	found := false
	syntax.Walk(stmt, func(node syntax.Node) bool {
		if p, ok := node.(*syntax.ParamExp); ok && p.Param != nil && p.Param.Value == "?" {
			found = true
		}
		return !found
	})
	return found
}
