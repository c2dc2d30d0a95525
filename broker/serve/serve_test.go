package serve

import (
	"bytes"
	"context"
	"crypto/ed25519"
	cryptorand "crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/oncesim/oncesim/broker"
)

// patience bounds waits that take a moment on an idle machine.
const patience = time.Minute

type syncBuffer struct {
	sync.Mutex
	text strings.Builder
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.Lock()
	defer b.Unlock()
	return b.text.String()
}

// testOptions picks ports below those that the kernel gives to outgoing connections.
func testOptions(t *testing.T, nodes int) (Options, *syncBuffer) {
	log := &syncBuffer{}
	o := Options{
		Dir: t.TempDir(), Nodes: nodes, Logger: slog.New(slog.NewTextHandler(log, nil)),
		Broker: broker.Config{AutoCreateTopics: true, InternalPartitions: 1, Tick: 20 * time.Millisecond, ElectionTicks: 25},
	}
	for len(o.Advertise) < nodes {
		if l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", 10_000+rand.IntN(9000))); err == nil {
			defer l.Close()
			o.Advertise = append(o.Advertise, l.Addr().String())
		}
	}
	return o, log
}

// start returns once the cluster is ready. stop demands a clean end.
func start(t *testing.T, o Options) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	ready, ended := make(chan struct{}), make(chan error, 1)
	go func() { ended <- Run(ctx, o, func([]string) { close(ready) }) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Errorf("serve ended with %v", err)
		}
	})
	t.Cleanup(stop)
	select {
	case <-ready:
	case err := <-ended:
		ended <- nil
		t.Fatalf("serve ended with %v", err)
	case <-time.After(patience):
		t.Fatal("not ready")
	}
	return stop
}

func newClient(t *testing.T, o Options, more ...kgo.Opt) (context.Context, *kgo.Client) {
	t.Helper()
	client, err := kgo.NewClient(append(more, kgo.SeedBrokers(o.Advertise...), kgo.AllowAutoTopicCreation(),
		kgo.DefaultProduceTopic("t"), kgo.MetadataMinAge(20*time.Millisecond), kgo.UnknownTopicRetries(-1))...)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(func() { cancel(); client.Close() })
	return ctx, client
}

func commit(t *testing.T, o Options, value string, more ...kgo.Opt) {
	t.Helper()
	ctx, client := newClient(t, o, append(more, kgo.TransactionalID("id"), kgo.ProducerBatchCompression(kgo.NoCompression()))...)
	defer client.Close()
	err := client.BeginTransaction()
	err = errors.Join(err, client.ProduceSync(ctx, kgo.StringRecord(value)).FirstErr())
	if err = errors.Join(err, client.EndTransaction(ctx, kgo.TryCommit)); err != nil {
		t.Fatal(err)
	}
}

func wantFirstRecord(t *testing.T, o Options, want string, more ...kgo.Opt) {
	t.Helper()
	ctx, client := newClient(t, o, append(more, kgo.ConsumeTopics("t"), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(100*time.Millisecond))...)
	defer client.Close()
	fetches := client.PollRecords(ctx, 1)
	if records := fetches.Records(); len(records) != 1 || string(records[0].Value) != want {
		t.Fatalf("read %v (%v), want %q", records, fetches.Err(), want)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never: ", what)
		}
	}
}

// selfSigned writes a certificate for an IP address, and returns a pool that trusts it.
func selfSigned(t *testing.T, o *Options, ip net.IP) *x509.CertPool {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{IPAddresses: []net.IP{ip}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(cryptorand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	if err = errors.Join(err, keyErr); err != nil {
		t.Fatal(err)
	}
	dir, certPEM := t.TempDir(), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	o.CertFile = writeFile(t, filepath.Join(dir, "cert.pem"), string(certPEM))
	o.KeyFile = writeFile(t, filepath.Join(dir, "key.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(certPEM)
	return pool
}

func TestSecuredClusterKeepsACommitThroughARestart(t *testing.T) {
	t.Parallel()
	o, log := testOptions(t, 3)
	o.Broker.Users = map[string]string{"alice": "hunter2"}
	secure := kgo.DialTLSConfig(&tls.Config{RootCAs: selfSigned(t, &o, net.IPv4(127, 0, 0, 1))})
	alice := kgo.SASL(scram.Auth{User: "alice", Pass: "hunter2"}.AsSha512Mechanism())
	stop := start(t, o)
	commit(t, o, "kept", secure, alice)
	stop()
	start(t, o)
	wantFirstRecord(t, o, "kept", secure, alice)

	ctx, guest := newClient(t, o, secure, kgo.SASL(scram.Auth{User: "alice", Pass: "hunter3"}.AsSha256Mechanism()))
	if err := guest.Ping(ctx); !errors.Is(err, kerr.SaslAuthenticationFailed) {
		t.Errorf("with a wrong password: %v", err)
	}
	if ctx, bare := newClient(t, o, alice); bare.Ping(ctx) == nil {
		t.Error("a client without TLS was served")
	}
	if text := log.String(); !strings.Contains(text, "level=WARN msg=authentication-failed") || strings.Contains(text, "hunter") {
		t.Errorf("the log must have the failed login and no password:\n%s", text)
	}
}

func TestADamagedReplicaIsRepairedWhileItsNodeRuns(t *testing.T) {
	t.Parallel()
	o, log := testOptions(t, 3)
	o.Broker.CleanupInterval, o.Broker.CheckpointBytes = 50*time.Millisecond, 1
	start(t, o)
	const value = "a value to find on disk"
	commit(t, o, value)
	holders := func() (paths []string) {
		all, _ := filepath.Glob(filepath.Join(nodeFolder(o.Dir, 2), "*-data-*"))
		for _, path := range all {
			if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(value)) {
				paths = append(paths, path)
			}
		}
		return paths
	}
	eventually(t, "the record reaches node 2", func() bool { return len(holders()) == 1 })
	if err := os.Truncate(holders()[0], 1); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the repair", func() bool { return strings.Contains(log.String(), "msg=repaired node=2") })
	eventually(t, "node 2 has the record again", func() bool { return len(holders()) == 1 })
	wantFirstRecord(t, o, value)
	if text := log.String(); !strings.Contains(text, "WARN msg=damaged node=2") || strings.Contains(text, "msg=exited") {
		t.Errorf("the log must tell of the damage, and of no exit:\n%s", log)
	}
}

func TestLimitsEndOneConnectionOnly(t *testing.T) {
	t.Parallel()
	o, log := testOptions(t, 1)
	o.Broker.MaxConnections, o.Broker.MaxFrameBytes, o.Broker.MaxDecompressedBytes = 8, 4096, 10_000
	start(t, o)
	const apiVersions = "\x00\x00\x00\x0a\x00\x12\x00\x00\x00\x00\x00\x01\xff\xff"
	var open []net.Conn
	answers := func(frame string) bool {
		conn, err := net.Dial("tcp", o.Advertise[0])
		if err != nil {
			t.Fatal(err)
		}
		open = append(open, conn)
		_ = conn.SetDeadline(time.Now().Add(patience))
		_, _ = io.WriteString(conn, frame)
		_, err = conn.Read(make([]byte, 1))
		if errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("%q got neither an answer nor a hang-up", frame)
		}
		return err == nil
	}
	if answers("\x00\x00\x10\x01") || answers("\x00\x00\x00\x02\x00\x12") {
		t.Error("a frame that is too long or malformed was answered")
	}
	served := 0
	for range 12 {
		if answers(apiVersions) {
			served++
		}
	}
	for _, conn := range open {
		// The node's own hang-up shows that it has freed the place.
		_ = conn.(*net.TCPConn).CloseWrite()
		_, _ = io.Copy(io.Discard, conn)
		conn.Close()
	}
	if served != 8 || !strings.Contains(log.String(), "the limit of 8 connections") {
		t.Errorf("%d connections were served at once:\n%s", served, log)
	}

	commit(t, o, "still serving")
	ctx, client := newClient(t, o, kgo.ProducerBatchCompression(kgo.GzipCompression()))
	if err := client.ProduceSync(ctx, kgo.SliceRecord(make([]byte, 20_000))).FirstErr(); err == nil || ctx.Err() != nil {
		t.Errorf("a batch that inflates past the limit: %v", err)
	}
}

func TestFailureToStartIsNamed(t *testing.T) {
	t.Parallel()
	run := func(o Options) error {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		return Run(ctx, o, func([]string) { cancel() })
	}
	o, _ := testOptions(t, 3)
	o.Broker.TopicDefaults = map[string]string{"segment.bytes": "1"}
	wantError(t, "a bad default", run(o), "segment.bytes")
	o.Broker.TopicDefaults = nil
	selfSigned(t, &o, net.IPv4(127, 0, 0, 2))
	wantError(t, "another host's certificate", run(o), "does not serve for node 1 at 127.0.0.1")
	if entries, _ := os.ReadDir(o.Dir); len(entries) > 0 {
		t.Errorf("bad options left %v behind", entries)
	}

	o.CertFile, o.KeyFile = "", ""
	taken, err := net.Listen("tcp", o.Advertise[1])
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	wantError(t, "a taken port", run(o), "node 2: listening on "+o.Advertise[1])
	if entries, _ := os.ReadDir(o.Dir); len(entries) > 0 {
		t.Errorf("a taken port left %v behind", entries)
	}
}
