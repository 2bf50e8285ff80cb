package pod

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"slices"
	"strings"

	oci "github.com/opencontainers/runtime-spec/specs-go"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"readygate/units/systemd"
)

// logTail is how much of a log is searched. A program may print all its flags, or its stacks, after its error.
const logTail = 256 << 10

// A container is one run of one of a pod's containers. Its times are in nanoseconds, and 0 until then.
type container struct {
	*api.ContainerStatus
	lacksHook bool
	lastError string // of one that failed
}

func (c container) ran() bool { return c.GetStartedAt() > 0 } // CRI-O gives the year 1 for never

// failed is false of an init container, which ends with 0, and of one that a hook refused.
func (c container) failed() bool { return c.GetState() == exited && c.ran() && c.GetExitCode() != 0 }

func describe(ctx context.Context, runtime api.RuntimeServiceClient, id string) (container, error) {
	answer, err := runtime.ContainerStatus(ctx, &api.ContainerStatusRequest{ContainerId: id, Verbose: true})
	c := container{ContainerStatus: answer.GetStatus(), lacksHook: lacksHook(answer.GetInfo()["info"])}
	if c.failed() {
		c.lastError = systemd.ErrorLine(readLog(c.GetLogPath()))
	}
	return c, err
}

// lacksHook reads the spec in containerd's account of a container.
func lacksHook(info string) bool {
	var account struct{ RuntimeSpec *struct{ Hooks oci.Hooks } }
	if json.Unmarshal([]byte(info), &account) != nil || account.RuntimeSpec == nil {
		return false
	}
	return !slices.ContainsFunc(account.RuntimeSpec.Hooks.CreateRuntime, func(h oci.Hook) bool { return isHook(h.Args) })
}

// readLog returns the last lines that a container has printed, as far as they can be read.
func readLog(path string) (lines []string) {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	_, _ = file.Seek(-logTail, io.SeekEnd) // a shorter log is read from its start
	text, _ := io.ReadAll(io.LimitReader(file, logTail))
	var line string
	for entry := range strings.Lines(string(text)) {
		// The time, the stream, F for a line's end or P for a part of one, and the text.
		fields := strings.SplitN(strings.TrimSuffix(entry, "\n"), " ", 4)
		if len(fields) == 4 && (fields[2] == "F" || fields[2] == "P") {
			if line += fields[3]; fields[2] == "F" {
				lines, line = append(lines, line), ""
			}
		}
	}
	return lines
}
