// Package tlsconfig turns certificate files into TLS settings, and follows the files as they are renewed.
package tlsconfig

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"

	"stompgate/internal/smallfile"
)

const maxFileMiB = 8

// Server serves whatever the pair holds at the time of each handshake.
func Server(pair *KeyPair) *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return pair.current(), nil },
	}
}

// Client trusts only the CAs in caFile, or the system's if that is "". It offers the pair, if not nil, to a server that asks.
func Client(caFile string, pair *KeyPair) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if pair != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return pair.current(), nil }
	}
	if caFile == "" {
		return config, nil
	}
	authorities, err := smallfile.ReadText(caFile, maxFileMiB)
	if err != nil {
		return nil, err
	}
	config.RootCAs = x509.NewCertPool()
	if !config.RootCAs.AppendCertsFromPEM(authorities) {
		return nil, fmt.Errorf("%s has no certificate in PEM form (-----BEGIN CERTIFICATE-----)", caFile)
	}
	return config, nil
}
