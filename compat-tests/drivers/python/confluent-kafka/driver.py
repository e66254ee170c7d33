import sys
from functools import cached_property
from typing import Any, cast

import confluent_kafka
from confluent_kafka import (
    AcknowledgeType,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    ShareConsumer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, ResourceType
from confluent_kafka.cimpl import NewPartitions, NewTopic

from protocol import POLL_SECONDS, SETTINGS, Delivery, Driver, Record, serve


def as_record(message: Message) -> Record:
    if error := message.error():
        raise KafkaException(error)
    partition, offset = cast(int, message.partition()), cast(int, message.offset())
    headers = cast(list[tuple[str, bytes]], message.headers() or [])
    return Record(partition, offset, message.timestamp()[1], message.key(), message.value(), headers)


class ConfluentKafka(Driver):
    def config(self, settings: dict[str, Any]) -> dict[str, Any]:
        return {"bootstrap.servers": self.bootstrap, **SETTINGS, **settings}

    def loner(self, group: str = "unused") -> Consumer:
        # librdkafka wants a group id even from a consumer that never joins.
        return Consumer(self.config({"group.id": group, "enable.auto.commit": False}))

    @cached_property
    def admin(self) -> AdminClient:
        return AdminClient(self.config({}))

    def error_code(self, error: Exception) -> int | None:
        if isinstance(error, KafkaException):
            return int(error.args[0].code())
        return getattr(error, "http_status_code", None)

    def version(self) -> str:
        return str(confluent_kafka.__version__)

    def produce(self, topic: str, codec: str, records: list[Record]) -> None:
        producer = Producer(self.config({"compression.type": codec}))
        outcomes: list[KafkaError | None] = []
        for record in records:
            producer.produce(
                topic,
                record.value,
                record.key,
                timestamp=record.timestamp,
                headers=[*record.headers],
                on_delivery=lambda error, _: outcomes.append(error),
            )
        producer.flush()
        for error in filter(None, outcomes):
            raise KafkaException(error)

    def read(self, topic: str, partition: int, offset: int, count: int, read_committed: bool) -> list[Record]:
        del read_committed  # It is librdkafka's default.
        with self.loner() as consumer:
            consumer.assign([TopicPartition(topic, partition, offset)])
            return [as_record(message) for message in consumer.consume(count)]

    def offset_at(self, topic: str, partition: int, timestamp: int) -> int:
        with self.loner() as consumer:
            return consumer.offsets_for_times([TopicPartition(topic, partition, timestamp)])[0].offset

    def subscribe(
        self, topic: str, group: str, client_id: str, auto_commit: bool, protocol: str = "classic"
    ) -> None:
        settings = {
            "group.id": group,
            "client.id": client_id,
            "enable.auto.commit": auto_commit,
            "group.protocol": protocol,
        }
        self.consumer = Consumer(self.config({"auto.offset.reset": "earliest", **settings}))
        self.consumer.subscribe([topic])
        self.subscribed = True

    def join_consumer_group(self, topic: str, group: str, client_id: str, auto_commit: bool) -> None:
        self.subscribe(topic, group, client_id, auto_commit, "consumer")

    def join_by_pattern(self, topic: str, group: str, client_id: str, auto_commit: bool) -> None:
        # The caret is how librdkafka tells a pattern from a name.
        self.join_consumer_group(f"^{topic}", group, client_id, auto_commit)

    def poll(self) -> list[Record]:
        message = self.consumer.poll(POLL_SECONDS)
        return [] if message is None else [as_record(message)]

    def commit(self) -> None:
        self.consumer.commit(asynchronous=False)

    def unsubscribe(self) -> None:
        self.subscribed = False
        self.consumer.close()

    def join_share_group(self, topic: str, group: str, client_id: str) -> None:
        settings = {"group.id": group, "client.id": client_id, "share.acknowledgement.mode": "explicit"}
        self.share_consumer = ShareConsumer(self.config(settings))
        self.share_consumer.subscribe([topic])

    def acquire(self) -> list[Delivery]:
        self.held = list(self.share_consumer.poll(POLL_SECONDS))
        return [Delivery(as_record(message), cast(int, message.delivery_count())) for message in self.held]

    def acknowledge(self, verdicts: list[str]) -> None:
        for message, verdict in zip(self.held, verdicts, strict=True):
            self.share_consumer.acknowledge(message, AcknowledgeType[verdict.upper()])
        for error in filter(None, self.share_consumer.commit_sync().values()):
            raise error

    def leave_share_group(self) -> None:
        self.share_consumer.close()

    def init_transactions(self, transactional_id: str, **_source: str) -> None:
        self.producer = Producer(self.config({"transactional.id": transactional_id}))
        self.producer.init_transactions()

    def begin_transaction(self, topic: str, values: list[str]) -> None:
        self.producer.begin_transaction()
        for value in values:
            self.producer.produce(topic, value.encode())
        self.producer.flush()

    def send_offset(self, group: str, topic: str, offset: int) -> None:
        with self.loner(group) as consumer:
            metadata = consumer.consumer_group_metadata()
            self.producer.send_offsets_to_transaction([TopicPartition(topic, 0, offset)], metadata)

    def end_transaction(self, commit: bool) -> None:
        if commit:
            self.producer.commit_transaction()
        else:
            self.producer.abort_transaction()

    def list_topics(self) -> dict[str, int]:
        return {name: len(topic.partitions) for name, topic in self.admin.list_topics().topics.items()}

    def create_topic(self, topic: str, partitions: int) -> None:
        self.admin.create_topics([NewTopic(topic, partitions)])[topic].result()

    def set_partition_count(self, topic: str, partitions: int) -> None:
        self.admin.create_partitions([NewPartitions(topic, partitions)])[topic].result()

    def delete_topic(self, topic: str) -> None:
        self.admin.delete_topics([topic])[topic].result()

    def topic_setting(self, topic: str, name: str) -> str:
        resource = ConfigResource(ResourceType.TOPIC, topic)
        return str(self.admin.describe_configs([resource])[resource].result()[name].value)

    def set_topic_setting(self, topic: str, name: str, value: str) -> None:
        entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=[entry])
        self.admin.incremental_alter_configs([resource])[resource].result()

    def list_groups(self) -> list[str]:
        return [group.group_id for group in self.admin.list_consumer_groups().result().valid]

    def describe_group(self, group: str) -> list[str]:
        description = self.admin.describe_consumer_groups([group])[group].result()
        return [member.client_id for member in description.members]

    def delete_group(self, group: str) -> None:
        self.admin.delete_consumer_groups([group])[group].result()

    def delete_records(self, topic: str, partition: int, offset: int) -> None:
        for deletion in self.admin.delete_records([TopicPartition(topic, partition, offset)]).values():
            deletion.result()

    def registry(self, url: str, call: str, **request: object) -> object:
        from registry import Registry  # Slow to load, and most scenarios have no use for it.

        return getattr(Registry(url, self.produce, self.read), call)(**request)


if __name__ == "__main__":
    serve(ConfluentKafka(sys.argv[1]))
