// Package protocol is the driver protocol (see ../../README.md), for the drivers in Go.
package protocol

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"runtime/debug"
	"sync"
)

// Driver has a method for each operation. While subscribed, it calls Emit for each record.
type Driver interface {
	Produce(Request) error
	Read(Request) ([]Record, error)
	OffsetAt(Request) (int64, error)

	Subscribe(Request) error
	Commit() error
	Unsubscribe() error

	InitTransactions(Request) error
	BeginTransaction(Request) error
	SendOffset(Request) error
	EndTransaction(Request) error

	ListTopics() (map[string]int, error)
	CreateTopic(Request) error
	SetPartitionCount(Request) error
	DeleteTopic(Request) error
	TopicSetting(Request) (string, error)
	SetTopicSetting(Request) error
	ListGroups() ([]string, error)
	DescribeGroup(Request) ([]string, error)
	DeleteGroup(Request) error
	DeleteRecords(Request) error

	// ErrorCode is the broker's error code, if the error carries one.
	ErrorCode(error) (int16, bool)
}

// Kafka4Groups is for a Driver whose client has the consumer protocol and share groups.
type Kafka4Groups interface {
	JoinConsumerGroup(Request) error
	JoinByPattern(Request) error

	JoinShareGroup(Request) error
	Acquire() ([]Delivery, error)
	Acknowledge(Request) error
	LeaveShareGroup() error
}

// RegistryClient is for a Driver whose client has a library for the schema registry.
type RegistryClient interface {
	Registry(Request) (any, error)
}

// Request has the fields of every operation; each sends only its own.
type Request struct {
	Op, Topic, Codec, Group, Name, Value string
	Partition, Partitions                int32
	Offset, Timestamp                    int64
	Count                                int
	Records                              []Record
	ClientID                             string `json:"client_id"`
	AutoCommit                           bool   `json:"auto_commit"`
	ReadCommitted                        bool   `json:"read_committed"`
	TransactionalID                      string `json:"transactional_id"`
	Values, Verdicts                     []string
	Commit                               bool
	URL, Call, Subject                   string
	Schema                               Schema
	Orders                               json.RawMessage
}

// Schema is what a registry is given.
type Schema struct {
	Format, Text string
	References   []Reference
}

// Reference names a registered schema that another one uses.
type Reference struct {
	Name, Subject string
	Version       int
}

// Record is one record. A nil key or value is Kafka's null.
type Record struct {
	Partition int32    `json:"partition"`
	Offset    int64    `json:"offset"`
	Timestamp int64    `json:"timestamp"`
	Key       []byte   `json:"key"`
	Value     []byte   `json:"value"`
	Headers   []Header `json:"headers,omitempty"`
}

// Delivery is a record that a share consumer holds.
type Delivery struct {
	Record Record `json:"record"`
	Count  int32  `json:"count"`
}

// Header travels as a pair.
type Header struct {
	Key   string
	Value []byte
}

func (h Header) MarshalJSON() ([]byte, error) {
	return json.Marshal([]string{h.Key, base64.StdEncoding.EncodeToString(h.Value)})
}

func (h *Header) UnmarshalJSON(text []byte) error {
	return json.Unmarshal(text, &[]any{&h.Key, &h.Value})
}

// Lacks is the error for something that the client has no way to do.
type Lacks string

func (l Lacks) Error() string { return string(l) }

// Serve answers requests until stdin ends. The client's version is that of the named module.
func Serve(module string, driver Driver) {
	input := json.NewDecoder(os.Stdin)
	for {
		var request Request
		if err := input.Decode(&request); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		answer, err := handle(module, driver, request)
		var lack Lacks
		switch {
		case err == nil:
			write("ok", answer)
		case errors.As(err, &lack):
			write("lacks", lack)
		default:
			failure := map[string]any{"message": err.Error()}
			if code, ok := driver.ErrorCode(err); ok {
				failure["code"] = code
			}
			write("error", failure)
		}
	}
}

// Emit reports a record that the subscribed consumer got.
func Emit(record Record) { write("record", record) }

// Map converts each item. The result is never nil, which JSON would show as null.
func Map[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func handle(module string, driver Driver, request Request) (any, error) {
	switch request.Op {
	case "version":
		return Version(module)
	case "produce":
		return nil, driver.Produce(request)
	case "read":
		return driver.Read(request)
	case "offset_at":
		return driver.OffsetAt(request)
	case "subscribe":
		return nil, driver.Subscribe(request)
	case "commit":
		return nil, driver.Commit()
	case "unsubscribe":
		return nil, driver.Unsubscribe()
	case "init_transactions":
		return nil, driver.InitTransactions(request)
	case "begin_transaction":
		return nil, driver.BeginTransaction(request)
	case "send_offset":
		return nil, driver.SendOffset(request)
	case "end_transaction":
		return nil, driver.EndTransaction(request)
	case "list_topics":
		return driver.ListTopics()
	case "create_topic":
		return nil, driver.CreateTopic(request)
	case "set_partition_count":
		return nil, driver.SetPartitionCount(request)
	case "delete_topic":
		return nil, driver.DeleteTopic(request)
	case "topic_setting":
		return driver.TopicSetting(request)
	case "set_topic_setting":
		return nil, driver.SetTopicSetting(request)
	case "list_groups":
		return driver.ListGroups()
	case "describe_group":
		return driver.DescribeGroup(request)
	case "delete_group":
		return nil, driver.DeleteGroup(request)
	case "delete_records":
		return nil, driver.DeleteRecords(request)
	case "join_consumer_group", "join_by_pattern", "join_share_group", "acquire", "acknowledge", "leave_share_group":
		if groups, ok := driver.(Kafka4Groups); ok {
			return handleKafka4Groups(groups, request)
		}
		return nil, Lacks("it has only classic groups")
	case "registry":
		if client, ok := driver.(RegistryClient); ok {
			return client.Registry(request)
		}
	}
	return nil, fmt.Errorf("unknown operation %q", request.Op)
}

func handleKafka4Groups(driver Kafka4Groups, request Request) (any, error) {
	switch request.Op {
	case "join_consumer_group":
		return nil, driver.JoinConsumerGroup(request)
	case "join_by_pattern":
		return nil, driver.JoinByPattern(request)
	case "join_share_group":
		return nil, driver.JoinShareGroup(request)
	case "acquire":
		return driver.Acquire()
	case "acknowledge":
		return nil, driver.Acknowledge(request)
	case "leave_share_group":
		return nil, driver.LeaveShareGroup()
	}
	return nil, fmt.Errorf("unknown operation %q", request.Op)
}

// Version is that of a module in this binary.
func Version(module string) (string, error) {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, dependency := range build.Deps {
			if dependency.Path == module {
				return dependency.Version[1:], nil
			}
		}
	}
	return "", fmt.Errorf("%s is not in this binary", module)
}

var outputLock sync.Mutex

func write(kind string, body any) {
	outputLock.Lock()
	defer outputLock.Unlock()
	if err := json.NewEncoder(os.Stdout).Encode(map[string]any{kind: body}); err != nil {
		log.Fatal(err)
	}
}
