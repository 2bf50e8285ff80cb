package guard

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"readygate/cmd/readygate/internal/node"
	"readygate/gate"
	"readygate/gate/socket"
	"readygate/gate/sys"
	"readygate/probes/files"
)

// crashesToUndo is how often a pod fails on a new manifest before the old one is put back without waiting for the timeout.
const crashesToUndo = 3

// A Manifest is a file that is to replace a static pod's manifest.
type Manifest struct {
	pod      gate.Unit
	file     string
	text     []byte
	services []*node.Service

	// Install fills in these.
	place   string
	oldText []byte // nil if the pod had no manifest
	oneWay  string // why the old one may not return once the new one has run
}

// ReadManifest returns an error unless file is a manifest of that pod.
func ReadManifest(pod gate.Unit, file string) (*Manifest, error) {
	declared, err := node.ReadLikely("")
	if err != nil {
		return nil, err
	}
	m := &Manifest{pod: pod}
	if m.file, err = filepath.Abs(file); err != nil {
		return nil, err
	}
	if m.text, err = sys.ReadFile("", m.file); err != nil {
		return nil, socket.Errorf(socket.BadRequest, "%v", err)
	}
	read, err := declared.ReadManifest(m.file, m.text)
	switch {
	case err != nil:
		return nil, socket.Errorf(socket.BadRequest, "%s is no pod's manifest: %v", file, err)
	case gate.PodUnit(read.Name) != pod:
		return nil, socket.Errorf(socket.BadRequest, "%s is the manifest of %s, want one of %s", file, gate.PodUnit(read.Name), pod)
	case files.Within(m.file, declared.PodPath):
		return nil, socket.Errorf(socket.BadRequest, "%s is in %s, where kubelet already runs it; keep it elsewhere", file, declared.PodPath)
	}
	m.services = read.Services
	return m, nil
}

// Install puts the manifest in place in one step. It keeps the old one in dir, for when this process does not live to put it back.
func (m *Manifest) Install(dir string, say func(string)) error {
	if now, err := sys.ReadFile("", m.file); err != nil || !bytes.Equal(now, m.text) {
		return fmt.Errorf("%s has changed while it was being judged", m.file)
	}
	declared, err := node.ReadLikely("")
	if err != nil {
		return err
	}
	name, _ := m.pod.Pod()
	m.place = filepath.Join(declared.PodPath, name+".yaml")
	for _, pod := range declared.Pods {
		if pod.Name == name {
			m.place, m.oneWay = pod.Source.File, findOneWay(pod.Services, m.services)
		}
	}
	if m.oldText, err = sys.ReadFile("", m.place); err == nil {
		backup := filepath.Join(dir, "manifests", name+".yaml")
		if err := sys.WriteFile(backup, m.oldText, 0o600); err != nil {
			return err
		}
		say(fmt.Sprintf("replacing %s; the old one is kept as %s", m.place, backup))
	} else if !sys.Absent(err) {
		return err
	}
	return sys.WriteFile(m.place, m.text, 0o600)
}

// findOneWay says why etcd could not go back: it would find data that is out of date, or of a newer version.
func findOneWay(before, after []*node.Service) string {
	switch {
	case len(before) == 0 || before[0].Role != node.Etcd:
		return ""
	case len(after) == 0 || after[0].DataDir() != before[0].DataDir() || after[0].Path("wal-dir") != before[0].Path("wal-dir"):
		return "another data directory"
	case after[0].Image != before[0].Image:
		return "another image"
	}
	return ""
}

// Undo is Request.Undo for Install.
func (m *Manifest) Undo(hasRun bool) error {
	switch {
	case m.oldText == nil:
		return errors.New("there was none")
	case hasRun && m.oneWay != "":
		return fmt.Errorf("etcd has run with %s", m.oneWay)
	}
	return sys.WriteFile(m.place, m.oldText, 0o600)
}

// undo takes the command back, and reports whether the target then works.
func (r *run) undo(ctx context.Context, watch *returnWatch) bool {
	state, err := r.Node.State(ctx, r.Target)
	watch.noteTarget(Program{Unit: r.Target, Run: r.reservation.Run}, state) // it may have started since the last look
	if err := r.Undo(watch.hasRun || err != nil); err != nil {
		r.Say(gate.OneLine(fmt.Sprintf("the old manifest is not put back: %v", err)))
		return false
	}
	r.Say(fmt.Sprintf("%s is not back, so its old manifest has been put back", r.Target))
	r.reservation.Run, r.Undo = cmp.Or(state.Run, r.reservation.Run), nil
	r.renew(ctx)
	return r.awaitReturn(ctx, &returnWatch{}) == nil
}
