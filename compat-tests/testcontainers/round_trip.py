"""Starts an image with Testcontainers' Kafka module, produces a value, and prints what it consumes.

Arguments: IMAGE VALUE zookeeper|kraft
"""

import sys

from confluent_kafka import Consumer, Producer
from testcontainers.community.kafka import KafkaContainer

TOPIC = "orders"
PATIENCE_SECONDS = 60


def round_trip(servers: str, value: str) -> None:
    producer = Producer({"bootstrap.servers": servers})
    producer.produce(TOPIC, value.encode())
    if producer.flush(PATIENCE_SECONDS):
        sys.exit("the record was not delivered")

    consumer = Consumer(
        {"bootstrap.servers": servers, "group.id": "readers", "auto.offset.reset": "earliest"}
    )
    consumer.subscribe([TOPIC])
    for message in consumer.consume(1, PATIENCE_SECONDS):
        print(message.error() or (message.value() or b"").decode())
    consumer.close()


def main() -> None:
    image, value, mode = sys.argv[1:]
    kafka = KafkaContainer(image)
    if mode == "kraft":
        kafka.with_kraft()
    with kafka:
        round_trip(kafka.get_bootstrap_server(), value)


if __name__ == "__main__":
    main()
