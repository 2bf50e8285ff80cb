package record

import (
	"io/fs"
	"os"

	"readygate/gate"
	"readygate/gate/sys"
)

// Disk returns the store as the daemon that runs config uses it.
func (s *Store) Disk(config string) Disk {
	return &daemonDisk{Store: s, reader: &Reader{Boot: sys.BootID(), dirs: []string{s.dir, s.spare}}, config: config}
}

type daemonDisk struct {
	*Store
	reader *Reader
	config string
	seen   fs.FileInfo // the state directory at the last Read
}

func (d *daemonDisk) Read() ([]gate.Event, error) {
	if now, _ := os.Stat(d.dir); !os.SameFile(now, d.seen) && d.restore() == nil {
		d.seen, _ = os.Stat(d.dir) // if it is still missing, it is tried again
	}
	events, err := d.reader.Read()
	for _, event := range events {
		event.Wait.NoteConfig(d.config)
	}
	return events, err
}

// restore copies from the spare the incidents that the state directory lacks:
// they were written while it was unwritable, or before its disk was mounted.
func (s *Store) restore() error {
	kept := byKey(incidentsIn(s.dir))
	for _, event := range incidentsIn(s.spare) {
		if _, ok := kept[keyOf(event)]; !ok {
			if err := appendTo(s.dir, event); err != nil {
				return err
			}
		}
	}
	return nil
}

// incidentsIn returns those of this boot in one of a store's directories.
func incidentsIn(dir string) []gate.Event {
	events, _ := (&Reader{Boot: sys.BootID(), dirs: []string{dir}, only: []string{incidents}}).Read() // what cannot be read cannot be kept
	return events
}

// owedIn returns the lines that must outlast a rotation of the incidents, up to half a file.
func owedIn(dir string) (text []byte) {
	events := incidentsIn(dir)
	owed, answers := NewLedger(events).owed(), map[gate.EventID][]gate.Event{}
	for _, event := range events {
		answers[event.Ref] = append(answers[event.Ref], event)
	}
	for _, event := range owed { // without its withdrawal, an unmet timeout would get a stopped unit started
		for _, kept := range append([]gate.Event{event}, answers[event.ID]...) {
			if line, _, err := encode(kept); err == nil && len(text)+len(line) < streamSize/2 {
				text = append(text, line...)
			}
		}
	}
	return text
}
