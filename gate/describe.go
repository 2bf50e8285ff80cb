package gate

import (
	"cmp"
	"fmt"
)

// String puts the event into one line, which ends in its cause if it has one.
func (e Event) String() string {
	line := e.headline()
	if e.Message != "" {
		line += ": " + e.Message
	}
	return line
}

func (e Event) headline() string {
	gates := DescribeGates(e.Gates)
	switch e.Type {
	case GateOpened, GateClosed:
		return fmt.Sprintf("%s %s", gates, e.Type)
	case WaitPassed:
		if len(e.Wait.Bypassed) > 0 {
			return fmt.Sprintf("%s passed after %s, with %s bypassed", e.waiter(), FormatDuration(e.Wait.Took), DescribeGates(e.Wait.Bypassed))
		}
		return fmt.Sprintf("%s passed after %s", e.waiter(), FormatDuration(e.Wait.Took))
	case WouldHold:
		return fmt.Sprintf("%s would have held %s", gates, e.Unit)
	case WaitTimedOut:
		if e.Wait.NeverRan {
			return fmt.Sprintf("the start of %s failed before its wait for %s", e.Unit, gates)
		}
		return fmt.Sprintf("%s timed out after %s", e.waiter(), FormatDuration(e.Wait.Took))
	case WaitInterrupted:
		return fmt.Sprintf("%s was interrupted after %s", e.waiter(), FormatDuration(e.Wait.Took))
	case TimeoutMet:
		return fmt.Sprintf("the timeout of %s is met", gates)
	case TurnTaken:
		return fmt.Sprintf("%s took the turn of %s", e.starter(), gates)
	case TurnEnded:
		return fmt.Sprintf("the turn of %s at %s ended", e.starter(), gates)
	case TurnExpired:
		return fmt.Sprintf("the turn of %s at %s was cut short", e.starter(), gates)
	case UnitReleased:
		return fmt.Sprintf("%s was started late", e.Unit)
	case UnitWithdrawn:
		return fmt.Sprintf("%s needs no late start", e.Unit)
	case StartedUnheld:
		return fmt.Sprintf("%s started unheld", e.Unit)
	case FileRepaired:
		return "repaired"
	case BypassSet:
		return cmp.Or(string(e.Unit), gates) + " bypassed"
	case BypassEnded:
		return fmt.Sprintf("the bypass of %s ended", cmp.Or(string(e.Unit), gates))
	case FallbackTaken:
		return fmt.Sprintf("fallback (%s)", e.Fallback)
	case GuardRefused:
		return fmt.Sprintf("the guard of %s refused", e.Unit)
	case GuardStarted:
		return fmt.Sprintf("the guard of %s runs its command", e.Unit)
	case GuardEnded:
		return fmt.Sprintf("the guard of %s ended", e.Unit)
	case GuardExpired:
		return fmt.Sprintf("the guard of %s expired", e.Unit)
	case DaemonStarted:
		return "daemon started"
	case ConfigReloaded:
		return "config reloaded"
	case ConfigRefused:
		return "config refused; keeping the last good one"
	}
	return string(e.Type)
}

func (e Event) waiter() string {
	if e.Unit == "" {
		return "a wait for " + DescribeGates(e.Gates)
	}
	return fmt.Sprintf("the wait of %s for %s", e.Unit, DescribeGates(e.Gates))
}

func (e Event) starter() string {
	if e.Unit == "" {
		return "a command"
	}
	return string(e.Unit)
}
