package cluster

import (
	"fmt"
	"slices"

	"github.com/oncesim/oncesim/broker/internal/datadir"
	"github.com/oncesim/oncesim/broker/internal/metadata"
	"github.com/oncesim/oncesim/broker/internal/peer"
	"github.com/oncesim/oncesim/broker/nodeconfig"
)

// sharedSettings are those in which nodes must not differ. Otherwise what a client
// may do, or what a replica keeps, would depend on which node happens to lead.
func sharedSettings(c nodeconfig.Config) []peer.Setting {
	superUsers := slices.Compact(slices.Sorted(slices.Values(c.SuperUsers)))
	return []peer.Setting{
		{Name: "the format of data files", Value: fmt.Sprint(datadir.FormatVersion)},
		{Name: "users or their passwords", Value: fmt.Sprintf("%q", c.Users)}, // fmt sorts a map
		{Name: "whether ACLs are enforced", Value: fmt.Sprint(c.EnforceACLs)},
		{Name: "super users", Value: fmt.Sprintf("%q", superUsers)},
		{Name: "whether Write on a group grants Read", Value: fmt.Sprint(c.GroupWriteGrantsRead)},
		{Name: "topic defaults", Value: fmt.Sprint(metadata.Resolve(c.TopicDefaults, nil))},
	}
}
