// Package shell finds the programs that a command line or a script runs, and
// what becomes of their failures. It runs nothing.
package shell

import (
	"cmp"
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
	Dir  string // Reader.Dir, and what cd has made of it
	Line int    // in the outermost script, from 1
	Fate Fate
	User string // "user[:group]", if a wrapper such as runuser switches to one
	// Unsure means that a branch, a loop or a file that cannot be read comes before it, so it may not run as it reads.
	Unsure bool

	Rest   []string // of readygate: its "--" and what follows, which Argv leaves out
	Writes []string // the files that its output is redirected to
}

// Program returns the name of the program, without its directory.
func (c Command) Program() string { return path.Base(c.Argv[0]) }

// A Reader follows command lines into the scripts that they run.
type Reader struct {
	// ReadFile returns a script or a sourced file. If nil, none is followed.
	ReadFile func(path string) ([]byte, error)
	Dir      string // where the first command starts
}

// Script returns the commands of a script, in the order of its text.
func (r Reader) Script(text string, env map[string]string) ([]Command, error) {
	w := &walker{Reader: r}
	s, _, _ := newScope(env, shebang(text))
	err := w.script(text, s, outcome{}, 0)
	if w.steps > maxSteps {
		return nil, errors.New("the script is too involved to follow")
	}
	return w.commands, err
}

// Argv returns the commands that a command line runs.
func (r Reader) Argv(argv []string, env map[string]string) []Command {
	w := &walker{Reader: r}
	w.run(Command{Argv: argv, Env: maps.Clone(env), Dir: r.Dir})
	return w.commands
}

type walker struct {
	Reader
	commands     []Command
	depth, steps int
	unsure       bool
	onTrial      bool // see rescue
}

// A scope is the state of one shell process.
type scope struct {
	vars              map[string]string
	funcs             map[string]*syntax.Stmt
	args              []string
	dir, user         string
	errexit, pipefail bool
}

// newScope starts a shell with a command line, and returns what set does of that.
func newScope(env map[string]string, argv []string) (s *scope, options string, rest []string) {
	s = &scope{vars: maps.Collect(maps.All(env)), funcs: map[string]*syntax.Stmt{}}
	s.vars["IFS"] = blanks // a shell inherits none
	options, rest = s.set(argv[slices.IndexFunc(argv, isShell)+1:])
	return s, options, rest
}

func (s *scope) fork() *scope {
	child := *s
	child.vars = maps.Clone(s.vars)
	return &child
}

// set applies the options of the set builtin, or of a shell's command line. It returns their letters, and what follows them.
func (s *scope) set(args []string) (options string, rest []string) {
	for ; len(args) > 0 && strings.IndexAny(args[0], "-+") == 0; args = args[1:] {
		on, letters := args[0][0] == '-', args[0][1:]
		if letters == "-" {
			return options, args[1:]
		} else if strings.HasPrefix(letters, "-") {
			continue
		}
		named := args[1:min(1+strings.Count(letters, "o"), len(args))] // each o takes a word, wherever it stands
		options, args = options+letters, args[len(named):]
		if strings.Contains(letters, "e") || slices.Contains(named, "errexit") {
			s.errexit = on
		}
		if slices.Contains(named, "pipefail") {
			s.pipefail = on
		}
	}
	return options, args
}

// script walks a script. If another runs it, line is where.
func (w *walker) script(text string, s *scope, o outcome, line int) error {
	if len(text) > MaxScript {
		return fmt.Errorf("the script has %d bytes, want at most %d", len(text), MaxScript)
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(strings.NewReplacer("\r\n", "\n", Unknown, "$(:)").Replace(text)), "")
	if err != nil {
		return err
	}
	first := len(w.commands)
	err = w.descend(file.Stmts, s, o)
	for i := first; i < len(w.commands); i++ {
		w.commands[i].Line = cmp.Or(line, w.commands[i].Line)
	}
	return err
}

// descend walks the body of a script or a function.
func (w *walker) descend(stmts []*syntax.Stmt, s *scope, o outcome) error {
	if w.depth > maxDepth {
		return errors.New("scripts are nested too deeply")
	}
	w.depth++
	w.list(stmts, s, o)
	w.depth--
	return nil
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
	if stmt.Background {
		o = outcome{status: Background, exit: Background}
	} else if stmt.Negated {
		o = o.testedAs(Handled)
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
		w.subshell(s, s.fate(o), o.tested, cmd.Stmts...)
	case *syntax.IfClause:
		for w.unsure = true; cmd != nil; cmd = cmd.Else {
			w.condition(cmd, s, o)
			w.list(cmd.Then, s, o)
		}
	case *syntax.WhileClause:
		w.unsure = true
		w.list(cmd.Cond, s, o.testedAs(Handled))
		w.list(cmd.Do, s, o)
	case *syntax.ForClause:
		w.unsure, o.status = true, Overwritten // by the next round
		w.list(cmd.Do, s, o)
	case *syntax.CaseClause:
		w.unsure = true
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

// subshell walks stmts in a process of their own, whose failure has that fate.
func (w *walker) subshell(s *scope, fate Fate, tested bool, stmts ...*syntax.Stmt) {
	w.list(stmts, s.fork(), outcome{fate, fate, tested})
}

// substitutions walks the $(…) and <(…) in the words of stmt. Only a bare
// assignment takes on the status of one, and only of its last.
func (w *walker) substitutions(stmt *syntax.Stmt, s *scope, o outcome) {
	var found [][]*syntax.Stmt
	syntax.Walk(stmt, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.CmdSubst:
			found = append(found, node.Stmts)
		case *syntax.ProcSubst:
			found = append(found, node.Stmts)
		}
		inner, isStmt := node.(*syntax.Stmt)
		return !isStmt || inner == stmt // the others get their turn
	})
	for i, stmts := range found {
		fate := Substituted
		if call, ok := stmt.Cmd.(*syntax.CallExpr); ok && len(call.Args) == 0 && i+1 == len(found) {
			fate = s.fate(o)
		}
		w.subshell(s, fate, o.tested, stmts...)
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
	if len(clause.Cond) == 0 {
		return
	}
	last, fate := *clause.Cond[len(clause.Cond)-1], Handled
	hasElse := clause.Else != nil && len(clause.Else.Cond) == 0
	if last.Negated && w.rescue(clause.Then, s, o, "0").Lost() || !last.Negated && hasElse && w.rescue(clause.Else.Then, s, o, Unknown).Lost() {
		fate = Unheeded
	}
	last.Negated = false
	w.list(clause.Cond[:len(clause.Cond)-1], s, o.testedAs(Overwritten))
	w.stmt(&last, s, o.testedAs(fate))
}

func (w *walker) binary(cmd *syntax.BinaryCmd, s *scope, o outcome) {
	switch cmd.Op {
	case syntax.AndStmt:
		w.stmt(cmd.X, s, o.testedAs(o.status))
	case syntax.OrStmt:
		w.stmt(cmd.X, s, o.testedAs(w.rescue([]*syntax.Stmt{cmd.Y}, s, o, Unknown)))
	default:
		fate := Piped
		if s.pipefail {
			fate = s.fate(o)
		}
		w.subshell(s, fate, false, cmd.X)
		w.subshell(s, s.fate(o), false, cmd.Y)
		return
	}
	// Of "[ -f x ] && A=b", the script goes on whether or not the second half ran.
	last, isCall := cmd.Y.Cmd.(*syntax.CallExpr)
	if ends := isCall && len(last.Args) > 0 && last.Args[0].Lit() == "exit"; !ends && (cmd.Op == syntax.OrStmt || o.status != o.exit) {
		w.unsure = true
	}
	w.stmt(cmd.Y, s, o)
}

func (w *walker) call(call *syntax.CallExpr, s *scope, o outcome) {
	argv, line := s.words(call.Args), int(call.Pos().Line())
	if len(argv) == 0 {
		s.assign(call.Assigns, s.vars)
		return
	}
	body := outcome{s.fate(o), o.exit, o.tested}
	switch name := argv[0]; {
	case name == "set":
		if _, args := s.set(argv[1:]); len(args) > 0 || slices.Contains(argv, "--") {
			s.args = args
		}
	case name == "cd" && len(argv) == 2:
		s.dir = Join(s.dir, argv[1])
	case (name == "." || name == "source") && len(argv) > 1:
		if text, ok := w.read(Join(s.dir, argv[1])); !ok || w.script(text, s, o, line) != nil {
			w.unsure = true
		}
	case name == "eval":
		w.unsure = true
		_ = w.script(strings.Join(argv[1:], " "), s, body, line) // what cannot be read stays unsure
	case s.funcs[name] != nil:
		outer, ifs := s.args, s.ifs()
		w.unsure, s.args = true, argv[1:]
		_ = w.descend([]*syntax.Stmt{s.funcs[name]}, s, body) // likewise
		if s.args = outer; s.ifs() != ifs {                   // the function may have made it local
			s.vars["IFS"] = Unknown
		}
	default:
		c := Command{Argv: argv, Env: maps.Clone(s.vars), Dir: s.dir, User: s.user, Line: line, Fate: body.status}
		if s.assign(call.Assigns, c.Env); name == "exec" {
			c.Argv, c.Fate = argv[1:], o.exit
		} else if name == "exit" {
			c.Fate = o.exit
		}
		s.alter(name, argv[1:])
		if w.run(c); w.onTrial {
			s.vars["?"] = "0"
		}
	}
}

// Join returns name as seen from dir.
func Join(dir, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(dir, name)
}
