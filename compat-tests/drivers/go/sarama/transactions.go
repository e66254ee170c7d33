package main

import (
	"github.com/IBM/sarama"

	"ottla/drivers/protocol"
)

func (d *driver) InitTransactions(r protocol.Request) (err error) {
	config := newConfig()
	config.Producer.Transaction.ID = r.TransactionalID
	// A transactional SyncProducer refuses to start without these.
	config.Producer.Return.Successes = true
	config.Producer.Idempotent = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Net.MaxOpenRequests = 1
	d.producer, err = sarama.NewSyncProducer(brokers, config)
	return err
}

func (d *driver) BeginTransaction(r protocol.Request) error {
	if err := d.producer.BeginTxn(); err != nil {
		return err
	}
	return d.producer.SendMessages(protocol.Map(r.Values, func(value string) *sarama.ProducerMessage {
		return &sarama.ProducerMessage{Topic: r.Topic, Value: sarama.StringEncoder(value)}
	}))
}

func (d *driver) SendOffset(r protocol.Request) error {
	offsets := map[string][]*sarama.PartitionOffsetMetadata{r.Topic: {{Offset: r.Offset, LeaderEpoch: -1}}}
	return d.producer.AddOffsetsToTxn(offsets, r.Group)
}

func (d *driver) EndTransaction(r protocol.Request) error {
	if r.Commit {
		return d.producer.CommitTxn()
	}
	return d.producer.AbortTxn()
}
