package unitfile

import (
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"readygate/gate/sys"
)

// clockTick is well above the step of the clock that stamps files.
const clockTick = 100 * time.Millisecond

// A listing is the entries of a directory. It never changes.
type listing struct {
	types map[string]fs.FileMode // by name
	links []string
	stamp stamp
}

// A stamp changes with each entry that a directory gains or loses. No program can set it.
type stamp struct {
	device, inode uint64
	changed       syscall.Timespec
}

// listings has the last *listing of each directory, since one start opens several trees.
var listings sync.Map

// list returns the present entries of a directory, whose path has no symlinks. A missing one has none.
func list(root, resolved string) (*listing, error) {
	path, now := filepath.Join(root, resolved), time.Now()
	info, err := os.Stat(path)
	if sys.Absent(err) {
		return &listing{}, nil
	} else if err != nil {
		return nil, err
	}
	stat := info.Sys().(*syscall.Stat_t)
	l := &listing{types: map[string]fs.FileMode{}, stamp: stamp{stat.Dev, stat.Ino, stat.Ctim}}
	if last, ok := listings.Load(path); ok && last.(*listing).stamp == l.stamp {
		return last.(*listing), nil
	}
	entries, err := sys.ReadDir(root, resolved)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if l.types[entry.Name()] = entry.Type(); entry.Type() == fs.ModeSymlink {
			l.links = append(l.links, entry.Name())
		}
	}
	// Two edits within one tick leave the same stamp. On some file systems a tick is a whole second.
	if stat.Ctim.Nsec != 0 && now.Sub(time.Unix(stat.Ctim.Unix())) > clockTick {
		listings.Store(path, l)
	}
	return l, nil
}
