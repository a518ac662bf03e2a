//go:build !linux

package linkproxy

import "net"

// acknowledgeAtOnce does nothing: only Linux has TCP_QUICKACK.
func acknowledgeAtOnce(net.Conn) {}
