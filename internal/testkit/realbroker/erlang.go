package realbroker

import (
	"crypto/rand"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"

	"stompgate/internal/testkit/child"
	"stompgate/internal/testkit/freeport"
)

// erlangNetwork is what the nodes of one RabbitMQ cluster share: a cookie and a port mapper.
// Left to itself, Erlang starts the port mapper as a daemon that nothing ever stops.
type erlangNetwork struct {
	cookie  string
	ports   *freeport.Block
	epmd    *child.Process
	members atomic.Int32
}

func startErlangNetwork(kind Kind) (*erlangNetwork, error) {
	ports, err := freeport.Reserve()
	if err != nil {
		return nil, err
	}
	n := &erlangNetwork{cookie: rand.Text(), ports: ports}
	n.epmd, err = child.Start(exec.Command(filepath.Join(kind.erlangPrograms(), "epmd"), "-address", "127.0.0.1", "-port", n.epmdPort()))
	if err != nil {
		ports.Release()
		return nil, err
	}
	return n.join(), nil
}

func (n *erlangNetwork) epmdPort() string { return strconv.Itoa(n.ports.Port(0)) }

func (n *erlangNetwork) join() *erlangNetwork {
	n.members.Add(1)
	return n
}

func (n *erlangNetwork) leave() {
	if n.members.Add(-1) == 0 {
		n.epmd.Kill()
		n.ports.Release()
	}
}
