// The transfer worker (see ../../README.md) on franz-go, which uses transaction version 2.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const maxTransfersAtOnce = 5

var ctx = context.Background()

func main() {
	bootstrap, name, run := os.Args[1], os.Args[2], os.Args[3]
	go func() {
		_, err := io.Copy(io.Discard, os.Stdin)
		check(err)
		os.Exit(0)
	}()
	session := connect(bootstrap, name)
	for number := 0; ; number++ {
		transaction, ending := fmt.Sprintf("%s-%d", run, number), kgo.TryCommit
		if number%5 == 0 {
			transaction, ending = transaction+"-doomed", kgo.TryAbort
		}
		book(session, nextTransfers(session), transaction)
		// Unless it commits, this also rewinds the consumer.
		committed, err := session.End(ctx, ending)
		check(err)
		if committed {
			fmt.Println(transaction)
		}
	}
}

func connect(bootstrap, name string) *kgo.GroupTransactSession {
	session, err := kgo.NewGroupTransactSession(
		kgo.SeedBrokers(strings.Split(bootstrap, ",")...),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, nil)),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
		kgo.MetadataMinAge(50*time.Millisecond),
		kgo.TransactionalID(name),
		kgo.TransactionTimeout(10*time.Minute),
		kgo.ProducerLinger(0),
		kgo.ConsumerGroup("bank"),
		kgo.InstanceID(name),
		kgo.Balancers(kgo.RangeBalancer()),
		kgo.HeartbeatInterval(200*time.Millisecond),
		kgo.ConsumeTopics("transfers"),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(500*time.Millisecond),
	)
	check(err)
	// Aborts what the last run left open. Until then its pending offsets would hold up the consumer.
	_, _, err = session.Client().ProducerID(ctx)
	check(err)
	return session
}

func nextTransfers(session *kgo.GroupTransactSession) []*kgo.Record {
	for {
		fetches := session.PollRecords(ctx, maxTransfersAtOnce)
		if err := fetches.Err(); err != nil {
			log.Print(err)
		}
		if transfers := fetches.Records(); len(transfers) > 0 {
			return transfers
		}
	}
}

func book(session *kgo.GroupTransactSession, transfers []*kgo.Record, transaction string) {
	check(session.Begin())
	var entries []*kgo.Record
	for _, transfer := range transfers {
		entry := fmt.Appendf(nil, "%s %s %d", transfer.Value, transaction, len(transfers))
		for _, ledger := range []string{"debits", "credits"} {
			entries = append(entries, &kgo.Record{Topic: ledger, Key: transfer.Value, Value: entry})
		}
	}
	check(session.ProduceSync(ctx, entries...).FirstErr())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
