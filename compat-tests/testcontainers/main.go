// Starts an image with Testcontainers' Kafka module, produces a value, and prints what it consumes.
//
// Arguments: IMAGE VALUE
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/modules/kafka"
	"github.com/twmb/franz-go/pkg/kgo"
)

const topic = "orders"

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), 90*time.Second)
	defer cancel()

	container, err := kafka.Run(ctx, os.Args[1], kafka.WithClusterID("test-cluster"))
	if err == nil {
		err = roundTrip(ctx, container, os.Args[2])
	}
	// The module's shell passes no signal on, so a gentle stop would only wait out its ten seconds.
	if err := errors.Join(err, testcontainers.TerminateContainer(container, testcontainers.StopTimeout(0))); err != nil {
		log.Fatal(err)
	}
}

func roundTrip(ctx context.Context, container *kafka.KafkaContainer, value string) error {
	brokers, err := container.Brokers(ctx)
	if err != nil {
		return err
	}
	client, err := kgo.NewClient(
		kgo.SeedBrokers(brokers...), kgo.AllowAutoTopicCreation(), kgo.ConsumerGroup("readers"))
	if err != nil {
		return err
	}
	defer client.Close()

	if err := client.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr(); err != nil {
		return err
	}
	client.AddConsumeTopics(topic)
	fetches := client.PollFetches(ctx)
	fetches.EachRecord(func(record *kgo.Record) { fmt.Println(string(record.Value)) })
	return fetches.Err()
}
