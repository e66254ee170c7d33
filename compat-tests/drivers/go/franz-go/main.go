// The driver for franz-go.
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"ottla/drivers/protocol"
)

var ctx = context.Background()

var codecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

type driver struct {
	admin    *kadm.Client
	member   *kgo.Client
	producer *kgo.Client
	session  *kgo.GroupTransactSession
	shareMember
}

func main() {
	protocol.Serve("github.com/twmb/franz-go", &driver{admin: kadm.NewClient(connect())})
}

func connect(options ...kgo.Opt) *kgo.Client {
	logger := kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelInfo, nil))
	client, err := kgo.NewClient(append(secured(options...), kgo.SeedBrokers(os.Args[1]), logger)...)
	if err != nil {
		log.Fatal(err)
	}
	return client
}

func asRecord(got *kgo.Record) protocol.Record {
	return protocol.Record{
		Partition: got.Partition, Offset: got.Offset, Timestamp: got.Timestamp.UnixMilli(), Key: got.Key, Value: got.Value,
		Headers: protocol.Map(got.Headers, func(h kgo.RecordHeader) protocol.Header { return protocol.Header(h) }),
	}
}

func (*driver) Produce(r protocol.Request) error {
	client := connect(kgo.ProducerBatchCompression(codecs[r.Codec]))
	defer client.Close()
	return client.ProduceSync(ctx, protocol.Map(r.Records, func(record protocol.Record) *kgo.Record {
		return &kgo.Record{
			Topic: r.Topic, Timestamp: time.UnixMilli(record.Timestamp), Key: record.Key, Value: record.Value,
			Headers: protocol.Map(record.Headers, func(h protocol.Header) kgo.RecordHeader { return kgo.RecordHeader(h) }),
		}
	})...).FirstErr()
}

func (*driver) Read(r protocol.Request) ([]protocol.Record, error) {
	start := map[string]map[int32]kgo.Offset{r.Topic: {r.Partition: kgo.NewOffset().At(r.Offset)}}
	options := []kgo.Opt{kgo.ConsumePartitions(start)}
	if r.ReadCommitted {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	client := connect(options...)
	defer client.Close()
	var records []*kgo.Record
	for len(records) < r.Count {
		fetches := client.PollRecords(ctx, r.Count-len(records))
		if err := fetches.Err(); err != nil {
			return nil, err
		}
		records = append(records, fetches.Records()...)
	}
	return protocol.Map(records, asRecord), nil
}

func (d *driver) OffsetAt(r protocol.Request) (int64, error) {
	offsets, err := d.admin.ListOffsetsAfterMilli(ctx, r.Timestamp, r.Topic)
	return offsets[r.Topic][r.Partition].Offset, errors.Join(err, offsets.Error())
}

func (d *driver) Subscribe(r protocol.Request) error { return d.join(r) }

func (d *driver) JoinConsumerGroup(r protocol.Request) error {
	return d.join(r, kgo.ServerSideBalancer())
}

func (d *driver) JoinByPattern(r protocol.Request) error {
	return d.join(r, kgo.ServerSideBalancer(), kgo.ConsumeRegex())
}

func (d *driver) join(r protocol.Request, options ...kgo.Opt) error {
	options = append(options, kgo.ConsumeTopics(r.Topic), kgo.ConsumerGroup(r.Group), kgo.ClientID(r.ClientID))
	if !r.AutoCommit {
		options = append(options, kgo.DisableAutoCommit())
	}
	d.member = connect(options...)
	go func() {
		for fetches := d.member.PollFetches(ctx); !fetches.IsClientClosed(); fetches = d.member.PollFetches(ctx) {
			if err := fetches.Err(); err != nil {
				log.Fatal(err)
			}
			fetches.EachRecord(func(got *kgo.Record) { protocol.Emit(asRecord(got)) })
		}
	}()
	return nil
}

func (d *driver) Commit() error { return d.member.CommitUncommittedOffsets(ctx) }

func (d *driver) Unsubscribe() error {
	defer d.member.Close()
	return d.member.LeaveGroupContext(ctx)
}

func (d *driver) ListTopics() (map[string]int, error) {
	topics, err := d.admin.ListTopics(ctx)
	counts := map[string]int{}
	for name, topic := range topics {
		counts[name] = len(topic.Partitions)
	}
	return counts, err
}

func (d *driver) CreateTopic(r protocol.Request) error {
	_, err := d.admin.CreateTopic(ctx, r.Partitions, -1, nil, r.Topic)
	return err
}

func (d *driver) SetPartitionCount(r protocol.Request) error {
	results, err := d.admin.UpdatePartitions(ctx, int(r.Partitions), r.Topic)
	return errors.Join(err, results.Error())
}

func (d *driver) DeleteTopic(r protocol.Request) error {
	_, err := d.admin.DeleteTopic(ctx, r.Topic)
	return err
}

func (d *driver) TopicSetting(r protocol.Request) (string, error) {
	resources, err := d.admin.DescribeTopicConfigs(ctx, r.Topic)
	if err != nil {
		return "", err
	}
	for _, setting := range resources[0].Configs {
		if setting.Key == r.Name {
			return setting.MaybeValue(), nil
		}
	}
	return "", errors.Join(errors.New("no such setting"), resources[0].Err)
}

func (d *driver) SetTopicSetting(r protocol.Request) error {
	results, err := d.admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: r.Name, Value: &r.Value}}, r.Topic)
	if err != nil {
		return err
	}
	return results[0].Err
}

func (d *driver) ListGroups() ([]string, error) {
	groups, err := d.admin.ListGroups(ctx)
	return groups.Groups(), err
}

func (d *driver) DescribeGroup(r protocol.Request) ([]string, error) {
	groups, err := d.admin.DescribeGroups(ctx, r.Group)
	clientID := func(member kadm.DescribedGroupMember) string { return member.ClientID }
	return protocol.Map(groups[r.Group].Members, clientID), errors.Join(err, groups.Error())
}

func (d *driver) DeleteGroup(r protocol.Request) error {
	result, err := d.admin.DeleteGroup(ctx, r.Group)
	return errors.Join(err, result.Err)
}

func (d *driver) DeleteRecords(r protocol.Request) error {
	var before kadm.Offsets
	before.AddOffset(r.Topic, r.Partition, r.Offset, -1)
	results, err := d.admin.DeleteRecords(ctx, before)
	return errors.Join(err, results.Error())
}

func (*driver) ErrorCode(err error) (int16, bool) {
	if response, ok := errors.AsType[*sr.ResponseError](err); ok {
		return int16(response.StatusCode), true
	}
	var refusal *kerr.Error
	if !errors.As(err, &refusal) {
		return 0, false
	}
	return refusal.Code, true
}
