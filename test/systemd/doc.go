// Package systemd tests the readygate command on nodes that systemd runs:
// holds, the daemon as a service, late release and bypass. The tests need root
// and the build tag "node".
package systemd
