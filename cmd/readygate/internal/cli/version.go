package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/pflag"
)

// version is set by the package build.
var version string

func versionText() string {
	info, _ := debug.ReadBuildInfo()
	return cmp.Or(version, versionOf(info))
}

// versionOf names the commit of a build in a clone, whether or not that has a tag.
func versionOf(info *debug.BuildInfo) string {
	if info == nil || info.Main.Version == "" || info.Main.Version == "(devel)" {
		return "devel"
	}
	for _, s := range info.Settings {
		if commit := fmt.Sprintf("%.12s", s.Value); s.Key == "vcs.revision" && !strings.Contains(info.Main.Version, commit) {
			return info.Main.Version + "-" + commit
		}
	}
	return info.Main.Version
}

func versionCommand(a *app, _ *pflag.FlagSet) command {
	return command{
		summary: "Print the version", examples: "readygate version",
		run: func([]string) error {
			return a.printf("readygate %s (%s, %s/%s)\n", versionText(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}
