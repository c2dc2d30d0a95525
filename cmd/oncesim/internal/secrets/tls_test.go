package secrets

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestCertificatesAsPeopleSaveThem(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(certErr, keyErr); err != nil {
		t.Fatal(err)
	}
	save := func(kind string, content []byte) string {
		text := string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}))
		return writeFile(t, filepath.Join(t.TempDir(), "file.pem"), "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n"))
	}
	certFile, keyFile := save("CERTIFICATE", cert), save("PRIVATE KEY", key)
	config, err := LoadTLS(certFile, certFile, keyFile)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := config.Certificates[0].Leaf.Verify(x509.VerifyOptions{Roots: config.RootCAs}); err != nil {
		t.Errorf("the authority does not trust itself: %v", err)
	}
	_, err = LoadTLS(keyFile, "", "")
	wantError(t, "a key for an authority", err, "holds no PEM certificate")
	_, err = LoadTLS("", certFile, "")
	wantError(t, "no key", err, "needs both")
}
