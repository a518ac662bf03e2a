package gateway

import (
	"cmp"
	"fmt"
	"runtime/debug"
)

// Version is for a build that has no VCS information: -ldflags "-X stompgate/internal/gateway.Version=v1.2.3".
var Version string

// Commit is set in the same way. Go records none for go run, nor in a linked git worktree.
var Commit string

// commitDigits is as many as Go puts in a pseudo-version.
const commitDigits = 12

func buildInfo() *debug.BuildInfo {
	build, _ := debug.ReadBuildInfo()
	return cmp.Or(build, &debug.BuildInfo{})
}

// version is what the metrics and traces report.
func version() string { return cmp.Or(Version, buildInfo().Main.Version, "(devel)") }

// versionLine is what --version prints. Scripts read its first two words.
func versionLine() string {
	return fmt.Sprintf("stompgate %s (commit %s)", version(), cmp.Or(Commit, recordedCommit(buildInfo()), "unknown"))
}

// recordedCommit is empty if Go recorded none.
func recordedCommit(build *debug.BuildInfo) string {
	var revision, mark string
	for _, setting := range build.Settings {
		switch {
		case setting.Key == "vcs.revision":
			revision = setting.Value
		case setting.Key == "vcs.modified" && setting.Value == "true":
			mark = "+dirty"
		}
	}
	if revision == "" { // a repository with no commit yet is still "modified"
		return ""
	}
	return revision[:min(len(revision), commitDigits)] + mark
}
