package client

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/xdg-go/scram"
)

// Login is a SASL identity. Mechanism is PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.
type Login struct {
	Mechanism, User, Password string
	// MinIterations is the least SCRAM cost accepted from a broker (4,096).
	MinIterations int
}

func (cn *conn) login(l Login) error {
	answer, err := cn.roundTrip(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: l.Mechanism}, cn.client.cfg.RequestTimeout)
	if err == nil {
		err = kerr.ErrorForCode(answer.(*kmsg.SASLHandshakeResponse).ErrorCode)
	}
	if err == nil {
		switch l.Mechanism {
		case "PLAIN":
			_, err = cn.authenticate("\x00" + l.User + "\x00" + l.Password)
		case "SCRAM-SHA-256":
			err = cn.scram(scram.SHA256, l)
		case "SCRAM-SHA-512":
			err = cn.scram(scram.SHA512, l)
		default:
			err = kerr.UnsupportedSaslMechanism
		}
	}
	if err != nil {
		return fmt.Errorf("logging in as %s by %s: %w", l.User, l.Mechanism, err)
	}
	return nil
}

func (cn *conn) scram(hash scram.HashGeneratorFcn, l Login) error {
	// Kafka does not normalise names and passwords.
	user, err := hash.NewClientUnprepped(l.User, l.Password, "")
	if err != nil {
		return err
	}
	if l.MinIterations > 0 {
		user = user.WithMinIterations(l.MinIterations)
	}
	random := cn.client.h.Rand()
	talk := user.WithNonceGenerator(func() string {
		return fmt.Sprintf("%016x%016x", random.Uint64(), random.Uint64())
	}).NewConversation()
	for challenge := ""; ; {
		message, err := talk.Step(challenge)
		if err != nil || talk.Done() {
			return err
		}
		if challenge, err = cn.authenticate(message); err != nil {
			return err
		}
	}
}

func (cn *conn) authenticate(message string) (string, error) {
	req := &kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte(message)}
	answer, err := cn.roundTrip(req, cn.client.cfg.RequestTimeout)
	if err != nil {
		return "", err
	}
	resp := answer.(*kmsg.SASLAuthenticateResponse)
	return string(resp.SASLAuthBytes), kerr.ErrorForCode(resp.ErrorCode)
}
