package wire

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/sim/host"
)

// logDirName stands for the node's data folder, whose path only its host knows.
const logDirName = "/data"

const firstLogDirsError = 3

// describeLogDirs leaves out partitions that do not exist, as Kafka does.
func (c *connection) describeLogDirs(request *kmsg.DescribeLogDirsRequest) kmsg.Response {
	response := kmsg.NewPtrDescribeLogDirsResponse()
	if refused := c.admit(c.authorizeCluster(kmsg.ACLOperationDescribe)); refused.Err != nil {
		response.ErrorCode = refused.Err.Code
		if request.Version < firstLogDirsError && refused.Err == c.api.unavailable {
			c.hangUp = true // since an empty list would read as a denial
			return nil
		}
		return response
	}
	dir := kmsg.NewDescribeLogDirsResponseDir()
	dir.Dir = logDirName
	if meter, ok := c.host.Disk().(host.SpaceMeter); ok {
		if free, total, err := meter.Space(); err == nil && total > 0 {
			dir.UsableBytes, dir.TotalBytes = free, total
		}
	}
	asked := map[partitionRef]bool{}
	for _, topic := range request.Topics {
		for _, index := range topic.Partitions {
			asked[partitionRef{topicRef{name: topic.Topic}, index}] = true
		}
	}
	for _, r := range c.node.Replicas() {
		if request.Topics != nil && !asked[partitionRef{topicRef{name: r.Topic.Name}, r.Index}] {
			continue
		}
		if n := len(dir.Topics); n == 0 || dir.Topics[n-1].Topic != r.Topic.Name {
			dir.Topics = append(dir.Topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: r.Topic.Name})
		}
		topic := &dir.Topics[len(dir.Topics)-1]
		described := kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: r.Index, Size: r.Log.Bytes()}
		topic.Partitions = append(topic.Partitions, described)
	}
	response.Dirs = append(response.Dirs, dir)
	return response
}
