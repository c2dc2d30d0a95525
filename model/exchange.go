package model

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Wire is the request of an [Exchange].
type Wire struct {
	// Key and Version are those of the request's header.
	Key     int16 `json:"key"`
	Version int16 `json:"version"`
	// Request is what follows that header.
	Request []byte `json:"request,omitzero"`
	// Broker is the address that it went to.
	Broker string `json:"broker,omitzero"`
	// Principal is such as "User:alice" if ACLs bind the client, and otherwise empty.
	Principal string `json:"principal,omitzero"`
	// Password is set on a connection that has yet to log in, and says whether the client's is the right one.
	Password Password `json:"password,omitzero"`
}

// Password is what a client that has yet to log in is about to offer.
type Password string

// The kinds of password.
const (
	RightPassword Password = "right"
	WrongPassword Password = "wrong"
)

// Messages decodes an [Exchange]. The response is nil if none came.
func (op *Op) Messages() (kmsg.Request, kmsg.Response, error) {
	w := op.Wire
	if w == nil {
		return nil, nil, errors.New(`expected "wire" in this exchange`)
	}
	request := kmsg.RequestForKey(w.Key)
	switch {
	case request == nil || w.Version < 0 || w.Version > request.MaxVersion():
		return nil, nil, fmt.Errorf("expected a request of Kafka's, found key %d in version %d", w.Key, w.Version)
	case w.Password != "" && w.Password != RightPassword && w.Password != WrongPassword:
		return nil, nil, fmt.Errorf("expected password %q or %q, found %q", RightPassword, WrongPassword, w.Password)
	case (op.Outcome == OK) != (op.Response != nil):
		return nil, nil, errors.New(`expected a "response" if the outcome is "ok", and only then`)
	}
	request.SetVersion(w.Version)
	if err := request.ReadFrom(w.Request); err != nil {
		return nil, nil, fmt.Errorf("expected a whole %s request: %w", kmsg.NameForKey(w.Key), err)
	}
	if op.Response == nil {
		return request, nil, nil
	}
	response := request.ResponseKind()
	if err := response.ReadFrom(op.Response); err != nil {
		return nil, nil, fmt.Errorf("expected a whole %s response: %w", kmsg.NameForKey(w.Key), err)
	}
	return request, response, nil
}
