// Command runc runs the real runc, after it has taken the CPU and memory limits
// out of the container's spec: a test node has no cgroup controllers.
package main

import (
	"encoding/json"
	"log"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

func main() {
	if i := slices.Index(os.Args, "--bundle"); i > 0 {
		if err := dropLimits(filepath.Join(os.Args[i+1], "config.json")); err != nil {
			log.Fatal(err)
		}
	}
	log.Fatal(syscall.Exec("/usr/bin/runc", os.Args, os.Environ()))
}

func dropLimits(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var spec map[string]any
	if err := json.Unmarshal(text, &spec); err != nil {
		return err
	}
	linux, _ := spec["linux"].(map[string]any)
	if resources, ok := linux["resources"].(map[string]any); ok {
		linux["resources"] = map[string]any{"devices": resources["devices"]}
	}
	if text, err = json.Marshal(spec); err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o600)
}
