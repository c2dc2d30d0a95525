package client

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/internal/requests"
	"github.com/oncesim/oncesim/sim/host"
)

// Config is what all users of one client share.
type Config struct {
	// ID is the client id in request headers, and the client's name in the history.
	ID string
	// Bootstrap lists the addresses of some brokers.
	Bootstrap []string
	// Login is used if it has a User.
	Login Login
	// RequestTimeout is how long to wait for an answer before abandoning the connection (30 s).
	RequestTimeout time.Duration
	// FetchSessions has consumers name only the partitions that changed since their last fetch.
	FetchSessions bool
	// LeaderHints has producers go to the leader that a refusal names.
	LeaderHints bool
	// Clock times the results that callers record (the host's). Nothing else reads it.
	Clock func() time.Duration
	// Recorder, if set, is given the requests by which refusals are judged. The clients that share
	// a transactional id or a group must all have it, or none.
	Recorder *model.Recorder
	// OnRetry, if set, hears the cause of each retry.
	OnRetry func(error)
}

// Partition names a partition of a topic.
type Partition struct {
	Topic string
	Index int32
}

func (p Partition) String() string { return fmt.Sprintf("%s/%d", p.Topic, p.Index) }

// Compare orders partitions by topic, then by index.
func (p Partition) Compare(q Partition) int {
	return cmp.Or(cmp.Compare(p.Topic, q.Topic), cmp.Compare(p.Index, q.Index))
}

// Client holds connections and what is known of the cluster. Any number of
// tasks of its host may use it.
type Client struct {
	h         host.Host
	cfg       Config
	formatter *kmsg.RequestFormatter
	idle      map[string][]*conn
	failedAt  map[string]time.Duration
	cluster
	features
	// passes counts the seeks of all consumers.
	passes int64
	// recordedSessions is the recorder's own view of the fetch sessions.
	recordedSessions requests.FetchSessions
}

// New returns a client, which connects when it is first used.
func New(h host.Host, cfg Config) *Client {
	cfg.RequestTimeout = cmp.Or(cfg.RequestTimeout, 30*time.Second)
	if cfg.Clock == nil {
		cfg.Clock = h.Now
	}
	return &Client{
		h:         h,
		cfg:       cfg,
		formatter: kmsg.NewRequestFormatter(kmsg.FormatterClientID(cfg.ID)),
		idle:      map[string][]*conn{},
		failedAt:  map[string]time.Duration{},
		cluster:   newCluster(cfg.Bootstrap),
		features:  features{epoch: -1},

		recordedSessions: requests.FetchSessions{},
	}
}

// Close closes the connections that are not in use. The client stays usable.
func (c *Client) Close() {
	for _, address := range sortedKeys(c.idle) {
		for _, cn := range c.idle[address] {
			cn.Close()
		}
	}
	clear(c.idle)
}

// networkError is an attempt that got no answer.
type networkError struct {
	address string
	cause   error
	// sent is false if the request never left the client.
	sent bool
}

func (e *networkError) Error() string { return fmt.Sprintf("%s: %v", e.address, e.cause) }
func (e *networkError) Unwrap() error { return e.cause }

func isNetwork(err error) bool {
	_, ok := errors.AsType[*networkError](err)
	return ok
}

// Retriable reports whether the same request may succeed later.
func Retriable(err error) bool {
	return isNetwork(err) || kerr.IsRetriable(err) || errors.Is(err, kerr.ConcurrentTransactions)
}

// InDoubt reports whether an attempt that ended in err may still take effect.
func InDoubt(err error) bool {
	if network, ok := errors.AsType[*networkError](err); ok {
		return network.sent
	}
	if _, ok := errors.AsType[*routeError](err); ok {
		return false
	}
	return requests.InDoubt(err) || errors.Is(err, ErrMalformed)
}

// IsAny reports whether err is one of the targets.
func IsAny(err error, targets ...error) bool {
	for _, target := range targets {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}

const (
	firstBackoff   = 20 * time.Millisecond
	longestBackoff = 500 * time.Millisecond
)

// backoff is the pause after the given number of failures in a row, with jitter.
func (c *Client) backoff(failures int) time.Duration {
	pause := min(firstBackoff<<min(failures-1, 10), longestBackoff)
	return pause*4/5 + time.Duration(c.h.Rand().Int64N(int64(pause*2/5)))
}

func (c *Client) noteRetry(err error) {
	if c.cfg.OnRetry != nil {
		c.cfg.OnRetry(err)
	}
	if c.h.Tracing() {
		c.h.Trace("retry", "cause", err.Error())
	}
}

// Retry repeats attempt until it succeeds or fails for good.
func (c *Client) Retry(attempt func() error) error {
	for failures := 1; ; failures++ {
		err := attempt()
		if err == nil || !Retriable(err) {
			return err
		}
		c.noteRetry(err)
		c.h.Sleep(c.backoff(failures))
	}
}

func millis(d time.Duration) int32 { return int32(d / time.Millisecond) }

// byTopic calls add for each run of neighbouring partitions that share a topic.
func byTopic(partitions []Partition, add func(topic string, indexes []int32)) {
	for len(partitions) > 0 {
		topic := partitions[0].Topic
		var indexes []int32
		for len(partitions) > 0 && partitions[0].Topic == topic {
			indexes, partitions = append(indexes, partitions[0].Index), partitions[1:]
		}
		add(topic, indexes)
	}
}

// worst keeps, of the errors in one response, the one that decides what to do next.
func worst(err error, code int16) error {
	next := kerr.ErrorForCode(code)
	if next == nil || errors.Is(next, kerr.OperationNotAttempted) || (err != nil && !Retriable(err)) {
		return err
	}
	return next
}

// errorOfPartitions returns the error of a coordinator's response that must answer for so many partitions.
func errorOfPartitions(resp kmsg.Response, partitions int) (err error) {
	codes := requests.Codes(resp)
	for _, code := range codes {
		err = worst(err, code)
	}
	switch name := kmsg.NameForKey(resp.Key()); {
	case err != nil:
		return err
	case len(codes) != partitions:
		return fmt.Errorf("%w to %s: it answers for %d partitions of %d", ErrMalformed, name, len(codes), partitions)
	case slices.Contains(codes, kerr.OperationNotAttempted.Code):
		return fmt.Errorf("%w to %s: a partition was not attempted, though none failed", ErrMalformed, name)
	}
	return nil
}

// checkOffset refuses what no log can hold. -1 stands for no offset.
func checkOffset(offset int64) error {
	const most = 1 << 61
	if offset < -1 || offset > most {
		return fmt.Errorf("%w: it holds the offset %d", ErrMalformed, offset)
	}
	return nil
}
