// Package sasl is the server's side of SASL PLAIN, SCRAM-SHA-256 and
// SCRAM-SHA-512. It does no I/O and imports nothing of ours.
package sasl

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/xdg-go/scram"
)

const (
	plain       = "PLAIN"
	scramSHA256 = "SCRAM-SHA-256"
	scramSHA512 = "SCRAM-SHA-512"

	// MaxMessageBytes bounds one message from a client.
	MaxMessageBytes = 4096
)

// ErrCredentials is the one answer to a wrong password and to an unknown user.
var ErrCredentials = errors.New("invalid username or password")

// Mechanisms lists the names that Start accepts.
func Mechanisms() []string { return []string{plain, scramSHA256, scramSHA512} }

// Conversation authenticates one connection.
type Conversation interface {
	// Step answers the client's next message. An error ends the conversation, and
	// its text is fit to send to the client.
	Step(message []byte) (reply []byte, err error)
	// User is who the client has proved to be, or "" until it has.
	User() string
}

// Server holds one node's users. Like all code on a host, it is used by one
// task at a time.
type Server struct {
	users      map[string]string
	iterations int
	random     *rand.Rand

	saltKey []byte
	derived map[account]scram.StoredCredentials
}

// NewServer takes a map of names to passwords. Nonces and salts come from
// random, so a simulated run replays. It draws and derives nothing until a
// client needs it.
func NewServer(users map[string]string, iterations int, random *rand.Rand) *Server {
	return &Server{users: users, iterations: iterations, random: random}
}

// Start begins a conversation, or reports false if the mechanism is unknown.
func (s *Server) Start(mechanism string) (Conversation, bool) {
	switch mechanism {
	case plain:
		return &plainConversation{server: s}, true
	case scramSHA256:
		return &scramConversation{server: s, mechanism: mechanism, hash: scram.SHA256}, true
	case scramSHA512:
		return &scramConversation{server: s, mechanism: mechanism, hash: scram.SHA512}, true
	}
	return nil, false
}

func (s *Server) randomBytes(words int) []byte {
	var b []byte
	for range words {
		b = binary.BigEndian.AppendUint64(b, s.random.Uint64())
	}
	return b
}

var (
	errOver        = errors.New("the SASL conversation is over")
	errTooLong     = fmt.Errorf("a SASL message may have %d bytes", MaxMessageBytes)
	errImpersonate = errors.New("the authorization id differs from the username")
)

type plainConversation struct {
	server *Server
	over   bool
	user   string
}

func (c *plainConversation) User() string { return c.user }

func (c *plainConversation) Step(message []byte) ([]byte, error) {
	if c.over {
		return nil, errOver
	}
	c.over = true
	if len(message) > MaxMessageBytes {
		return nil, errTooLong
	}
	fields := strings.Split(string(message), "\x00")
	if len(fields) != 3 || fields[1] == "" {
		return nil, errors.New("a PLAIN message is an authorization id, a username and a password, separated by NUL")
	}
	actAs, user, offered := fields[0], fields[1], fields[2]
	if actAs != "" && actAs != user {
		return nil, errImpersonate
	}
	// Comparing hashes takes the same time whatever the password's length.
	password, known := c.server.users[user]
	want, got := sha256.Sum256([]byte(password)), sha256.Sum256([]byte(offered))
	if subtle.ConstantTimeCompare(want[:], got[:]) != 1 || !known {
		return nil, ErrCredentials
	}
	c.user = user
	return nil, nil
}
