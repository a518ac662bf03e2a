package tlsconfig

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"stompgate/internal/smallfile"
)

// recheckInterval is how stale the files' last reading may be at a handshake.
const recheckInterval = 10 * time.Second

// KeyPair is a certificate and its private key, kept in step with their files.
type KeyPair struct {
	certFile, keyFile string
	logger            *slog.Logger
	certificate       atomic.Pointer[tls.Certificate]

	reading sync.Mutex
	checked time.Time
	loaded  [sha256.Size]byte
}

// LoadKeyPair reads a PEM certificate chain and its key.
func LoadKeyPair(certFile, keyFile string, logger *slog.Logger) (*KeyPair, error) {
	pair := &KeyPair{certFile: certFile, keyFile: keyFile, logger: logger}
	if err := pair.Reload(); err != nil {
		return nil, err
	}
	return pair, nil
}

// Reload reads the files now. If they are wrong, as they are halfway through a renewal, the old pair stays.
func (p *KeyPair) Reload() error {
	p.reading.Lock()
	defer p.reading.Unlock()
	return p.read()
}

// Expiry is when the certificate in use runs out.
func (p *KeyPair) Expiry() time.Time { return p.current().Leaf.NotAfter }

func (p *KeyPair) current() *tls.Certificate {
	if p.reading.TryLock() {
		defer p.reading.Unlock()
		if time.Since(p.checked) >= recheckInterval {
			if err := p.read(); err != nil {
				p.logger.Warn("keeping the old certificate", "error", err)
			}
		}
	}
	return p.certificate.Load()
}

func (p *KeyPair) read() error {
	p.checked = time.Now()
	chain, err := smallfile.ReadText(p.certFile, maxFileMiB)
	if err != nil {
		return err
	}
	key, err := smallfile.ReadText(p.keyFile, maxFileMiB)
	if err != nil {
		return err
	}
	content := sha256.Sum256(slices.Concat(chain, key))
	if content == p.loaded {
		return nil
	}
	if bytes.Contains(key, []byte("ENCRYPTED PRIVATE KEY-----")) || bytes.Contains(key, []byte("Proc-Type: 4,ENCRYPTED")) {
		return fmt.Errorf("%s is protected by a passphrase: give the key without one", p.keyFile)
	}
	certificate, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return fmt.Errorf("%s and %s: %w", p.certFile, p.keyFile, err)
	}
	if time.Now().After(certificate.Leaf.NotAfter) {
		p.logger.Warn("the certificate has expired", "file", p.certFile, "expired", certificate.Leaf.NotAfter)
	}
	if p.certificate.Swap(&certificate) != nil {
		p.logger.Info("using a new certificate", "file", p.certFile, "expires", certificate.Leaf.NotAfter)
	}
	p.loaded = content
	return nil
}
