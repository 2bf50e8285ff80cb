// Readygate holds systemd units and commands until a node's preconditions hold.
package main

import (
	"os"

	"readygate/cmd/readygate/internal/cli"
)

func main() { os.Exit(int(cli.Run(os.Args[1:], os.Stdout, os.Stderr))) }
