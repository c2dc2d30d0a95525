package sasl

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	franz "github.com/twmb/franz-go/pkg/sasl"
	franzplain "github.com/twmb/franz-go/pkg/sasl/plain"
	franzscram "github.com/twmb/franz-go/pkg/sasl/scram"
	"pgregory.net/rapid"
)

func newServer(seed uint64, iterations int) *Server {
	return NewServer(map[string]string{"alice": "secret", "a=b,c": "pâss wörd"}, iterations, rand.New(rand.NewPCG(seed, 0)))
}

func client(mechanism, user, password, actAs string) franz.Mechanism {
	auth := franzscram.Auth{Zid: actAs, User: user, Pass: password, Nonce: []byte("steady")}
	switch mechanism {
	case scramSHA256:
		return auth.AsSha256Mechanism()
	case scramSHA512:
		return auth.AsSha512Mechanism()
	}
	return franzplain.Auth{Zid: actAs, User: user, Pass: password}.AsMechanism()
}

// logIn runs franz-go's side against ours, and returns the user, what the
// client sent and the server's error.
func logIn(t *testing.T, s *Server, m franz.Mechanism) (string, []string, error) {
	t.Helper()
	conversation, _ := s.Start(m.Name())
	session, message, err := m.Authenticate(t.Context(), "")
	var sent []string
	for done := false; !done && err == nil; {
		sent = append(sent, string(message))
		reply, refusal := conversation.Step(message)
		if refusal != nil {
			return conversation.User(), sent, refusal
		}
		done, message, err = session.Challenge(reply)
	}
	if err != nil {
		t.Fatalf("the client rejected the server: %v", err)
	}
	return conversation.User(), sent, nil
}

func TestLogIn(t *testing.T) {
	s := newServer(1, 4096)
	for _, mechanism := range Mechanisms() {
		for _, tc := range []struct {
			user, password, actAs string
			want                  error
		}{
			{"alice", "secret", "", nil},
			{"alice", "secret", "alice", nil},
			{"a=b,c", "pâss wörd", "", nil},
			{"alice", "secreT", "", ErrCredentials},
			{"nobody", "secret", "", ErrCredentials},
			{"alice", "secret", "root", errImpersonate},
		} {
			user, _, err := logIn(t, s, client(mechanism, tc.user, tc.password, tc.actAs))
			if !errors.Is(err, tc.want) || (user == tc.user) != (tc.want == nil) {
				t.Errorf("%s %+v: got %q, %v", mechanism, tc, user, err)
			}
		}
	}
	if _, ok := s.Start("GSSAPI"); ok {
		t.Error("an unknown mechanism was started")
	}
}

func TestUnknownUserHasNoEmptyPassword(t *testing.T) {
	c, _ := newServer(1, 1).Start(plain)
	if _, err := c.Step([]byte("\x00nobody\x00")); !errors.Is(err, ErrCredentials) {
		t.Errorf("got %v", err)
	}
	if _, err := c.Step([]byte("\x00alice\x00secret")); err == nil || c.User() != "" {
		t.Error("a conversation went on after it failed")
	}
}

func TestSeedDecidesTheConversation(t *testing.T) {
	transcript := func(seed uint64) []string {
		_, sent, _ := logIn(t, newServer(seed, 4096), client(scramSHA256, "alice", "secret", ""))
		return sent
	}
	if first := transcript(1); !slices.Equal(first, transcript(1)) || slices.Equal(first, transcript(2)) {
		t.Error("equal seeds must give equal conversations, and different seeds different ones")
	}
}

func TestProofIsGoodOnlyOnce(t *testing.T) {
	s := newServer(1, 4096)
	_, sent, _ := logIn(t, s, client(scramSHA256, "alice", "secret", ""))
	c, _ := s.Start(scramSHA256)
	if _, err := c.Step([]byte(sent[0])); err != nil {
		t.Fatal(err)
	}
	if _, err := c.Step([]byte(sent[1])); !errors.Is(err, ErrCredentials) {
		t.Errorf("got %v", err)
	}
}

func TestChallengeDoesNotTellWhoExists(t *testing.T) {
	s := newServer(1, 1)
	salt := func(user string) string {
		c, _ := s.Start(scramSHA256)
		reply, err := c.Step([]byte("n,,n=" + user + ",r=x"))
		if err != nil {
			t.Fatalf("%s: %v", user, err)
		}
		return strings.SplitN(string(reply), ",", 2)[1]
	}
	known, unknown := salt("alice"), salt("nobody")
	for n := range 2 * maxDecoys {
		salt(fmt.Sprint(n))
	}
	if len(known) != len(unknown) || known == unknown || salt("alice") != known || salt("nobody") != unknown {
		t.Errorf("the salts %q and %q must look alike, differ, and stay the same", known, unknown)
	}
	if len(s.derived) > maxDecoys+4 {
		t.Errorf("%d keys are cached", len(s.derived))
	}
}

func TestNoiseNeverAuthenticates(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"n,,", "n=alice", ",", "r=x", "c=biws", "p=", "AAAA", "\x00", "alice", "=", "a=", "\xff", strings.Repeat("x", MaxMessageBytes)})
	s := newServer(1, 1)
	rapid.Check(t, func(t *rapid.T) {
		c, _ := s.Start(rapid.SampledFrom(Mechanisms()).Draw(t, "mechanism"))
		for range 3 {
			_, _ = c.Step([]byte(strings.Join(rapid.SliceOf(pieces).Draw(t, "message"), "")))
		}
		if c.User() != "" {
			t.Fatalf("authenticated as %q", c.User())
		}
	})
}
