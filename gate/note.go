package gate

// A Note is something about the node's control plane that no gate stands for.
type Note struct {
	Kind NoteKind `json:"kind"`
	Unit Unit     `json:"unit,omitempty"`
	Text string   `json:"text"`
}

// A NoteKind says what a Note asks of its reader.
type NoteKind string

// The kinds of Note.
const (
	CannotTell NoteKind = "cannot_tell" // so it holds nothing
	NotHeld    NoteKind = "not_held"    // a hold would deadlock, or cannot be enforced
	Stale      NoteKind = "stale"       // the program is judged as it was last declared
	Danger     NoteKind = "danger"      // the next start fails, or destroys something
	Warning    NoteKind = "warning"
)
