package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"ottla/drivers/protocol"
)

var _ protocol.Kafka4Groups = (*driver)(nil)

var verdicts = map[string]kgo.AckStatus{"accept": kgo.AckAccept, "release": kgo.AckRelease, "reject": kgo.AckReject}

// shareMember holds its records until the test gives its verdicts.
type shareMember struct {
	client *kgo.Client
	held   []*kgo.Record

	lock     sync.Mutex
	refusals error
}

func (m *shareMember) JoinShareGroup(r protocol.Request) error {
	keepRefusals := kgo.ShareAckCallback(func(_ *kgo.Client, results kgo.ShareAckResults) {
		m.lock.Lock()
		defer m.lock.Unlock()
		m.refusals = errors.Join(m.refusals, results.Error())
	})
	m.client = connect(kgo.ConsumeTopics(r.Topic), kgo.ShareGroup(r.Group), kgo.ClientID(r.ClientID), keepRefusals)
	return nil
}

func (m *shareMember) Acquire() ([]protocol.Delivery, error) {
	briefly, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	fetches := m.client.PollFetches(briefly)
	if err := fetches.Err(); err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return nil, err
	}
	m.held = fetches.Records()
	return protocol.Map(m.held, func(got *kgo.Record) protocol.Delivery {
		return protocol.Delivery{Record: asRecord(got), Count: got.DeliveryCount()}
	}), nil
}

func (m *shareMember) Acknowledge(r protocol.Request) error {
	for i, record := range m.held {
		record.Ack(verdicts[r.Verdicts[i]])
	}
	err := m.client.FlushAcks(ctx)
	m.lock.Lock()
	defer m.lock.Unlock()
	return errors.Join(err, m.refusals)
}

func (m *shareMember) LeaveShareGroup() error {
	defer m.client.Close()
	return m.client.LeaveGroupContext(ctx)
}
