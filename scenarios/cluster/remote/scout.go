package remote

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/sim/host"
	"github.com/oncesim/oncesim/sim/host/oshost"
)

const (
	requestTimeout = 5 * time.Second
	reachRetry     = 100 * time.Millisecond
)

// direct runs use on a client that lives outside the world, where no fault strikes
// it and no trigger counts its requests. It blocks, but not past the end of ctx.
func (c *Cluster) direct(ctx context.Context, bootstrap []string, use func(*client.Client) error) error {
	h, err := oshost.New(oshost.Options{ClientTLS: c.options.TLS})
	if err != nil {
		return err
	}
	defer h.Stop()
	defer context.AfterFunc(ctx, h.Kill)()
	config := client.Config{
		ID: c.prefix + "scout", Bootstrap: bootstrap, Login: c.login,
		RequestTimeout: min(c.options.Reach, requestTimeout), Clock: h.Now,
	}
	if ended := h.Do(func() { err = use(client.New(h, config)) }); ended != nil {
		return errors.Join(context.Cause(ctx), h.Wait())
	}
	return err
}

// reach tries each bootstrap address in turn, until one answers or refuses for good.
func (c *Cluster) reach(ctx context.Context) (survey client.Survey, err error) {
	giveUp := time.Now().Add(c.options.Reach)
	for attempt := 0; ; attempt++ {
		address := c.bootstrap[attempt%len(c.bootstrap)]
		err = c.direct(ctx, []string{address}, func(scout *client.Client) (err error) {
			survey, err = scout.TrySurvey(address)
			return err
		})
		if err == nil || ctx.Err() != nil {
			return survey, err
		}
		if !client.Retriable(err) || time.Now().After(giveUp) {
			return survey, unreachable(strings.Join(c.bootstrap, ","), err)
		}
		time.Sleep(reachRetry)
	}
}

func unreachable(addresses string, err error) error {
	hint := ""
	switch {
	case errors.Is(err, host.ErrRefused):
		err = host.ErrRefused // the rest only repeats the address
	case errors.Is(err, kerr.IllegalSaslState):
		return fmt.Errorf("the cluster at %s takes no login there (%s); expected no --user",
			addresses, kerr.IllegalSaslState.Message)
	case client.Retriable(err):
		hint = "; check whether it expects TLS or SASL"
	}
	return fmt.Errorf("cannot reach the cluster at %s: %w%s", addresses, err, hint)
}

// warmUp waits for the coordinators, which a new Kafka cluster makes only at first
// use. That can take most of a short run. The run itself will meet any error again.
func (c *Cluster) warmUp() {
	const group, transaction = 0, 1
	ctx, cancel := context.WithTimeout(c.ctx, c.options.Reach)
	defer cancel()
	_ = c.direct(ctx, c.bootstrap, func(scout *client.Client) error {
		for _, kind := range []int8{group, transaction} {
			request := &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: c.prefix, CoordinatorType: kind}
			_ = scout.Retry(func() error {
				response, err := client.TryAny[*kmsg.FindCoordinatorResponse](scout, request)
				if err != nil {
					return err
				}
				return kerr.ErrorForCode(response.ErrorCode)
			})
		}
		return nil
	})
}
