// Package certs makes a throw-away certificate authority, and certificates for loopback.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Authority signs certificates.
type Authority struct {
	// File holds its own certificate.
	File string

	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// Pair names the PEM files of a certificate and its key.
type Pair struct{ CertFile, KeyFile string }

// NewAuthority makes one that nothing trusts yet.
func NewAuthority(tb testing.TB) *Authority {
	tb.Helper()
	a := &Authority{certificate: template("test authority " + rand.Text()), key: newKey(tb)}
	a.certificate.IsCA, a.certificate.KeyUsage = true, x509.KeyUsageCertSign
	der := a.sign(tb, a.certificate, a.key)
	a.File = writePEM(tb, "CERTIFICATE", der)
	var err error
	if a.certificate, err = x509.ParseCertificate(der); err != nil {
		tb.Fatal(err)
	}
	return a
}

// Pool trusts this authority alone.
func (a *Authority) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.certificate)
	return pool
}

// Issue makes a certificate for a server or a client at these host names and addresses.
func (a *Authority) Issue(tb testing.TB, commonName string, hosts ...string) Pair {
	tb.Helper()
	certificate, key := template(commonName), newKey(tb)
	certificate.KeyUsage = x509.KeyUsageDigitalSignature
	certificate.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			certificate.IPAddresses = append(certificate.IPAddresses, ip)
		} else {
			certificate.DNSNames = append(certificate.DNSNames, host)
		}
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		tb.Fatal(err)
	}
	return Pair{CertFile: writePEM(tb, "CERTIFICATE", a.sign(tb, certificate, key)), KeyFile: writePEM(tb, "PRIVATE KEY", private)}
}

// ReplaceWith moves another pair's files over this one's, as a renewal does.
func (p Pair) ReplaceWith(tb testing.TB, renewed Pair) {
	tb.Helper()
	for from, to := range map[string]string{renewed.CertFile: p.CertFile, renewed.KeyFile: p.KeyFile} {
		if err := os.Rename(from, to); err != nil {
			tb.Fatal(err)
		}
	}
}

func template(commonName string) *x509.Certificate {
	return &x509.Certificate{
		Subject: pkix.Name{CommonName: commonName}, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
	}
}

func newKey(tb testing.TB) *ecdsa.PrivateKey {
	tb.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		tb.Fatal(err)
	}
	return key
}

func (a *Authority) sign(tb testing.TB, certificate *x509.Certificate, key *ecdsa.PrivateKey) []byte {
	tb.Helper()
	der, err := x509.CreateCertificate(rand.Reader, certificate, a.certificate, key.Public(), a.key)
	if err != nil {
		tb.Fatal(err)
	}
	return der
}

func writePEM(tb testing.TB, kind string, der []byte) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "file.pem")
	if err := os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600); err != nil {
		tb.Fatal(err)
	}
	return path
}
