package inspect

import (
	"path"
	"slices"

	"readygate/cmd/readygate/internal/inspect/shell"
	"readygate/cmd/readygate/internal/inspect/survey"
)

// ManifestsMounting returns the manifests under root whose static pods could
// not start without binary: they mount it, or mount its directory and run it.
func ManifestsMounting(root, binary string) ([]string, error) {
	node, err := survey.Read(root)
	if err != nil {
		return nil, err
	}
	var manifests []string
	for _, pod := range node.Pods {
		runs := slices.ContainsFunc(pod.Commands, func(c shell.Command) bool { return c.Program() == path.Base(binary) })
		if slices.ContainsFunc(pod.Volumes, func(volume string) bool {
			return node.Resolve(volume) == node.Resolve(binary) || runs && survey.Within(node.Resolve(binary), node.Resolve(volume))
		}) {
			manifests = append(manifests, pod.Source.File)
		}
	}
	return manifests, nil
}
