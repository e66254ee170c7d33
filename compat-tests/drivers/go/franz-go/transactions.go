package main

import (
	"errors"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"

	"ottla/drivers/protocol"
)

func (d *driver) InitTransactions(r protocol.Request) (err error) {
	id := kgo.TransactionalID(r.TransactionalID)
	if r.Group == "" {
		d.producer = connect(id)
	} else {
		// Only a session puts offsets in a transaction, and only those that it has consumed.
		d.session, err = kgo.NewGroupTransactSession(secured(
			id, kgo.SeedBrokers(os.Args[1]), kgo.ConsumerGroup(r.Group), kgo.ConsumeTopics(r.Topic),
		)...)
		if err != nil {
			return err
		}
		d.producer = d.session.Client()
	}
	_, _, err = d.producer.ProducerID(ctx)
	return err
}

func (d *driver) BeginTransaction(r protocol.Request) error {
	begin := d.producer.BeginTransaction
	if d.session != nil {
		begin = d.session.Begin
	}
	if err := begin(); err != nil {
		return err
	}
	return d.producer.ProduceSync(ctx, protocol.Map(r.Values, func(value string) *kgo.Record {
		return &kgo.Record{Topic: r.Topic, Value: []byte(value)}
	})...).FirstErr()
}

func (d *driver) SendOffset(r protocol.Request) error {
	for {
		fetches := d.session.PollRecords(ctx, 1)
		if err := fetches.Err(); err != nil {
			return err
		}
		if got := fetches.Records(); len(got) > 0 && got[0].Offset+1 >= r.Offset {
			return nil
		}
	}
}

func (d *driver) EndTransaction(r protocol.Request) error {
	if d.session == nil {
		return d.producer.EndTransaction(ctx, kgo.TransactionEndTry(r.Commit))
	}
	committed, err := d.session.End(ctx, kgo.TransactionEndTry(r.Commit))
	if err == nil && committed != r.Commit {
		return errors.New("the session aborted the transaction")
	}
	return err
}
