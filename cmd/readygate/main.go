// Readygate holds systemd units and commands until a node's preconditions hold.
package main

import (
	"os"
	"runtime"

	"readygate/cmd/readygate/internal/cli"
)

func main() {
	// readygate mostly sleeps. With a second processor the runtime wakes a second
	// thread at each event, which costs more than the work, and the memory grows
	// with the host's cores.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
	os.Exit(int(cli.Run(os.Args[1:], os.Stdout, os.Stderr)))
}
