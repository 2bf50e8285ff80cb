package inspect

import (
	"readygate/cmd/readygate/internal/inspect/cloudinit"
	"readygate/cmd/readygate/internal/inspect/traps"
	"readygate/gate/config"
)

// Validate returns the traps of a config, and of each file of user-data with
// the config that it leaves on the node. The last of those configs is returned.
func Validate(base *config.Config, userData []string, opts Options) (*config.Config, []Finding, error) {
	var all []Finding
	seen := map[Finding]bool{}
	add := func(findings []Finding, err error) error {
		for _, finding := range findings {
			if !seen[finding] {
				seen[finding], all = true, append(all, finding)
			}
		}
		return err
	}
	cfg, baseChecked := base, false
	for _, file := range userData {
		data, err := cloudinit.Read(file)
		if err != nil {
			return nil, all, err
		}
		var notes []Finding
		if cfg, notes, err = traps.FirstBootConfig(base, data, opts.Root); add(notes, err) != nil {
			return nil, all, err
		}
		opts.UserData, baseChecked = data, baseChecked || cfg == base
		if err := add(Traps(cfg.Gates, opts)); err != nil {
			return nil, all, err
		}
	}
	if opts.UserData = nil; baseChecked {
		return cfg, all, nil
	}
	err := add(Traps(base.Gates, opts))
	return cfg, all, err
}
