package files

import (
	"fmt"
	"testing"
	"time"

	"readygate/gate/option"
	"readygate/test/fixture"
	"readygate/test/probetest"
)

func TestFileThatIsLargeIsReadAgainWhenItChanges(t *testing.T) {
	t.Parallel()
	dir := fixture.Dir(t)
	probetest.Sh(t, dir, "echo ready >f; truncate -s 2M f; touch -r f times")
	probe := &File{Path: option.Path(dir + "/f"), AtLeast: 1, Contains: "ready"}
	fixture.Must(t, probe.Validate())
	time.Sleep(timestampGrain)
	fixture.Eventually(t, func() error {
		if err := probe.Check(t.Context()); err != nil || len(probe.scanned) == 1 {
			return err
		}
		return fmt.Errorf("%d results are kept, want 1", len(probe.scanned))
	})
	probetest.Want(t, probe.Check(t.Context()), probetest.Passes)
	probetest.Sh(t, dir, "echo never 1<>f; touch -r times f")
	probetest.Want(t, probe.Check(t.Context()), `…/f (2 MiB) does not contain "ready"`)
}
