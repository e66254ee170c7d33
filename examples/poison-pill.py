"""A topic that turns poison pills away, so that its consumer needs no code to survive them.

The broker checks each record against the topic's Avro schema. Whoever writes a bad one gets the error.

    pip install 'confluent-kafka[avro]' kafka-python
    python examples/poison-pill.py localhost:9092 NEW_TOPIC GROUP http://localhost:9192
"""

import json
import sys

from confluent_kafka import Consumer, KafkaException
from confluent_kafka.admin import AdminClient, NewTopic
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from kafka import KafkaProducer
from kafka.errors import InvalidRecordError

ORDER = {
    "type": "record",
    "name": "Order",
    "fields": [{"name": "cents", "type": "int"}, {"name": "item", "type": "string"}],
}
VALIDATION = {"confluent.value.schema.validation": "true", "ottla.schema.validation.payload": "true"}


def main(bootstrap: str, topic: str, group: str, registry_url: str) -> None:
    kafka = {"bootstrap.servers": bootstrap}
    admin = AdminClient({**kafka})
    admin.create_topics([NewTopic(topic, 1, config=VALIDATION)])[topic].result()
    registry = SchemaRegistryClient({"url": registry_url})
    context = SerializationContext(topic, MessageField.VALUE)

    serialize = AvroSerializer(registry, json.dumps(ORDER))
    tea, cake = (serialize({"cents": 250, "item": item}, context) or b"" for item in ("tea", "cake"))
    plain_json = b'{"cents": 300, "item": "coffee"}'
    cut_short = cake[:-2]
    for value in (tea, plain_json, cut_short, cake):
        write(bootstrap, topic, value)

    deserialize = AvroDeserializer(registry)
    with Consumer({**kafka, "group.id": group, "auto.offset.reset": "earliest"}) as consumer:
        consumer.subscribe([topic])
        for record in consumer.consume(2):
            if error := record.error():
                raise KafkaException(error)
            print(f"read offset {record.offset()}: {deserialize(record.value(), context)}")


def write(bootstrap: str, topic: str, value: bytes) -> None:
    """With kafka-python, which passes on the broker's reason. confluent-kafka gives only the error's name."""
    producer = KafkaProducer(bootstrap_servers=bootstrap)
    try:
        print(f"wrote offset {producer.send(topic, value).get().offset}")
    except InvalidRecordError as error:
        print(f"refused: {error}")
    finally:
        producer.close()


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit("usage: poison-pill.py HOST:PORT NEW_TOPIC GROUP REGISTRY_URL")
    main(*sys.argv[1:])
