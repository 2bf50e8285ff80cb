package shell

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Unknown stands in a word for what only running the script would tell. No
// real argument holds a NUL.
const Unknown = "\x00"

// maxWord keeps variables that are built from each other from filling memory.
const maxWord = 16 << 10

// blanks are what IFS is until a script sets it.
const blanks = " \t\n"

// Known reports whether a word is free of command substitutions and of
// variables whose values are not known.
func Known(word string) bool { return !strings.Contains(word, Unknown) }

// Quote returns argv as a line of shell.
func Quote(argv []string) string {
	quoted := make([]string, len(argv))
	for i, arg := range argv {
		quoted[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}

func (s *scope) assign(assigns []*syntax.Assign, into map[string]string) {
	for _, a := range assigns {
		switch {
		case a.Name == nil || a.Naked:
		case a.Array != nil || a.Index != nil || a.Append && len(into[a.Name.Value]) > maxWord:
			into[a.Name.Value] = Unknown
		case a.Append:
			into[a.Name.Value] += s.text(a.Value)
		default:
			into[a.Name.Value] = s.text(a.Value)
		}
	}
}

// alter applies the builtins that change variables or arguments with no assignment.
func (s *scope) alter(builtin string, args []string) {
	switch builtin {
	case "shift":
		if n, err := strconv.Atoi(cmp.Or(strings.Join(args, ""), "1")); err == nil && n >= 0 && n <= len(s.args) && s.knowsArgs(n) {
			s.args = s.args[n:]
		} else {
			s.args = []string{Unknown}
		}
	case "read":
		for _, name := range args {
			s.vars[name] = Unknown
		}
	case "unset":
		maps.DeleteFunc(s.vars, func(name, _ string) bool { return slices.Contains(args, name) && args[0] != "-f" })
	}
}

// knowsArgs reports whether the first n arguments are known. One that is not may be any number of words.
func (s *scope) knowsArgs(n int) bool {
	return !slices.ContainsFunc(s.args[:min(n, len(s.args))], func(arg string) bool { return !Known(arg) })
}

// words expands words into arguments, splitting unquoted variables.
func (s *scope) words(words []*syntax.Word) []string {
	var argv []string
	for _, word := range words {
		if len(argv) > maxWord {
			return append(argv, Unknown)
		}
		switch _, bare := word.Parts[0].(*syntax.ParamExp); {
		case isAllArgs(word.Parts):
			argv = append(argv, s.args...)
		case bare && len(word.Parts) == 1 && (strings.Trim(s.ifs(), blanks) == "" || !s.maySplit(word.Parts[0])):
			argv = append(argv, strings.FieldsFunc(s.text(word), func(r rune) bool { return strings.ContainsRune(s.ifs(), r) })...)
		case slices.ContainsFunc(word.Parts, s.maySplit):
			argv = append(argv, Unknown)
		default:
			argv = append(argv, s.text(word))
		}
	}
	return argv
}

// ifs returns the characters at which the shell splits an unquoted variable.
func (s *scope) ifs() string {
	if ifs, set := s.vars["IFS"]; set {
		return ifs
	}
	return blanks
}

// maySplit reports whether a part is an unquoted variable in which the shell may end the word.
func (s *scope) maySplit(part syntax.WordPart) bool {
	variable, ok := part.(*syntax.ParamExp)
	return ok && (!Known(s.ifs()) || strings.ContainsAny(s.param(variable), s.ifs()))
}

func isAllArgs(parts []syntax.WordPart) bool {
	if len(parts) != 1 {
		return false
	}
	switch part := parts[0].(type) {
	case *syntax.DblQuoted:
		return isAllArgs(part.Parts)
	case *syntax.ParamExp:
		return part.Param != nil && part.Slice == nil && (part.Param.Value == "@" || part.Param.Value == "*")
	}
	return false
}

func (s *scope) text(word *syntax.Word) string {
	return s.parts(cmp.Or(word, &syntax.Word{}).Parts, false)
}

func (s *scope) parts(parts []syntax.WordPart, quoted bool) string {
	var b strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			b.WriteString(unescape(part.Value, quoted))
		case *syntax.SglQuoted:
			b.WriteString(singleQuoted(part))
		case *syntax.DblQuoted:
			b.WriteString(s.parts(part.Parts, true))
		case *syntax.ParamExp:
			b.WriteString(s.param(part))
		default:
			b.WriteString(Unknown)
		}
		if b.Len() > maxWord {
			return Unknown
		}
	}
	return b.String()
}

func (s *scope) param(p *syntax.ParamExp) string {
	if p.Param == nil || p.Length || p.Excl || p.Index != nil || p.Slice != nil || p.Repl != nil {
		return Unknown
	}
	value, set := s.vars[p.Param.Value]
	if n, _ := strconv.Atoi(p.Param.Value); n >= 1 && !s.knowsArgs(n-1) {
		return Unknown
	} else if n >= 1 && n <= len(s.args) {
		value, set = s.args[n-1], true
	}
	if p.Exp != nil {
		switch p.Exp.Op {
		case syntax.DefaultUnset, syntax.AssignUnset:
		case syntax.DefaultUnsetOrNull, syntax.AssignUnsetOrNull:
			set = value != ""
		default:
			return Unknown
		}
		if !set {
			return s.text(p.Exp.Word)
		}
	}
	if !set {
		return Unknown
	}
	return value
}

// singleQuoted knows those escapes of $'…' that Go has too.
func singleQuoted(part *syntax.SglQuoted) string {
	if !part.Dollar {
		return part.Value
	}
	if text, err := strconv.Unquote(`"` + part.Value + `"`); err == nil {
		return text
	}
	return Unknown
}

func unescape(text string, quoted bool) string {
	var b strings.Builder
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' && i+1 < len(text) && (!quoted || strings.IndexByte("$`\"\\", text[i+1]) >= 0) {
			i++
		}
		b.WriteByte(text[i])
	}
	return b.String()
}
