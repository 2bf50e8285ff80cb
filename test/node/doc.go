// Package node boots Debian nodes with a real systemd as PID 1, for tests and
// benchmarks. It needs root, and is built only with the tag "node".
//
// A node has its own disk, cgroup and namespaces, and shares the host's kernel
// and clock. The nodes of a cluster reach each other by name over a network
// that has no link to the host.
//
//	n := node.Boot(t)
//	n.WriteFile("/etc/systemd/system/a.service", unit, 0o644)
//	n.Must("systemctl", "daemon-reload")
//	if r := n.Run("systemctl", "start", "a"); r.Code != 0 {
//		t.Fatal(r)
//	}
//
// A method that cannot do its job fails the test, so call methods from the
// test's own goroutine, and use [Node.Start] to do things at the same time.
//
// Everything is removed when the test ends. If the test's process is killed,
// its nodes are powered off at once and the next run removes what is left.
package node
