package managed

import "github.com/twmb/franz-go/pkg/kerr"

// These are spelled out because this code is also compiled with the franz-go of a
// user's application, whose package kerr may be too old to have them.
var (
	errInvalidRegex    = &kerr.Error{Message: "INVALID_REGULAR_EXPRESSION", Code: 128}
	errInvalidTopology = &kerr.Error{Message: "STREAMS_INVALID_TOPOLOGY", Code: 130}
)
