package wire

import (
	"crypto/sha256"
	"time"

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
	case request.Version == 0:
		// After it the client would send bare tokens in place of requests.
		response.ErrorCode = kerr.UnsupportedVersion.Code
	default:
		if c.login, known = c.sasl.Start(request.Mechanism); !known {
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
	// This step may derive a SCRAM key, which hashes a block for each iteration.
	c.node.Work.Spend(sha256.BlockSize * c.node.Config.SCRAMIterations)
	reply, err := c.login.Step(request.SASLAuthBytes)
	if err != nil {
		if c.host.Tracing() {
			c.host.Trace("authentication-failed", "remote", c.conn.RemoteAddress(), "error", err.Error())
		}
		c.host.Sleep(failedLoginDelay)
		response.ErrorCode, response.ErrorMessage = answer(declined(kerr.SaslAuthenticationFailed, "Authentication failed: %v", err))
		c.hangUp = true
		return response
	}
	if user := c.login.User(); user != "" {
		c.user, c.authenticated, c.login = user, true, nil
	}
	response.SASLAuthBytes = reply
	return response
}
