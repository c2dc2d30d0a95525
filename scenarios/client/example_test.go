package client_test

import (
	"fmt"
	"time"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// One transaction is aborted and one committed, and a consumer gets only the second.
func Example() {
	must := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	world := sim.New(1, sim.Config{})
	defer world.Close()
	node := world.Machine("node-1")
	brokers := []string{node.Address(9092)}
	_, err := broker.Start(node.Start().Host(), broker.Config{NodeID: 1, Nodes: brokers})
	must(err)

	world.Machine("shop").Run(func(h host.Host) {
		c := client.New(h, client.Config{ID: "shop", Bootstrap: brokers})
		must(c.CreateTopics(client.Topic{Name: "orders", Partitions: 1}))
		orders := client.Partition{Topic: "orders"}

		producer := c.NewProducer(client.ProducerConfig{TransactionalID: "till"})
		must(producer.Init().Err)
		producer.Send(&client.Batch{Partition: orders, Records: []client.Record{{Value: []byte("coffee")}}})
		producer.Flush(0)
		must(producer.Abort().Err)
		producer.Send(&client.Batch{Partition: orders, Records: []client.Record{{Value: []byte("tea")}}})
		must(producer.Commit().Err)

		consumer := c.NewConsumer(client.ConsumerConfig{MaxWait: time.Second})
		consumer.Seek(orders, 0)
		for {
			for _, fetched := range consumer.Poll(time.Second) {
				must(fetched.Err)
				for _, r := range fetched.Records {
					fmt.Printf("%s at offset %d\n", r.Value, r.Offset)
				}
			}
		}
	})
	world.RunUntil(5 * time.Second)
	// Output: tea at offset 2
}
