// Package probes holds the kinds of check. Each observes one precondition and,
// when that does not hold, says what it found and what it wanted.
package probes

import "readygate/gate/option"

// Kinds returns every kind of check.
func Kinds() []option.Kind {
	return []option.Kind{
		{Name: "file", Doc: "A path, or every match of a glob, is as asked.", New: func() option.Spec { return &File{AtLeast: 1} }},
		{Name: "cert", Doc: "A certificate is whole, in date and fit for its use.", New: func() option.Spec { return &Cert{} }},
	}
}
