"""A worker on a share group. Start as many as you like, however few partitions the topic has.

Each record is an amount in cents to charge. The broker counts the attempts, and moves a record that is
rejected or out of attempts to `dlq.TOPIC`.

    pip install confluent-kafka
    python examples/work-queue.py localhost:9092 TOPIC GROUP
"""

import sys

from confluent_kafka import AcknowledgeType, KafkaError, KafkaException, Message, ShareConsumer
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
    ResourceType,
)


def main(bootstrap: str, topic: str, group: str) -> None:
    set_up(AdminClient({"bootstrap.servers": bootstrap}), group, dead_letters=f"dlq.{topic}")
    config = {"bootstrap.servers": bootstrap, "group.id": group, "share.acknowledgement.mode": "explicit"}
    with ShareConsumer(config) as consumer:
        consumer.subscribe([topic])
        while True:
            for record in consumer.poll(1):
                if error := record.error():
                    raise KafkaException(error)
                verdict = handle(record)
                print(
                    f"offset {record.offset()}, attempt {record.delivery_count()}: {verdict.name}", flush=True
                )
                consumer.acknowledge(record, verdict)
            for failure in filter(None, consumer.commit_sync().values()):
                print(f"not acknowledged, so these records may come again: {failure}", file=sys.stderr)


def handle(record: Message) -> AcknowledgeType:
    try:
        cents = int(record.value() or b"")
    except ValueError:
        # A poison pill: no retry can make it parse.
        return AcknowledgeType.REJECT
    return AcknowledgeType.ACCEPT if charge(cents, record.delivery_count() or 1) else AcknowledgeType.RELEASE


def charge(cents: int, attempt: int) -> bool:
    """Stands for a payment service that needs one more attempt for each 1,000 cents."""
    return cents < 1000 * attempt


def set_up(admin: AdminClient, group: str, dead_letters: str) -> None:
    """A share group's settings are kept by the broker, not by its members."""
    topic = NewTopic(dead_letters, 1, config={"errors.deadletterqueue.group.enable": "true"})
    try:
        admin.create_topics([topic])[dead_letters].result()
    except KafkaException as error:
        if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
            raise
    settings = {
        "share.auto.offset.reset": "earliest",
        "share.delivery.count.limit": "3",
        "errors.deadletterqueue.topic.name": dead_letters,
        "errors.deadletterqueue.copy.record.enable": "true",
    }
    entries = [ConfigEntry(*pair, incremental_operation=AlterConfigOpType.SET) for pair in settings.items()]
    resource = ConfigResource(ResourceType.GROUP, group, incremental_configs=entries)
    admin.incremental_alter_configs([resource])[resource].result()


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit("usage: work-queue.py HOST:PORT TOPIC GROUP")
    main(*sys.argv[1:])
