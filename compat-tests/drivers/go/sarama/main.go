// The driver for sarama.
package main

import (
	"context"
	"errors"
	"log"
	"maps"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"ottla/drivers/protocol"
)

var brokers = os.Args[1:]

type driver struct {
	client   sarama.Client
	admin    sarama.ClusterAdmin
	group    sarama.ConsumerGroup
	session  atomic.Pointer[sarama.ConsumerGroupSession]
	stop     context.CancelFunc
	stopped  chan error
	producer sarama.SyncProducer
}

func main() {
	sarama.Logger = log.Default()
	client, err := sarama.NewClient(brokers, newConfig())
	if err != nil {
		log.Fatal(err)
	}
	admin, err := sarama.NewClusterAdminFromClient(client)
	if err != nil {
		log.Fatal(err)
	}
	protocol.Serve("github.com/IBM/sarama", &driver{client: client, admin: admin})
}

func asRecord(got *sarama.ConsumerMessage) protocol.Record {
	return protocol.Record{
		Partition: got.Partition, Offset: got.Offset, Timestamp: got.Timestamp.UnixMilli(), Key: got.Key, Value: got.Value,
		Headers: protocol.Map(got.Headers, func(h *sarama.RecordHeader) protocol.Header {
			return protocol.Header{Key: string(h.Key), Value: h.Value}
		}),
	}
}

func (*driver) Produce(r protocol.Request) error {
	config := newConfig()
	// A SyncProducer refuses to start without this.
	config.Producer.Return.Successes = true
	if err := config.Producer.Compression.UnmarshalText([]byte(r.Codec)); err != nil {
		return err
	}
	producer, err := sarama.NewSyncProducer(brokers, config)
	if err != nil {
		return err
	}
	err = producer.SendMessages(protocol.Map(r.Records, func(record protocol.Record) *sarama.ProducerMessage {
		return &sarama.ProducerMessage{
			Topic: r.Topic, Timestamp: time.UnixMilli(record.Timestamp),
			Key: sarama.ByteEncoder(record.Key), Value: sarama.ByteEncoder(record.Value),
			Headers: protocol.Map(record.Headers, func(h protocol.Header) sarama.RecordHeader {
				return sarama.RecordHeader{Key: []byte(h.Key), Value: h.Value}
			}),
		}
	}))
	return errors.Join(err, producer.Close())
}

func (*driver) Read(r protocol.Request) ([]protocol.Record, error) {
	config := newConfig()
	if r.ReadCommitted {
		config.Consumer.IsolationLevel = sarama.ReadCommitted
	}
	consumer, err := sarama.NewConsumer(brokers, config)
	if err != nil {
		return nil, err
	}
	partition, err := consumer.ConsumePartition(r.Topic, r.Partition, r.Offset)
	if err != nil {
		return nil, err
	}
	records := make([]protocol.Record, r.Count)
	for i := range records {
		records[i] = asRecord(<-partition.Messages())
	}
	return records, errors.Join(partition.Close(), consumer.Close())
}

func (d *driver) OffsetAt(r protocol.Request) (int64, error) {
	return d.client.GetOffset(r.Topic, r.Partition, r.Timestamp)
}

func (d *driver) Subscribe(r protocol.Request) (err error) {
	config := newConfig()
	config.ClientID = r.ClientID
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Enable = r.AutoCommit
	if d.group, err = sarama.NewConsumerGroup(brokers, r.Group, config); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	d.stop, d.stopped = stop, make(chan error)
	go func() {
		// Consume returns at each rebalance.
		for ctx.Err() == nil {
			if err := d.group.Consume(ctx, []string{r.Topic}, d); err != nil && ctx.Err() == nil {
				log.Fatal(err)
			}
		}
		d.stopped <- d.group.Close()
	}()
	return nil
}

func (d *driver) Setup(session sarama.ConsumerGroupSession) error {
	d.session.Store(&session)
	return nil
}

func (*driver) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for got := range claim.Messages() {
		session.MarkMessage(got, "")
		protocol.Emit(asRecord(got))
	}
	return nil
}

func (*driver) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (d *driver) Commit() error {
	(*d.session.Load()).Commit()
	return nil
}

func (d *driver) Unsubscribe() error {
	d.stop()
	return <-d.stopped
}

func (d *driver) ListTopics() (map[string]int, error) {
	topics, err := d.admin.ListTopics()
	counts := map[string]int{}
	for name, topic := range topics {
		counts[name] = int(topic.NumPartitions)
	}
	return counts, err
}

func (d *driver) CreateTopic(r protocol.Request) error {
	return d.admin.CreateTopic(r.Topic, &sarama.TopicDetail{NumPartitions: r.Partitions, ReplicationFactor: 1}, false)
}

func (d *driver) SetPartitionCount(r protocol.Request) error {
	return d.admin.CreatePartitions(r.Topic, r.Partitions, nil, false)
}

func (d *driver) DeleteTopic(r protocol.Request) error { return d.admin.DeleteTopic(r.Topic) }

func (d *driver) TopicSetting(r protocol.Request) (string, error) {
	resource := sarama.ConfigResource{Type: sarama.TopicResource, Name: r.Topic, ConfigNames: []string{r.Name}}
	settings, err := d.admin.DescribeConfig(resource)
	if err != nil {
		return "", err
	}
	return settings[0].Value, nil
}

func (d *driver) SetTopicSetting(r protocol.Request) error {
	change := sarama.IncrementalAlterConfigsEntry{Operation: sarama.IncrementalAlterConfigsOperationSet, Value: &r.Value}
	changes := map[string]sarama.IncrementalAlterConfigsEntry{r.Name: change}
	return d.admin.IncrementalAlterConfig(sarama.TopicResource, r.Topic, changes, false)
}

func (d *driver) ListGroups() ([]string, error) {
	groups, err := d.admin.ListConsumerGroups()
	return slices.AppendSeq([]string{}, maps.Keys(groups)), err
}

func (d *driver) DescribeGroup(r protocol.Request) ([]string, error) {
	groups, err := d.admin.DescribeConsumerGroups([]string{r.Group})
	if err != nil {
		return nil, err
	}
	members := slices.Collect(maps.Values(groups[0].Members))
	return protocol.Map(members, func(member *sarama.GroupMemberDescription) string { return member.ClientId }), nil
}

func (d *driver) DeleteGroup(r protocol.Request) error { return d.admin.DeleteConsumerGroup(r.Group) }

func (d *driver) DeleteRecords(r protocol.Request) error {
	return d.admin.DeleteRecords(r.Topic, map[int32]int64{r.Partition: r.Offset})
}

func (*driver) ErrorCode(err error) (int16, bool) {
	var code sarama.KError
	found := errors.As(err, &code)
	return int16(code), found
}
