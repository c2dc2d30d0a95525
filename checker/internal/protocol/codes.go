package protocol

import "github.com/twmb/franz-go/pkg/kerr"

// This code is also compiled with the franz-go of a user's application, whose
// package kerr may be too old to know these.
var (
	errInvalidRegex         = &kerr.Error{Message: "INVALID_REGULAR_EXPRESSION", Code: 128}
	errInvalidTopology      = &kerr.Error{Message: "STREAMS_INVALID_TOPOLOGY", Code: 130}
	errInvalidTopologyEpoch = &kerr.Error{Message: "STREAMS_INVALID_TOPOLOGY_EPOCH", Code: 131}
	errTopologyFenced       = &kerr.Error{Message: "STREAMS_TOPOLOGY_FENCED", Code: 132}
)

// errorFor returns the one value that stands for a code, or nil for success.
func errorFor(code int16) *kerr.Error {
	for _, err := range []*kerr.Error{errInvalidRegex, errInvalidTopology, errInvalidTopologyEpoch, errTopologyFenced} {
		if err.Code == code {
			return err
		}
	}
	return kerr.TypedErrorForCode(code)
}
