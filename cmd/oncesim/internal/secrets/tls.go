package secrets

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"

	"github.com/oncesim/oncesim/broker/serve/textfile"
)

// LoadTLS builds a client's settings from PEM files. Without caFile the system's
// authorities are trusted; certFile and keyFile are for brokers that demand a
// client certificate.
func LoadTLS(caFile, certFile, keyFile string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if caFile != "" {
		authorities, err := textfile.Read(caFile)
		if err != nil {
			return nil, fmt.Errorf("--tls-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("--tls-ca: %s holds no PEM certificate", caFile)
		}
	}
	if certFile == "" && keyFile == "" {
		return config, nil
	}
	if certFile == "" || keyFile == "" {
		return nil, errors.New("a client certificate needs both --tls-cert and --tls-key")
	}
	chain, chainErr := textfile.Read(certFile)
	key, keyErr := textfile.Read(keyFile)
	if err := errors.Join(chainErr, keyErr); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", certFile, keyFile, err)
	}
	config.Certificates = []tls.Certificate{pair}
	return config, nil
}
