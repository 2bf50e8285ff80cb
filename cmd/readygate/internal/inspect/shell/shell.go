// Package shell finds the programs that a command line or a script runs, and
// what becomes of their failures. It runs nothing.
package shell

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// MaxScript is the size of the largest script that is parsed.
const MaxScript = 256 << 10

// maxDepth ends the descent into scripts and functions that call each other,
// and maxSteps the work that they can multiply.
const (
	maxDepth = 8
	maxSteps = 100_000
)

// A Command is one program that would run, without wrappers such as env or timeout.
type Command struct {
	Argv []string
	Env  map[string]string
	Dir  string // set by cd; relative to the script's own directory
	Line int    // in the outermost script, from 1; 0 without a script
	Fate Fate

	Rest   []string // of readygate: its "--" and what follows, which Argv leaves out
	Writes []string // the files that its output is redirected to
}

// Program returns the name of the program, without its directory.
func (c Command) Program() string { return path.Base(c.Argv[0]) }

// A Reader follows command lines into the scripts that they run.
type Reader struct {
	// ReadFile returns a script or a sourced file. If nil, none is followed.
	ReadFile func(path string) ([]byte, error)
}

// Script returns the commands of a script, in the order of its text.
func (r Reader) Script(text string, env map[string]string) ([]Command, error) {
	w := &walker{Reader: r}
	err := w.script(text, newScope(env, shebangOptions(text)), outcome{}, 0)
	if w.steps > maxSteps {
		return nil, errors.New("the script is too involved to follow")
	}
	return w.commands, err
}

// Argv returns the commands that a command line runs.
func (r Reader) Argv(argv []string, env map[string]string) []Command {
	w := &walker{Reader: r}
	w.run(Command{Argv: argv, Env: maps.Clone(env)})
	return w.commands
}

type walker struct {
	Reader
	commands     []Command
	depth, steps int
}

// A scope is the state of one shell process.
type scope struct {
	vars              map[string]string
	funcs             map[string]*syntax.Stmt
	args              []string
	dir               string
	errexit, pipefail bool
}

func newScope(env map[string]string, options []string) *scope {
	s := &scope{vars: map[string]string{}, funcs: map[string]*syntax.Stmt{}}
	maps.Copy(s.vars, env)
	s.set(options)
	return s
}

func (s *scope) fork() *scope {
	child := *s
	child.vars = maps.Clone(s.vars)
	return &child
}

// set applies the options of the set builtin, or of a shell's command line.
func (s *scope) set(options []string) {
	for i, option := range options {
		if option == "--" {
			return
		}
		if len(option) < 2 || option[1] == '-' || option[0] != '-' && option[0] != '+' {
			continue
		}
		on := option[0] == '-'
		if strings.Contains(option, "e") {
			s.errexit = on
		}
		if strings.HasSuffix(option, "o") && i+1 < len(options) {
			switch options[i+1] {
			case "errexit":
				s.errexit = on
			case "pipefail":
				s.pipefail = on
			}
		}
	}
}

// An outcome is the place of a statement in its script.
type outcome struct {
	status Fate // of the statement's non-zero status
	exit   Fate // of the shell process's non-zero exit
	tested bool // set -e does not apply here
}

func (w *walker) script(text string, s *scope, o outcome, line int) error {
	if len(text) > MaxScript {
		return fmt.Errorf("the script has %d bytes, want at most %d", len(text), MaxScript)
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(strings.ReplaceAll(text, "\r\n", "\n")), "")
	if err != nil {
		return err
	}
	first := len(w.commands)
	w.list(file.Stmts, s, o)
	if w.depth > 0 {
		for i := first; i < len(w.commands); i++ {
			w.commands[i].Line = line
		}
	}
	return nil
}

// nested walks a script that another runs, and reports whether it could.
func (w *walker) nested(text string, s *scope, o outcome, line int) bool {
	if w.depth >= maxDepth {
		return false
	}
	w.depth++
	defer func() { w.depth-- }()
	return w.script(text, s, o, line) == nil
}

func (w *walker) list(stmts []*syntax.Stmt, s *scope, o outcome) {
	for i, stmt := range stmts {
		here := o
		if i+1 < len(stmts) {
			here.status = Overwritten
			if readsStatus(stmts[i+1]) {
				here.status = Handled
			}
		}
		w.stmt(stmt, s, here)
	}
}

func (w *walker) stmt(stmt *syntax.Stmt, s *scope, o outcome) {
	// A command keeps a copy of the variables, so many of them cost more.
	if w.steps += 1 + len(s.vars)/16; w.steps > maxSteps {
		return
	}
	condition := outcome{status: Handled, exit: o.exit, tested: true}
	switch {
	case stmt.Background:
		o = outcome{status: Background, exit: Background}
	case stmt.Negated:
		o = condition
	}
	w.substitutions(stmt, s, o)
	defer w.redirect(stmt, s, len(w.commands))
	switch cmd := stmt.Cmd.(type) {
	case *syntax.CallExpr:
		w.call(cmd, s, o)
	case *syntax.BinaryCmd:
		w.binary(cmd, s, o)
	case *syntax.Block:
		w.list(cmd.Stmts, s, o)
	case *syntax.Subshell:
		fate := s.fate(o)
		w.list(cmd.Stmts, s.fork(), outcome{status: fate, exit: fate, tested: o.tested})
	case *syntax.IfClause:
		for clause := cmd; clause != nil; clause = clause.Else {
			w.condition(clause, s, o)
			w.list(clause.Then, s, o)
		}
	case *syntax.WhileClause:
		w.list(cmd.Cond, s, condition)
		w.list(cmd.Do, s, o)
	case *syntax.ForClause:
		o.status = Overwritten // by the next round
		w.list(cmd.Do, s, o)
	case *syntax.CaseClause:
		for _, item := range cmd.Items {
			w.list(item.Stmts, s, o)
		}
	case *syntax.TimeClause:
		if cmd.Stmt != nil {
			w.stmt(cmd.Stmt, s, o)
		}
	case *syntax.FuncDecl:
		if cmd.Name != nil {
			s.funcs[cmd.Name.Value] = cmd.Body
		}
	case *syntax.DeclClause:
		s.assign(cmd.Args, s.vars)
	}
}

// substitutions walks the $(…) and <(…) in the words of stmt. Only a bare
// assignment takes on the status of one, and only of its last.
func (w *walker) substitutions(stmt *syntax.Stmt, s *scope, o outcome) {
	var found []syntax.Node
	collect := func(node syntax.Node) bool {
		switch node.(type) {
		case *syntax.CmdSubst, *syntax.ProcSubst:
			found = append(found, node)
			return false
		case *syntax.Stmt:
			return node == syntax.Node(stmt) // the others get their turn
		}
		return true
	}
	syntax.Walk(stmt, collect)
	call, _ := stmt.Cmd.(*syntax.CallExpr)
	for i, node := range found {
		switch node := node.(type) {
		case *syntax.CmdSubst:
			fate := Substituted
			if call != nil && len(call.Args) == 0 && i+1 == len(found) {
				fate = s.fate(o)
			}
			w.list(node.Stmts, s.fork(), outcome{status: fate, exit: fate, tested: o.tested})
		case *syntax.ProcSubst:
			w.list(node.Stmts, s.fork(), outcome{status: Substituted, exit: Substituted})
		}
	}
}

// redirect gives the files that stmt writes to the last of its commands, which begin at first.
func (w *walker) redirect(stmt *syntax.Stmt, s *scope, first int) {
	for _, r := range stmt.Redirs {
		if !slices.Contains([]string{">", ">>", ">|", "&>", "&>>"}, r.Op.String()) {
			continue
		}
		if len(w.commands) == first {
			w.commands = append(w.commands, Command{Argv: []string{":"}, Line: int(stmt.Pos().Line())})
		}
		last := &w.commands[len(w.commands)-1]
		last.Writes = append(last.Writes, Join(s.dir, s.text(r.Word)))
	}
}

// condition walks what an if tests. The branch that a failure takes decides its fate.
func (w *walker) condition(clause *syntax.IfClause, s *scope, o outcome) {
	tested := outcome{status: Handled, exit: o.exit, tested: true}
	if len(clause.Cond) == 0 {
		return
	}
	w.list(clause.Cond[:len(clause.Cond)-1], s, outcome{status: Overwritten, exit: o.exit, tested: true})
	last := *clause.Cond[len(clause.Cond)-1]
	var branch []*syntax.Stmt
	if last.Negated {
		branch = clause.Then
	} else if clause.Else != nil && len(clause.Else.Cond) == 0 {
		branch = clause.Else.Then
	}
	if len(branch) > 0 && s.fork().fallback(&syntax.Stmt{Cmd: &syntax.Block{Stmts: branch}}, o, !last.Negated, 0).Lost() {
		tested.status = Unheeded
	}
	last.Negated = false
	w.stmt(&last, s, tested)
}

func (w *walker) binary(cmd *syntax.BinaryCmd, s *scope, o outcome) {
	left := outcome{status: o.status, exit: o.exit, tested: true}
	switch cmd.Op {
	case syntax.AndStmt:
	case syntax.OrStmt:
		left.status = s.fork().fallback(cmd.Y, o, true, 0)
	default:
		fate := Piped
		if s.pipefail {
			fate = s.fate(o)
		}
		w.stmt(cmd.X, s.fork(), outcome{status: fate, exit: fate})
		w.stmt(cmd.Y, s.fork(), outcome{status: s.fate(o), exit: s.fate(o)})
		return
	}
	w.stmt(cmd.X, s, left)
	w.stmt(cmd.Y, s, o)
}

func (w *walker) call(call *syntax.CallExpr, s *scope, o outcome) {
	if len(call.Args) == 0 {
		s.assign(call.Assigns, s.vars)
		return
	}
	argv, line := s.words(call.Args), int(call.Pos().Line())
	if len(argv) == 0 {
		return
	}
	fate := s.fate(o)
	switch name := argv[0]; {
	case name == "set":
		s.set(argv[1:])
		return
	case name == "cd" && len(argv) == 2:
		s.dir = Join(s.dir, argv[1])
		return
	case (name == "." || name == "source") && len(argv) > 1:
		if text, ok := w.read(Join(s.dir, argv[1])); ok {
			w.nested(text, s, o, line)
		}
		return
	case name == "eval":
		w.nested(strings.ReplaceAll(strings.Join(argv[1:], " "), Unknown, "$(:)"), s, outcome{status: fate, exit: o.exit, tested: o.tested}, line)
		return
	case name == "exec":
		argv, fate = argv[1:], o.exit
	case s.funcs[name] != nil:
		if w.depth < maxDepth {
			outer := s.args
			s.args = argv[1:]
			w.depth++
			w.stmt(s.funcs[name], s, outcome{status: fate, exit: o.exit, tested: o.tested})
			w.depth--
			s.args = outer
		}
		return
	}
	env := maps.Clone(s.vars)
	s.assign(call.Assigns, env)
	w.run(Command{Argv: argv, Env: env, Dir: s.dir, Line: line, Fate: fate})
}

// Join returns name as seen from dir.
func Join(dir, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(dir, name)
}
