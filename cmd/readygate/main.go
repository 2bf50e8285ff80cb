// Readygate holds systemd units, static pods and commands until a node's preconditions hold.
package main

import (
	"os"
	"runtime"

	"readygate/cmd/readygate/internal/cli"
	"readygate/units/pod"
)

func main() {
	// readygate mostly sleeps. With a second processor the runtime wakes a second
	// thread at each event, which costs more than the work, and the memory grows
	// with the host's cores.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
	if pod.IsPlugin(os.Args[0]) { // containerd gives it no arguments
		os.Exit(int(cli.RunPlugin(os.Stderr)))
	}
	os.Exit(int(cli.Run(os.Args[1:], os.Stdout, os.Stderr)))
}
