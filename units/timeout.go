package units

import (
	"context"
	"fmt"
	"time"

	"readygate/gate"
)

// StartTimeout returns a service's TimeoutStartSec=, or gate.Never.
func (m *Manager) StartTimeout(ctx context.Context, unit gate.Unit) (time.Duration, error) {
	var microseconds uint64
	if err := m.call(ctx, unitPath(unit), propsInterface+".Get", "org.freedesktop.systemd1.Service", "TimeoutStartUSec").Store(&microseconds); err != nil {
		return 0, fmt.Errorf("cannot read the start timeout of %s: %w", unit, err)
	}
	if microseconds >= uint64(gate.Never/time.Microsecond) {
		return gate.Never, nil
	}
	return time.Duration(microseconds) * time.Microsecond, nil
}
