// Serves franz-go's kfake on one port, as a point of comparison for the benchmark.
package main

import (
	"flag"
	"log"

	"github.com/twmb/franz-go/pkg/kfake"
)

func main() {
	port := flag.Int("port", 0, "the port to listen on, at 127.0.0.1")
	flag.Parse()
	if _, err := kfake.NewCluster(kfake.Ports(*port)); err != nil {
		log.Fatal(err)
	}
	select {}
}
