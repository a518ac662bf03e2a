//go:build !linux

package child

import "os/exec"

// tieToParent does nothing: only Linux has a parent-death signal.
func tieToParent(*exec.Cmd) {}
