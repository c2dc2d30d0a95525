package serve

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/broker/serve/textfile"
)

// loadTLS returns the settings for accepting and for dialling peers, or nils.
func (o Options) loadTLS(configs []broker.Config) (server, client *tls.Config, err error) {
	if o.CertFile == "" && o.KeyFile == "" && o.CAFile == "" {
		return nil, nil, nil
	}
	if o.CertFile == "" || o.KeyFile == "" {
		return nil, nil, errors.New("TLS needs both --tls-cert and --tls-key")
	}
	chain, err := textfile.Read(o.CertFile)
	if err != nil {
		return nil, nil, fmt.Errorf("--tls-cert: %w", err)
	}
	key, err := textfile.Read(o.KeyFile)
	if err != nil {
		return nil, nil, fmt.Errorf("--tls-key: %w", err)
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, nil, fmt.Errorf("%s and %s: %w", o.CertFile, o.KeyFile, err)
	}
	roots, err := o.roots(chain)
	if err != nil {
		return nil, nil, err
	}
	// A node dials itself too, so a certificate that it would reject is better
	// reported now than as a cluster that never becomes ready.
	intermediates := x509.NewCertPool()
	intermediates.AppendCertsFromPEM(chain)
	for _, config := range configs {
		hostname, _, _ := net.SplitHostPort(config.Nodes[config.NodeID-1])
		if _, err := pair.Leaf.Verify(x509.VerifyOptions{DNSName: hostname, Roots: roots, Intermediates: intermediates}); err != nil {
			return nil, nil, fmt.Errorf("%s does not serve for node %d at %s: %w", o.CertFile, config.NodeID, hostname, err)
		}
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12},
		&tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS13}, nil
}

func (o Options) roots(chain []byte) (*x509.CertPool, error) {
	if o.CAFile == "" {
		roots, err := x509.SystemCertPool()
		if err != nil {
			return nil, fmt.Errorf("reading the system's authorities: %w; add --tls-ca", err)
		}
		roots.AppendCertsFromPEM(chain)
		return roots, nil
	}
	authorities, err := textfile.Read(o.CAFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-ca: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(authorities) {
		return nil, fmt.Errorf("--tls-ca: %s holds no PEM certificate", o.CAFile)
	}
	return roots, nil
}
