package serve_test

import (
	"context"
	"fmt"
	"net"
	"os"

	"github.com/oncesim/oncesim/broker/serve"
)

func Example() {
	dir, err := os.MkdirTemp("", "cluster")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	err = serve.Run(ctx, serve.Options{Dir: dir, Nodes: 1, Listen: freeAddress()}, func(addresses []string) {
		fmt.Println("nodes serving:", len(addresses))
		stop()
	})
	fmt.Println("stopped with", err)
	// Output:
	// nodes serving: 1
	// stopped with <nil>
}

func freeAddress() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}
