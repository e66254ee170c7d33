// The driver for segmentio's kafka-go.
package main

import (
	"context"
	"errors"
	"io"
	"log"
	"os"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"

	"ottla/drivers/protocol"
)

var (
	ctx     = context.Background()
	brokers = os.Args[1:]
)

type driver struct {
	admin  kafka.Client
	member *kafka.Reader

	lock        sync.Mutex
	uncommitted []kafka.Message
}

func main() {
	secureDefaults()
	protocol.Serve("github.com/segmentio/kafka-go", &driver{admin: kafka.Client{Addr: kafka.TCP(brokers...)}})
}

func asRecord(got kafka.Message) protocol.Record {
	return protocol.Record{
		Partition: int32(got.Partition), Offset: got.Offset, Timestamp: got.Time.UnixMilli(), Key: got.Key, Value: got.Value,
		Headers: protocol.Map(got.Headers, func(h kafka.Header) protocol.Header { return protocol.Header(h) }),
	}
}

func (*driver) Produce(r protocol.Request) error {
	// By default the writer waits for no acknowledgement, and may send its next batch on another connection. No broker
	// keeps those in order, so the records go in one batch. They must fit its 1 MiB.
	writer := kafka.Writer{Addr: kafka.TCP(brokers...), Topic: r.Topic, BatchSize: len(r.Records)}
	if err := writer.Compression.UnmarshalText([]byte(r.Codec)); err != nil {
		return err
	}
	err := writer.WriteMessages(ctx, protocol.Map(r.Records, func(record protocol.Record) kafka.Message {
		return kafka.Message{
			Time: time.UnixMilli(record.Timestamp), Key: record.Key, Value: record.Value,
			Headers: protocol.Map(record.Headers, func(h protocol.Header) kafka.Header { return kafka.Header(h) }),
		}
	})...)
	return errors.Join(err, writer.Close())
}

func (*driver) Read(r protocol.Request) ([]protocol.Record, error) {
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers: brokers, Topic: r.Topic, Partition: int(r.Partition), ErrorLogger: log.Default(),
	})
	// Close waits for the fetch in flight, which the broker holds for 9 seconds.
	defer func() { go reader.Close() }()
	if err := reader.SetOffset(r.Offset); err != nil {
		return nil, err
	}
	records := make([]protocol.Record, r.Count)
	for i := range records {
		got, err := reader.ReadMessage(ctx)
		if err != nil {
			return nil, err
		}
		records[i] = asRecord(got)
	}
	return records, nil
}

func (*driver) OffsetAt(r protocol.Request) (int64, error) {
	leader, err := kafka.DialLeader(ctx, "tcp", brokers[0], r.Topic, int(r.Partition))
	if err != nil {
		return 0, err
	}
	defer leader.Close()
	return leader.ReadOffset(time.UnixMilli(r.Timestamp))
}

func (d *driver) Subscribe(r protocol.Request) error {
	dialer := *kafka.DefaultDialer
	dialer.ClientID = r.ClientID
	d.member = kafka.NewReader(kafka.ReaderConfig{
		Brokers: brokers, Topic: r.Topic, GroupID: r.Group, Dialer: &dialer, ErrorLogger: log.Default(),
	})
	next := d.member.FetchMessage
	if r.AutoCommit {
		next = d.member.ReadMessage
	}
	go func() {
		for {
			got, err := next(ctx)
			if errors.Is(err, io.EOF) {
				return
			} else if err != nil {
				log.Fatal(err)
			}
			d.lock.Lock()
			d.uncommitted = append(d.uncommitted, got)
			d.lock.Unlock()
			protocol.Emit(asRecord(got))
		}
	}()
	return nil
}

func (d *driver) Commit() error {
	d.lock.Lock()
	defer d.lock.Unlock()
	messages := d.uncommitted
	d.uncommitted = nil
	return d.member.CommitMessages(ctx, messages...)
}

func (d *driver) Unsubscribe() error { return d.member.Close() }

const noTransactions = protocol.Lacks("its writer has no transactions")

func (*driver) InitTransactions(protocol.Request) error { return noTransactions }
func (*driver) BeginTransaction(protocol.Request) error { return noTransactions }
func (*driver) SendOffset(protocol.Request) error       { return noTransactions }
func (*driver) EndTransaction(protocol.Request) error   { return noTransactions }

func (d *driver) ListTopics() (map[string]int, error) {
	metadata, err := d.admin.Metadata(ctx, &kafka.MetadataRequest{})
	if err != nil {
		return nil, err
	}
	counts := map[string]int{}
	for _, topic := range metadata.Topics {
		counts[topic.Name] = len(topic.Partitions)
	}
	return counts, nil
}

func (d *driver) CreateTopic(r protocol.Request) error {
	topic := kafka.TopicConfig{Topic: r.Topic, NumPartitions: int(r.Partitions), ReplicationFactor: 1}
	response, err := d.admin.CreateTopics(ctx, &kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{topic}})
	if err != nil {
		return err
	}
	return response.Errors[r.Topic]
}

func (d *driver) SetPartitionCount(r protocol.Request) error {
	topics := []kafka.TopicPartitionsConfig{{Name: r.Topic, Count: r.Partitions}}
	response, err := d.admin.CreatePartitions(ctx, &kafka.CreatePartitionsRequest{Topics: topics})
	if err != nil {
		return err
	}
	return response.Errors[r.Topic]
}

func (d *driver) DeleteTopic(r protocol.Request) error {
	response, err := d.admin.DeleteTopics(ctx, &kafka.DeleteTopicsRequest{Topics: []string{r.Topic}})
	if err != nil {
		return err
	}
	return response.Errors[r.Topic]
}

func (d *driver) TopicSetting(r protocol.Request) (string, error) {
	response, err := d.admin.DescribeConfigs(ctx, &kafka.DescribeConfigsRequest{
		Resources: []kafka.DescribeConfigRequestResource{
			{ResourceType: kafka.ResourceTypeTopic, ResourceName: r.Topic, ConfigNames: []string{r.Name}},
		},
	})
	if err != nil {
		return "", err
	}
	return response.Resources[0].ConfigEntries[0].ConfigValue, nil
}

func (d *driver) SetTopicSetting(r protocol.Request) error {
	changes := []kafka.IncrementalAlterConfigsRequestConfig{{Name: r.Name, Value: r.Value}}
	response, err := d.admin.IncrementalAlterConfigs(ctx, &kafka.IncrementalAlterConfigsRequest{
		Resources: []kafka.IncrementalAlterConfigsRequestResource{
			{ResourceType: kafka.ResourceTypeTopic, ResourceName: r.Topic, Configs: changes},
		},
	})
	if err != nil {
		return err
	}
	return response.Resources[0].Error
}

func (d *driver) ListGroups() ([]string, error) {
	response, err := d.admin.ListGroups(ctx, &kafka.ListGroupsRequest{})
	if err != nil {
		return nil, err
	}
	id := func(group kafka.ListGroupsResponseGroup) string { return group.GroupID }
	return protocol.Map(response.Groups, id), response.Error
}

func (d *driver) DescribeGroup(r protocol.Request) ([]string, error) {
	response, err := d.admin.DescribeGroups(ctx, &kafka.DescribeGroupsRequest{GroupIDs: []string{r.Group}})
	if err != nil {
		return nil, err
	}
	clientID := func(member kafka.DescribeGroupsResponseMember) string { return member.ClientID }
	return protocol.Map(response.Groups[0].Members, clientID), response.Groups[0].Error
}

func (d *driver) DeleteGroup(r protocol.Request) error {
	response, err := d.admin.DeleteGroups(ctx, &kafka.DeleteGroupsRequest{GroupIDs: []string{r.Group}})
	if err != nil {
		return err
	}
	return response.Errors[r.Group]
}

func (*driver) DeleteRecords(protocol.Request) error {
	return protocol.Lacks("it has no call to delete records")
}

func (*driver) ErrorCode(err error) (int16, bool) {
	var code kafka.Error
	found := errors.As(err, &code)
	return int16(code), found
}
