package gateway

import "runtime/debug"

// Version is for a build that has no VCS information: -ldflags "-X stompgate/internal/gateway.Version=v1.2.3".
var Version string

func version() string {
	if Version != "" {
		return Version
	}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}
