package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/bufbuild/protocompile"
	"github.com/hamba/avro/v2"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"ottla/drivers/protocol"
)

type order struct {
	ID       int `json:"id" avro:"id"`
	Customer struct {
		Name string `json:"name" avro:"name"`
	} `json:"customer" avro:"customer"`
}

// Registry makes a new client for each call, so that no answer comes from a cache.
func (d *driver) Registry(r protocol.Request) (any, error) {
	registry, err := sr.NewClient(sr.URLs(r.URL))
	if err != nil {
		return nil, err
	}
	switch r.Call {
	case "version":
		return protocol.Version("github.com/twmb/franz-go/pkg/sr")
	case "register":
		return register(registry, r.Subject, r.Schema)
	case "send":
		return nil, send(registry, r)
	case "receive":
		return d.receive(registry, r)
	case "manage":
		manage(registry, r.Subject)
		return nil, nil
	}
	return nil, fmt.Errorf("unknown call %q", r.Call)
}

func register(registry *sr.Client, subject string, given protocol.Schema) (int, error) {
	schema := sr.Schema{Schema: given.Text}
	if err := schema.Type.UnmarshalText([]byte(given.Format)); err != nil {
		return 0, err
	}
	schema.References = protocol.Map(given.References, func(r protocol.Reference) sr.SchemaReference {
		return sr.SchemaReference(r)
	})
	created, err := registry.CreateSchema(ctx, subject, schema)
	return created.ID, err
}

func send(registry *sr.Client, r protocol.Request) error {
	id, err := register(registry, r.Topic+"-value", r.Schema)
	if err != nil {
		return err
	}
	serde, err := serdeFor(registry, id)
	if err != nil {
		return err
	}
	var orders []order
	if err := json.Unmarshal(r.Orders, &orders); err != nil {
		return err
	}
	client := connect()
	defer client.Close()
	return client.ProduceSync(ctx, protocol.Map(orders, func(o order) *kgo.Record {
		return &kgo.Record{Topic: r.Topic, Value: serde.MustEncode(o)}
	})...).FirstErr()
}

func (d *driver) receive(registry *sr.Client, r protocol.Request) ([]order, error) {
	records, err := d.Read(r)
	if err != nil {
		return nil, err
	}
	orders := make([]order, len(records))
	for i, record := range records {
		id, _, err := new(sr.ConfluentHeader).DecodeID(record.Value)
		if err != nil {
			return nil, err
		}
		serde, err := serdeFor(registry, id)
		if err != nil {
			return nil, err
		}
		if err := serde.Decode(record.Value, &orders[i]); err != nil {
			return nil, err
		}
	}
	return orders, nil
}

// serdeFor compiles the texts that the registry gives back. sr frames a payload, and leaves its encoding to us.
func serdeFor(registry *sr.Client, id int) (*sr.Serde, error) {
	schema, err := registry.SchemaByID(ctx, id)
	if err != nil {
		return nil, err
	}
	imports := map[string]string{}
	for _, reference := range schema.References {
		if imports[reference.Name], err = registry.SchemaTextByVersion(ctx, reference.Subject, reference.Version); err != nil {
			return nil, err
		}
	}
	codec := []sr.EncodingOpt{sr.EncodeFn(json.Marshal), sr.DecodeFn(json.Unmarshal)}
	switch schema.Type {
	case sr.TypeAvro:
		codec, err = avroCodec(schema.Schema, imports)
	case sr.TypeProtobuf:
		codec, err = protobufCodec(schema.Schema, imports)
	}
	serde := sr.NewSerde()
	serde.Register(id, order{}, codec...)
	return serde, err
}

func avroCodec(text string, imports map[string]string) ([]sr.EncodingOpt, error) {
	var schema avro.Schema
	var known avro.SchemaCache
	for _, text := range append(slices.Collect(maps.Values(imports)), text) {
		var err error
		if schema, err = avro.ParseWithCache(text, "", &known); err != nil {
			return nil, err
		}
	}
	return []sr.EncodingOpt{
		sr.EncodeFn(func(value any) ([]byte, error) { return avro.Marshal(schema, value) }),
		sr.DecodeFn(func(data []byte, value any) error { return avro.Unmarshal(schema, data, value) }),
	}, nil
}

// protobufCodec goes through JSON, as there is no generated code.
func protobufCodec(text string, files map[string]string) ([]sr.EncodingOpt, error) {
	files["order.proto"] = text
	resolver := &protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(files)}
	compiled, err := (&protocompile.Compiler{Resolver: resolver}).Compile(ctx, "order.proto")
	if err != nil {
		return nil, err
	}
	message := dynamicpb.NewMessage(compiled[0].Messages().Get(0))
	encode := func(value any) ([]byte, error) {
		text, err := json.Marshal(value)
		if err != nil {
			return nil, err
		}
		if err := protojson.Unmarshal(text, message); err != nil {
			return nil, err
		}
		return proto.MarshalOptions{Deterministic: true}.Marshal(message)
	}
	decode := func(data []byte, value any) error {
		if err := proto.Unmarshal(data, message); err != nil {
			return err
		}
		return json.Unmarshal([]byte(protojson.Format(message)), value)
	}
	return []sr.EncodingOpt{sr.Index(0), sr.EncodeFn(encode), sr.DecodeFn(decode)}, nil
}
