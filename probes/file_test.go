package probes

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"readygate/gate"
	"readygate/probes/files"
	"readygate/test/fixture"
	"readygate/test/probetest"
)

func TestFile(t *testing.T) {
	me, digest := files.Owner(os.Geteuid(), os.Getegid()), fmt.Sprintf("%x", sha256.Sum256([]byte("secret\n")))
	playLocal(t, fixture.Dir(t), []localStep{
		{"", "file: @/f", "@/f does not exist"},
		{"", "file: @/no/f", "@/no/f does not exist, nor does its directory"},
		{"", "file: {path: @/f, absent: yes}", ""},
		{"ln -s f link", "file: @/link", `@/link is a symlink to "f", which does not exist`},
		{"", "file: {path: @/link, absent: yes}", "@/link exists, want it absent"},
		{"touch f", "file: @/f", ""},
		{"", "file: @/f/g", "@/f/g does not exist: one of its parents is not a directory"},
		{"", "file: {path: @/f/g, absent: yes}", ""},

		{"", "file: {path: @/f, owner: '" + me + "'}", ""},
		{"", "file: {path: @/f, owner: 54321}", "@/f is owned by " + me + ", want 54321"},
		{"", "file: {path: @/f, group: 54321}", "@/f is owned by " + me + ", want group 54321"},
		{"", "file: {path: @/f, owner: no-such-user}", "@/f is owned by " + me + ", and user no-such-user does not exist"},
		{"", "file: {path: @/f, group: no-such-group}", "…group no-such-group does not exist"},
		{"", "file: {path: @/f, mode: 644}", ""},
		{"", "file: {path: @/link, mode: 0600}", "@/link has mode 0644, want 0600"},
		{"", "file: {path: @/f, max_mode: 0640}", "@/f has mode 0644, want at most 0640"},
		{"", "file: {path: @/f, max_mode: 0755}", ""},
		{"chmod 4644 f", "file: {path: @/f, max_mode: 0755}", "@/f has mode 4644, want at most 0755"},

		{"", "file: {path: @/f, not_empty: true}", "@/f is empty"},
		{"echo secret >f", "file: {path: @/f, not_empty: true, contains: cre, sha256: " + strings.ToUpper(digest) + "}", ""},
		{"", "file: {path: @/f, contains: ready}", `@/f (7 B) does not contain "ready"`},
		{"echo other >f", "file: {path: @/f, sha256: " + digest + "}", "@/f (6 B) does not have the SHA-256 digest " + digest},
		{"head -c 32770 /dev/zero >f; echo ready >>f", "file: {path: @/f, contains: ready}", ""},
		{"printf re >f; head -c 99999 /dev/zero >>f", "file: {path: @/f, contains: re, sha256: " + fmt.Sprintf("%x", sha256.Sum256(append([]byte("re"), make([]byte, 99999)...))) + "}", ""},
		{"truncate -s 2G f", "file: {path: @/f, contains: ready}", "@/f is larger than 1 GiB, the limit"},
		{"", "file: {path: /proc/self/status, not_empty: true, contains: 'Pid:'}", ""},
		{"mkdir d", "file: {path: @/d, not_empty: true}", "@/d is an empty directory"},
		{"touch d/.hidden", "file: {path: @/d, not_empty: true, type: directory}", ""},

		{"mkfifo p", "file: {path: @/p, type: fifo}", ""},
		{"", "file: {path: @/p, contains: a}", "@/p is a FIFO, want a regular file"},
		{"", "file: {path: @/p, not_empty: true}", "@/p is a FIFO, want a file or directory that is not empty"},
		{"", "file: {path: /dev/zero, sha256: " + digest + "}", "/dev/zero is a character device, want a regular file"},
		{"", "file: {path: /dev/null, type: device}", ""},
		{"", "file: {path: @/d, type: file}", "@/d is a directory, want a file"},
		{"", "file: {path: @/f, type: socket}", "@/f is a regular file, want a socket"},
		{"", "file: {path: @/link, type: symlink}", ""},
		{"", "file: {path: @/f, type: symlink}", "@/f is a regular file, want a symlink"},
	})
}

func TestFileGlob(t *testing.T) {
	playLocal(t, fixture.Dir(t), []localStep{
		{"touch .tmp.key", "file: @/*.key", "@/*.key matches nothing, want at least 1"},
		{"", "file: {path: @/*.key, absent: true}", ""},
		{"touch a.key", "file: {path: @/*.key, at_least: 2}", "@/*.key matches only @/a.key, want at least 2"},
		{"", "file: {path: @/*.key, absent: true}", "@/a.key exists, want it absent"},
		{"touch b.key", "file: {path: @/*.key, at_least: 2}", ""},
		{"", "file: {path: @/*.key, mode: 600}", "@/a.key has mode 0644, want 0600 (2 of 2 matches fail)"},
		{"chmod 600 a.key", "file: {path: @/*.key, mode: 600}", "@/b.key has mode 0644, want 0600"},
		{"", "file: {path: '@/[!b].key', mode: 600}", ""},
		{"mkdir m1 m2; touch m2/f m3", "file: {path: @/m*/f, at_least: 2}", "@/m*/f matches only @/m2/f, want at least 2"},
		{"touch 'x[1]'", "file: '@/x[1]'", ""},
		{`touch "$(printf 'y\n\033[2J')"`, "file: {path: @/y*, not_empty: true}", `@/y\n\x1b[2J is empty`},
	})
}

func TestFileGlobLimit(t *testing.T) {
	dir := fixture.Dir(t)
	first := fixture.WriteFile(t, dir+"/first", "", 0o600)
	for i := range files.MaxMatches {
		fixture.Must(t, os.Link(first, dir+"/n"+strconv.Itoa(i)))
	}
	playLocal(t, dir, []localStep{
		{"", "file: {path: @/n*, at_least: 10000}", ""},
		{"", "file: @/*", "…it matches more than 10000 paths, the limit"},
	})
}

func TestFileThatCannotBeSeenIsNotAbsent(t *testing.T) {
	if !probetest.AsNobody(t) {
		return
	}
	playLocal(t, fixture.Dir(t), []localStep{
		{"touch ok; mkdir -m 0 d", "file: {path: @/d/f, absent: true}", "cannot tell whether @/d/f exists: …permission denied"},
		{"", "file: {path: @/*/*.lock, absent: true}", "cannot tell whether @/*/*.lock exists: …permission denied"},
		{"", "file: {path: @/ok, fail_if_exists: @/d/failed}", "cannot tell whether @/d/failed exists: …permission denied"},
		{"", "file: @/d/f", "cannot read @/d/f as uid …: permission denied"},
		{"rmdir d", "file: {path: @/d/f, absent: true}", ""},
	})
}

func TestFileFailureMarker(t *testing.T) {
	dir := fixture.Dir(t)
	probe := localProbe(t, fmt.Sprintf("file: {path: %s/done, fail_if_exists: %[1]s/failed}", dir))
	if err := probe.Check(t.Context()); err == nil || gate.IsFinal(err) {
		t.Errorf("with neither file, got %v, want a failure that is not final", err)
	}
	probetest.Sh(t, dir, "touch done failed")
	err := probe.Check(t.Context())
	probetest.Want(t, err, "the failure marker "+dir+"/failed exists")
	if !gate.IsFinal(err) {
		t.Error("the marker's failure is not final")
	}
}

func TestFileHints(t *testing.T) {
	dir := fixture.Dir(t)
	passesOnEvent(t, dir, "file: {path: @/a/b/*.key, mode: 600}", "mkdir -p a/b; touch a/b/c.key; chmod 600 a/b/c.key")
	probetest.Sh(t, dir, "mkdir d; touch failed")
	passesOnEvent(t, dir, "file: {path: @/d, not_empty: true}", "touch d/.f")
	passesOnEvent(t, dir, "file: {path: @/d, fail_if_exists: @/failed}", "rm failed")
}

func TestFileMatches(t *testing.T) {
	const ready = "file: {path: @/f, matches: '^state=(ready|done)$'}"
	playLocal(t, fixture.Dir(t), []localStep{
		{`printf 'a=SECRET\nstate=ready?\n' >f`, ready, `@/f (22 B) does not match "^state=(ready|done)$"`},
		{`printf 'a=1\nstate=ready\n' >f`, ready, ""},
		{"", `file: {path: @/f, matches: '\Astate'}`, "…does not match…"},
		{`printf '\357\273\277state=done\r\n' >f`, ready, ""},
		{"truncate -s 2M f", ready, "@/f is larger than 1 MiB, the limit"},
	})
}

func TestMatchReadsAGlobAsTheCheckDoes(t *testing.T) {
	for name, want := range map[string]bool{"/pki/ca.crt": true, "/pki/!.crt": true, "/pki/k.crt": false, "/pki/.ca.crt": false, "/pki/a/b.crt": false} {
		if got := files.Match("/pki/[!k]*.crt", name); got != want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestNamesInAPrivateDirectoryAreSecret(t *testing.T) {
	playLocal(t, fixture.Dir(t), []localStep{
		{"mkdir -m 700 d; touch d/hunter2", "file: {path: @/d/*, not_empty: true}", "a match of @/d/* fails: ‹@/d/hunter2 is empty›"},
		{"", "file: {path: @/d/*, absent: true}", "‹@/d/hunter2› exists, want it absent"},
		{"", "file: {path: @/d/*, at_least: 2}", "@/d/* matches only ‹@/d/hunter2›, want at least 2"},
		{"", "file: {path: @/d, fail_if_exists: @/d/h*}", "the failure marker ‹@/d/hunter2› exists"},
		{"ln -s hunter3 d/link", "file: @/d/link", `@/d/link is a symlink to ‹"hunter3"›, which does not exist`},
		{"chmod 711 d; mkdir d/hunter4; touch d/hunter4/f", "file: {path: @/d/*/f, absent: true}", "‹@/d/hunter4/f› exists, want it absent"},
		{"chmod 755 d", "file: {path: @/d/*2, not_empty: true}", "@/d/hunter2 is empty"},
	})
}

func TestFileThatAProgramWillWrite(t *testing.T) {
	const check = "file: {path: @/log/audit/audit.log, writable_by: 54321, creatable: true}"
	playLocal(t, fixture.Dir(t), []localStep{
		{"", check, "@/log/audit/audit.log does not exist, and cannot be created: @ is not writable by 54321…"},
		{"mkdir -m 777 log", check, ""},
		{"mkdir log/audit; touch log/audit/audit.log", check, "@/log/audit/audit.log is not writable by 54321: it is owned by … with mode 0644"},
		{"chmod 666 log/audit/audit.log", check, ""},
		{"rm log/audit/audit.log; ln -s ../audit.log log/audit", check, ""},
		{"rm -r log; touch log", check, "…one of its parents is not a directory"},
	})
}

func TestAContainersUserStartsAtItsVolume(t *testing.T) {
	const check = "file: {path: @/link/sub/key, readable_by: '54321:54321,GID in /none:@/link'}"
	own := strings.Replace(check, "GID", strconv.Itoa(os.Getegid()), 1)
	playLocal(t, fixture.Dir(t), []localStep{
		{"mkdir -p above/pki/sub; chmod 700 above; ln -s above/pki link; touch link/sub/key", own, ""},
		{"", "file: {path: @/link/sub/key, readable_by: 54321}", "…54321 cannot enter @/above…"},
		{"chmod 640 link/sub/key", own, ""},
		{"", strings.Replace(check, ",GID", "", 1), "@/link/sub/key is not readable by 54321: …with mode 0640"},
		{"chmod 700 above/pki", own, "…54321 cannot enter @/above/pki,…"},
	})
}
