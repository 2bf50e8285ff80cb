package systemd

import (
	"fmt"

	"github.com/coreos/go-systemd/v22/journal"

	"readygate/gate"
)

// An Entry is one line of the log.
type Entry struct {
	Priority journal.Priority
	Message  string
	Fields   map[string]string
}

// Warning returns an entry for trouble that is no event.
func Warning(message string) Entry {
	return Entry{Priority: journal.PriWarning, Message: gate.OneLine(message)}
}

// Info returns an entry for news that is no event.
func Info(message string) Entry {
	return Entry{Priority: journal.PriInfo, Message: gate.OneLine(message)}
}

// EntryOf returns the entry of an event.
func EntryOf(event gate.Event) Entry {
	fields := map[string]string{
		"READYGATE_EVENT":    string(event.Type),
		"READYGATE_GATE":     gate.Join(event.Gates, " "),
		"READYGATE_UNIT":     string(event.Unit),
		"READYGATE_CAUSE":    event.Message,
		"READYGATE_FALLBACK": string(event.Fallback),
		"READYGATE_UID":      fmt.Sprint(event.UID),
	}
	return Entry{Priority: priorityOf(event), Message: event.String(), Fields: fields}
}

func priorityOf(event gate.Event) journal.Priority {
	switch event.Type {
	case gate.WaitTimedOut, gate.TurnExpired, gate.GuardExpired, gate.StartedUnheld, gate.ConfigRefused:
		return journal.PriErr
	case gate.GateClosed, gate.WaitInterrupted, gate.GuardRefused, gate.WouldHold, gate.BypassSet, gate.FallbackTaken:
		return journal.PriWarning
	default:
		return journal.PriInfo
	}
}

// Journal sends the entry to the journal. It blocks if journald is stuck.
func (e Entry) Journal() error {
	fields := map[string]string{"SYSLOG_IDENTIFIER": "readygate"}
	for name, value := range e.Fields {
		if value != "" {
			fields[name] = value
		}
	}
	return journal.Send(e.Message, e.Priority, fields)
}

// StderrIsJournal reports whether what is written to stderr lands in the journal.
func StderrIsJournal() bool {
	connected, _ := journal.StderrIsJournalStream() // if unsure, it is not
	return connected
}
