package verify_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/oncesim/oncesim/broker/serve"
	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/scenarios/verify"
)

// selfSigned writes one file with a certificate for loopback and its key.
func selfSigned(t *testing.T) string {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	path := filepath.Join(t.TempDir(), "node.pem")
	if err := errors.Join(certErr, keyErr, os.WriteFile(path, text, 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTLS(t *testing.T) {
	t.Parallel()
	certificate := selfSigned(t)
	bootstrap, _ := startNodeWith(t, serve.Options{CertFile: certificate, KeyFile: certificate})
	run := func(authority string, reach time.Duration) (*verify.Result, error) {
		config := &tls.Config{RootCAs: x509.NewCertPool()}
		if text, err := os.ReadFile(authority); err != nil || !config.RootCAs.AppendCertsFromPEM(text) {
			t.Fatalf("%s holds no certificate: %v", authority, err)
		}
		return verify.Run(t.Context(), quick(t), verify.Options{Bootstrap: bootstrap, TLS: config, Reach: reach})
	}
	if result, err := run(certificate, time.Minute); err != nil || result.Verdict != checker.OK {
		t.Errorf("got %v, %v", result, err)
	}
	_, err := run(selfSigned(t), time.Second)
	wantError(t, err, "cannot reach the cluster")
}
