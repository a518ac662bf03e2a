// Package linkproxy stands between the gateway and a broker on loopback. It records STOMP and AMQP frames,
// and breaks the link at the frame that a test chooses.
package linkproxy

import (
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

// Action is what happens to a link at a chosen frame.
type Action int

const (
	// CutBefore drops the frame and closes the link.
	CutBefore Action = iota
	// CutAfter delivers the frame, lets no answer through, and closes the link.
	// The broker may or may not act on it. A test that needs it to must cut before the answer instead.
	CutAfter
	// SilenceBefore drops the frame and all that follows in both directions, heart-beats included.
	// The link stays open until one end gives up.
	SilenceBefore
	// SilenceAfter delivers the frame, then does as SilenceBefore.
	SilenceAfter
	// Hold keeps the frame, and those behind it, until Trap.Release.
	Hold
	// Garble delivers the frame with a wrong last byte, and leaves it to the reader to close the link.
	Garble
)

// Trap applies an Action once, to the first frame that matches.
type Trap struct {
	match    Match
	action   Action
	sprung   chan struct{}
	released chan struct{}
	release  sync.Once
}

// Sprung is closed when a frame has matched.
func (t *Trap) Sprung() <-chan struct{} { return t.sprung }

// Release lets a held frame go on. It also disarms a trap that has not sprung.
func (t *Trap) Release() { t.release.Do(func() { close(t.released) }) }

// Proxy forwards connections to one broker.
type Proxy struct {
	listener net.Listener
	target   string
	running  sync.WaitGroup

	bytesPerSecond atomic.Int64
	server         atomic.Pointer[string]

	mu        sync.Mutex
	links     map[*link]struct{}
	accepted  int
	refusing  bool
	recording bool
	frames    []Frame
	traps     []*Trap
}

// Start runs a recording proxy for the broker at target, a host:port, until the test ends.
func Start(tb testing.TB, target string) *Proxy {
	tb.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	p := &Proxy{listener: listener, target: target, links: map[*link]struct{}{}, recording: true}
	p.running.Go(p.accept)
	tb.Cleanup(func() {
		_ = listener.Close()
		p.Refuse(true)
		p.CutAll()
		p.running.Wait()
	})
	return p
}

// Address is where the proxy listens, as host:port.
func (p *Proxy) Address() string { return p.listener.Addr().String() }

// At sets a trap for the next frame that matches, in either direction and on any link.
func (p *Proxy) At(match Match, action Action) *Trap {
	trap := &Trap{match: match, action: action, sprung: make(chan struct{}), released: make(chan struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.traps = append(p.traps, trap)
	return trap
}

// Frames returns the recorded frames that match, in the order read. It includes those that a trap dropped.
func (p *Proxy) Frames(match Match) []Frame {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.frames), func(f Frame) bool { return !match(f) })
}

// Record forgets the frames so far, and turns recording on or off. A long run turns it off to save memory.
func (p *Proxy) Record(on bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.recording, p.frames = on, nil
}

// Refuse makes the proxy close each new connection at once, as if the broker were down. Open links go on.
func (p *Proxy) Refuse(on bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusing = on
}

// CutAll closes every open link.
func (p *Proxy) CutAll() { p.eachLink((*link).close) }

// SilenceAll makes every open link drop all that it reads. New links work.
func (p *Proxy) SilenceAll() { p.eachLink(func(l *link) { l.silent.Store(true) }) }

// Links is how many links are open.
func (p *Proxy) Links() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.links)
}

func (p *Proxy) eachLink(do func(*link)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		do(l)
	}
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.running.Go(func() { p.serve(client) })
	}
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	broker, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	l := &link{proxy: p, client: client, broker: broker, closed: make(chan struct{})}
	defer l.close()
	if !p.admit(l) {
		return
	}
	l.run()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.links, l)
}

func (p *Proxy) admit(l *link) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.refusing {
		return false
	}
	p.accepted++
	l.number = p.accepted
	p.links[l] = struct{}{}
	return true
}

// observe records a frame, and returns the trap that it springs, if any.
func (p *Proxy) observe(frame Frame) *Trap {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.recording {
		p.frames = append(p.frames, frame)
	}
	p.traps = slices.DeleteFunc(p.traps, (*Trap).isReleased)
	for i, trap := range p.traps {
		if trap.match(frame) {
			p.traps = slices.Delete(p.traps, i, i+1)
			close(trap.sprung)
			return trap
		}
	}
	return nil
}

func (t *Trap) isReleased() bool {
	select {
	case <-t.released:
		return true
	default:
		return false
	}
}
