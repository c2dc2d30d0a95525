package sasl

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"

	"github.com/xdg-go/scram"
)

// maxDecoys bounds the cached keys of users that do not exist.
const maxDecoys = 1024

type account struct{ mechanism, user string }

type scramConversation struct {
	server    *Server
	mechanism string
	hash      scram.HashGeneratorFcn
	steps     *scram.ServerConversation
	over      bool
	user      string
}

func (c *scramConversation) User() string { return c.user }

func (c *scramConversation) Step(message []byte) (reply []byte, err error) {
	switch {
	case c.over:
		return nil, errOver
	case len(message) > MaxMessageBytes:
		err = errTooLong
	case c.steps == nil:
		reply, err = c.challenge(string(message))
	default:
		reply, err = c.checkProof(string(message))
	}
	c.over = err != nil || c.user != ""
	return reply, err
}

func (c *scramConversation) challenge(clientFirst string) ([]byte, error) {
	server, err := c.hash.NewServer(c.credentials)
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", c.mechanism, err)
	}
	c.steps = server.WithNonceGenerator(func() string {
		return base64.RawURLEncoding.EncodeToString(c.server.randomBytes(3))
	}).NewConversation()
	reply, err := c.steps.Step(clientFirst)
	if err != nil {
		return nil, fmt.Errorf("malformed %s message: %w", c.mechanism, err)
	}
	if actAs := c.steps.AuthzID(); actAs != "" && actAs != c.steps.Username() {
		return nil, errImpersonate
	}
	return []byte(reply), nil
}

func (c *scramConversation) checkProof(clientFinal string) ([]byte, error) {
	reply, err := c.steps.Step(clientFinal)
	if _, known := c.server.users[c.steps.Username()]; err != nil || !c.steps.Valid() || !known {
		return nil, ErrCredentials
	}
	c.user = c.steps.Username()
	return []byte(reply), nil
}

// credentials derives a user's keys at first use. An unknown user gets a decoy
// with a steady salt, derived and cached like any other, so that neither the
// challenge nor its delay tells who exists.
func (c *scramConversation) credentials(user string) (scram.StoredCredentials, error) {
	s, key := c.server, account{c.mechanism, user}
	if stored, ok := s.derived[key]; ok {
		return stored, nil
	}
	if s.saltKey == nil {
		s.saltKey = s.randomBytes(4)
	}
	if s.derived == nil || len(s.derived) >= 2*len(s.users)+maxDecoys {
		s.derived = map[account]scram.StoredCredentials{}
	}
	password, known := s.users[user]
	if !known {
		password = hex.EncodeToString(s.saltKey)
	}
	// Kafka's clients do not apply SASLprep, so neither may the server.
	client, err := c.hash.NewClientUnprepped(user, password, "")
	if err != nil {
		return scram.StoredCredentials{}, fmt.Errorf("deriving a key: %w", err)
	}
	salt := hmac.New(sha256.New, s.saltKey)
	salt.Write([]byte(c.mechanism + "\x00" + user))
	stored, err := client.GetStoredCredentialsWithError(scram.KeyFactors{Salt: string(salt.Sum(nil)), Iters: s.iterations})
	if err != nil {
		return scram.StoredCredentials{}, fmt.Errorf("deriving a key: %w", err)
	}
	s.derived[key] = stored
	return stored, nil
}
