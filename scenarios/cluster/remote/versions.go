package remote

import (
	"cmp"
	"errors"

	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
)

// Usage is the part of the protocol that the workload last planned on the cluster will use.
func (c *Cluster) Usage() client.Usage { return c.usage }

func usageOf(v workload.Values, work workload.Plan) client.Usage {
	u := client.Usage{Offsets: len(work.Groups()) > 0, Others: work.OtherRequests}
	u.Zstd = v["codec"] == "zstd" || v["codec"] == "mixed"
	if work.Traffic.Transactions {
		u.TransactionVersion = v.IntOr("txn-version", 2)
	}
	if work.Traffic.Groups {
		u.Members = cmp.Or(work.Traffic.GroupProtocol, client.ClassicProtocol)
		u.StaticMembers = v["static-members"] == "on"
	}
	return u
}

// checkVersions refuses a broker that lacks what the run needs. One that does
// not answer is left for the run to meet.
func (c *Cluster) checkVersions(address string) error {
	err := c.direct(c.ctx, []string{address}, func(scout *client.Client) error {
		return scout.TryCheckVersions(address, c.usage)
	})
	if errors.Is(err, client.ErrUnsupported) {
		return err
	}
	return nil
}
