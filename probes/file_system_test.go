//go:build system

package probes

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"readygate/gate"
	"readygate/test/fixture"
	"readygate/test/probetest"
)

// addKeeper makes the user keeper (4001), who is in the groups keeper (4001) and pki (4002).
const addKeeper = `printf 'keeper:x:4001:\npki:x:4002:other,keeper\n' >>/etc/group; echo keeper:x:4001:4001::/home/keeper:/bin/sh >>/etc/passwd`

func TestFileOwners(t *testing.T) {
	if !probetest.Isolated(t) {
		return
	}
	probetest.PrivateEtc(t)
	dir := probetest.Tmpfs(t)
	probetest.Sh(t, dir, "mkdir d; touch d/f")
	passesOnEvent(t, dir, "file: {path: @/d/f, readable_by: keeper}", addKeeper)
	const readable = "file: {path: @/d/f, readable_by: keeper}"
	playLocal(t, dir, []localStep{
		{"", "file: {path: @/d/f, owner: 'keeper:keeper'}", "@/d/f is owned by root:root, want keeper:keeper"},
		{"", "file: {path: @/d/f, owner: keeper, group: pki}", "@/d/f is owned by root:root, want keeper:pki"},
		{"chown keeper d/f", "file: {path: @/d/f, owner: keeper}", ""},
		{"", "file: {path: @/d/f, owner: 'keeper:'}", "@/d/f is owned by keeper:root, want keeper:keeper"},
		{"chown 4001:4999 d/f", "file: {path: @/d/f, owner: '4001:4999'}", ""},
		{"chown 0:0 d/f; chmod 600 d/f", readable, "@/d/f is not readable by keeper: it is owned by root:root with mode 0600"},
		{"", "file: {path: @/d/f, readable_by: root}", ""},
		{"ln -s d/f link", "file: {path: @/link, readable_by: keeper}", "@/link is not readable by keeper: it leads to @/d/f, which is owned by root:root with mode 0600"},
		{"chgrp pki d/f; chmod 640 d/f", readable, ""},
		{"", "file: {path: @/d/f, readable_by: 4999}", "@/d/f is not readable by 4999: it is owned by root:pki with mode 0640"},
		{"", "file: {path: @/d/f, readable_by: '4999:pki'}", ""},
		{"chmod 700 d", readable, "@/d/f is not readable by keeper: keeper cannot enter @/d, which is owned by root:root with mode 0700"},
		{"setfacl -m u:keeper:x d", readable, ""},
		{"setfacl -m u:keeper:- d/f", readable, "…with mode 0640 and an ACL that does not allow it"},
	})
}

// libnss-systemd serves the accounts in /run/userdb, which no file in /etc lists.
func TestFileOwnerKnownOnlyToNSS(t *testing.T) {
	if !probetest.Isolated(t) {
		return
	}
	probetest.PrivateEtc(t)
	playLocal(t, probetest.Tmpfs(t), []localStep{
		{`printf 'passwd: files systemd\ngroup: files systemd\n' >/etc/nsswitch.conf; mount -t tmpfs none /run; touch f; chown 4100:4100 f`,
			"file: {path: @/f, owner: remote}", "@/f is owned by 4100:4100, and user remote does not exist"},
		{`mkdir /run/userdb; echo '{"userName":"remote","uid":4100,"gid":4100}' >/run/userdb/remote.user
		  echo '{"groupName":"remote","gid":4100}' >/run/userdb/remote.group; chmod 600 f`,
			"file: {path: @/f, owner: 'remote:remote', readable_by: remote}", ""},
		{addKeeper + "; rm -r /run/userdb/*; echo svc:x:4003:4003::/:/bin/sh >>/etc/passwd; chown 0:pki f; chmod 640 f",
			"file: {path: @/f, readable_by: svc}", "@/f is not readable by svc: it is owned by root:pki with mode 0640"},
		{"mkdir -p /etc/userdb; echo {} >/etc/userdb/svc:pki.membership; setpriv --reuid svc --regid 4003 --init-groups cat f",
			"file: {path: @/f, readable_by: svc}", ""},
	})
}

func TestFileReadableByAgreesWithTheKernel(t *testing.T) {
	if !probetest.Isolated(t) {
		return
	}
	probetest.PrivateEtc(t)
	dir, random := probetest.Tmpfs(t), rand.New(rand.NewPCG(1, 2))
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	const trees = 200
	script := []string{addKeeper}
	for i := range trees {
		script = append(script, fmt.Sprintf("cd %s; mkdir -p %d/a %[2]d/b; cd %[2]d; touch b/f; ln -s %s a/link; chown -h %s a/link",
			dir, i, pick("../b/f", "$PWD/b/f", "../a/../b/./f"), pick("0", "4001", "4999")))
		for _, path := range []string{"a", "b", "b/f"} {
			bits := func() string { return pick("7", "7", "5", "5", "4", "1", "0") }
			script = append(script, fmt.Sprintf("chown %s:%s %s; chmod %s %[3]s",
				pick("0", "0", "4001"), pick("0", "4001", "4002"), path, pick("0", "1")+bits()+bits()+bits()))
			if random.IntN(2) == 0 {
				entry := func() string { return pick("u:4001:", "u:4999:", "g:4001:", "g:4002:", "g:4999:") + bits() }
				script = append(script, fmt.Sprintf("setfacl -m %s,%s,m:%s %s", entry(), entry(), bits(), path))
			}
		}
	}
	probetest.Sh(t, dir, "sh -e "+fixture.WriteFile(t, dir+"/script", strings.Join(script, "\n"), 0o644))

	open := exec.Command("/bin/sh", "-c", fmt.Sprintf(`for i in $(seq 0 %d); do if true <$i/a/link; then echo yes; else echo no; fi; done`, trees-1))
	open.Dir, open.SysProcAttr = dir, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 4001, Gid: 4001, Groups: []uint32{4002}}}
	out, err := open.Output()
	fixture.Must(t, err)
	if yes, no := strings.Count(string(out), "yes"), strings.Count(string(out), "no"); yes+no != trees || min(yes, no) < trees/10 {
		t.Fatalf("the kernel said yes %d times and no %d times, want a mix", yes, no)
	}
	for i, kernel := range strings.Fields(string(out)) {
		err := localProbe(t, fmt.Sprintf("file: {path: %s/%d/a/link, readable_by: keeper}", dir, i)).Check(t.Context())
		if (err == nil) != (kernel == "yes") {
			t.Errorf("the kernel says %s, the check %v:\n%s", kernel, err, probetest.Sh(t, dir, fmt.Sprintf("getfacl -Rn %d", i)))
		}
	}
}

func TestFileRepair(t *testing.T) {
	if !probetest.Isolated(t) {
		return
	}
	probetest.PrivateEtc(t)
	probetest.Sh(t, "/", addKeeper)
	const (
		wrong     = "@/d/f is owned by root:root, want keeper:pki; repair refused: "
		untouched = "root:root 644"
		mended    = "keeper:pki 640"
	)
	for name, c := range map[string]struct{ script, cause, after string }{
		"a file":               {"touch d/f", "", mended},
		"a directory":          {"mkdir d/f", "", mended},
		"a sticky directory":   {"touch d/f; chmod 1777 d", "", mended},
		"a symlink":            {"touch g; ln -s ../g d/f", wrong + "@/d/f is a symlink", untouched},
		"a symlinked parent":   {"mv d e; ln -s e d; touch e/f", wrong + "@/d is a symlink", untouched},
		"a hard link":          {"touch g; ln g d/f", wrong + "@/d/f has 2 hard links", untouched},
		"a FIFO":               {"mkfifo d/f", wrong + "@/d/f is a FIFO", untouched},
		"another's directory":  {"touch d/f; chown keeper d", wrong + "another user could swap @/d/f, since @/d is owned by keeper:root with mode 0755", untouched},
		"an open ancestor":     {"touch d/f; chmod 777 .", wrong + "another user could swap @/d, since @ is owned by root:root with mode 0777", untouched},
		"writable by an ACL":   {"touch d/f; setfacl -m u:keeper:rwx d", wrong + "another user could swap @/d/f…", untouched},
		"another's, in sticky": {"touch d/f; chown 4999 d/f; chmod 1777 d", "…repair refused: another user could swap @/d/f…", "UNKNOWN:root 644"},
		"a read-only disk":     {"touch d/f; mount -o remount,ro $PWD", "…; repair failed: chmod: read-only file system", untouched},
	} {
		t.Run(name, func(t *testing.T) {
			dir := probetest.Tmpfs(t)
			probetest.Sh(t, dir, "mkdir d; "+c.script)
			probe := localProbe(t, "file: {owner: 'keeper:pki', mode: 640, repair: true, path: "+dir+"/d/f}")
			probetest.Want(t, probe.Check(t.Context()), "…, want keeper:pki; only the daemon repairs")

			var changes []string
			for range 2 {
				err := probe.(gate.Repairer).CheckAndRepair(t.Context(), func(change string) { changes = append(changes, change) })
				probetest.Want(t, err, strings.ReplaceAll(c.cause, "@", dir))
			}
			if after := probetest.Sh(t, dir, "stat -Lc '%U:%G %a' d/f"); after != c.after {
				t.Errorf("it is now %s, want %s", after, c.after)
			}
			if c.after == mended && (len(changes) != 2 || changes[1] != "changed the owner of "+dir+"/d/f from root:root to keeper:pki") ||
				c.after != mended && changes != nil {
				t.Errorf("the changes reported are %q", changes)
			}
		})
	}
}

func TestFileRepairOfAnIncompleteGlob(t *testing.T) {
	dir := fixture.Dir(t)
	probetest.Sh(t, dir, "touch a.key; chmod 466 a.key")
	probe := localProbe(t, "file: {at_least: 2, max_mode: 640, repair: true, path: "+dir+"/*.key}").(gate.Repairer)
	probetest.Want(t, probe.CheckAndRepair(t.Context(), func(string) {}), "…want at least 2")
	if mode := probetest.Sh(t, dir, "stat -c %a a.key"); mode != "440" {
		t.Errorf("the mode is %s, want 440", mode)
	}
}
