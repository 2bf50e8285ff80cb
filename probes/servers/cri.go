package servers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes/files"
	"readygate/units/cri"
)

// CRI passes when the container runtime says that it is ready.
type CRI struct {
	Socket string `key:"socket" doc:"The runtime's socket, as a path or as kubelet's unix:// URL; by default containerd's."`
}

// Validate implements option.Validator.
func (c *CRI) Validate() error {
	c.Socket = strings.TrimPrefix(cmp.Or(c.Socket, cri.DefaultSocket), "unix://")
	if !filepath.IsAbs(c.Socket) {
		return option.Errorf("socket", "%s is not an absolute path or a unix:// URL, such as %s", option.Quote(c.Socket), cri.DefaultSocket)
	}
	if c.Socket = filepath.Clean(c.Socket); len(c.Socket) > maxSocketPath {
		return option.Errorf("socket", "socket has %d bytes, and a socket's path may have %d", len(c.Socket), maxSocketPath)
	}
	return nil
}

// Describe implements gate.Describer.
func (c *CRI) Describe() gate.Traits {
	return gate.Traits{Scope: gate.Scope{Endpoints: []gate.Endpoint{{Socket: c.Socket}}}, Hints: gate.Hints{Paths: []string{c.Socket}}, Pace: localPace}
}

// Check implements gate.Probe.
func (c *CRI) Check(ctx context.Context) error {
	if _, err := statSocket(ctx, c.Socket); err != nil {
		return err
	}
	gate.Doing(ctx, "asking the runtime at "+c.Socket+" for its status")
	switch err := cri.Runtime(c.Socket).Ready(ctx); {
	case err == nil:
		return nil
	case ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s: the runtime accepts connections but does not answer: it hangs, or is still recovering its containers", c.Socket)
	case errors.Is(err, syscall.ECONNREFUSED):
		return nothingListens(c.Socket)
	case errors.Is(err, fs.ErrPermission):
		return files.Explain(c.Socket, syscall.EACCES)
	default:
		return fmt.Errorf("%s: %.300s", c.Socket, gate.OneLine(err.Error()))
	}
}
