package wire

import (
	"crypto/sha256"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/sasl"
)

// failedLoginDelay slows the guessing of passwords, as it does in Kafka.
const failedLoginDelay = 100 * time.Millisecond

func (c *connection) saslHandshake(request *kmsg.SASLHandshakeRequest) kmsg.Response {
	response := kmsg.NewPtrSASLHandshakeResponse()
	if c.sasl != nil {
		response.SupportedMechanisms = sasl.Mechanisms()
	}
	var known bool
	switch {
	case c.authenticated || c.login != nil:
		response.ErrorCode = kerr.IllegalSaslState.Code
	default:
		c.login, known = c.sasl.Start(request.Mechanism)
		c.bareTokens = request.Version == 0
		if !known {
			response.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		}
	}
	c.hangUp = response.ErrorCode != 0 && !c.authenticated
	return response
}

func (c *connection) saslAuthenticate(request *kmsg.SASLAuthenticateRequest) kmsg.Response {
	response := kmsg.NewPtrSASLAuthenticateResponse()
	if c.login == nil {
		response.ErrorCode, response.ErrorMessage = answer(declined(kerr.IllegalSaslState, "no SASL conversation is under way"))
		c.hangUp = !c.authenticated
		return response
	}
	reply, err := c.stepLogin(request.SASLAuthBytes)
	if err != nil {
		failure := declined(kerr.SaslAuthenticationFailed, "Authentication failed: %v", err)
		response.ErrorCode, response.ErrorMessage = answer(failure)
	}
	response.SASLAuthBytes = reply
	return response
}

// serveBareToken serves a frame that follows version 0 of the handshake. It has no
// header, and a failure is told only by hanging up.
func (c *connection) serveBareToken(token []byte) error {
	reply, err := c.stepLogin(token)
	if err != nil {
		return errHungUp
	}
	return c.conn.Write(kbin.AppendBytes(nil, reply))
}

func (c *connection) stepLogin(token []byte) (reply []byte, err error) {
	// This step may derive a SCRAM key, which hashes a block for each iteration.
	c.node.Work.Spend(sha256.BlockSize * c.node.Config.SCRAMIterations)
	reply, err = c.login.Step(token)
	if err != nil {
		if c.host.Tracing() {
			c.host.Trace("authentication-failed", "remote", c.conn.RemoteAddress(), "error", err.Error())
		}
		c.host.Sleep(failedLoginDelay)
		c.hangUp = true
		return nil, err
	}
	if user := c.login.User(); user != "" {
		c.user, c.authenticated, c.login = user, true, nil
	}
	return reply, nil
}
