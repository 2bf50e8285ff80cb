package chaos

import (
	"fmt"
	"strings"
)

// parseTranscript reads a unit's output, in which the witness's marks,
//
//	@ MARK NANOSECONDS INVOCATION RESULT EXIT
//
// surround what readygate wait printed.
func parseTranscript(node, unit, text string) ([]start, error) {
	var starts []start
	for line := range strings.Lines(text) {
		var mark, invocation, result string
		var at instant
		var exit int
		if strings.HasPrefix(line, "@ ") {
			if _, err := fmt.Sscanf(line, "@ %s %d %s %s %d", &mark, &at, &invocation, &result, &exit); err != nil {
				return nil, fmt.Errorf("%s on %s wrote %q: %w", unit, node, line, err)
			}
			if len(starts) == 0 || starts[len(starts)-1].invocation != invocation {
				starts = append(starts, start{node: node, unit: unit, invocation: invocation, began: at})
			}
		} else if len(starts) == 0 {
			return nil, fmt.Errorf("%s on %s wrote %q before it began", unit, node, line)
		}
		switch s := &starts[len(starts)-1]; mark {
		case "":
			s.stderr += line
		case "ran":
			s.ran = at
		case "ready":
			s.ready = at
		case "ended":
			s.ended, s.result, s.exit = at, result, exit
		}
	}
	return starts, nil
}
