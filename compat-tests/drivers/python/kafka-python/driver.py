import logging
import sys
from contextlib import closing
from functools import cached_property
from itertools import islice

import kafka
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.admin import ConfigResource
from kafka.consumer.fetcher import ConsumerRecord
from kafka.errors import BrokerResponseError

from protocol import POLL_SECONDS, ClassicDriver, Record, serve


def as_record(got: ConsumerRecord) -> Record:
    return Record(got.partition, got.offset, got.timestamp, got.key, got.value, got.headers)


class KafkaPython(ClassicDriver):
    @cached_property
    def admin(self) -> KafkaAdminClient:
        return KafkaAdminClient(**self.connection)

    def error_code(self, error: Exception) -> int | None:
        return error.errno if isinstance(error, BrokerResponseError) else None

    def version(self) -> str:
        return str(kafka.__version__)

    def produce(self, topic: str, codec: str, records: list[Record]) -> None:
        compression = None if codec == "none" else codec
        with closing(KafkaProducer(**self.connection, compression_type=compression)) as producer:
            deliveries = [
                producer.send(topic, record.value, record.key, record.headers, timestamp_ms=record.timestamp)
                for record in records
            ]
            for delivery in deliveries:
                delivery.get()

    def read(self, topic: str, partition: int, offset: int, count: int, read_committed: bool) -> list[Record]:
        isolation = "read_committed" if read_committed else "read_uncommitted"
        source = TopicPartition(topic, partition)
        with closing(KafkaConsumer(**self.connection, isolation_level=isolation)) as consumer:
            consumer.assign([source])
            consumer.seek(source, offset)
            return [as_record(got) for got in islice(consumer, count)]

    def offset_at(self, topic: str, partition: int, timestamp: int) -> int:
        source = TopicPartition(topic, partition)
        with closing(KafkaConsumer(**self.connection)) as consumer:
            found = consumer.offsets_for_times({source: timestamp})[source]
            return -1 if found is None else int(found.offset)

    def subscribe(self, topic: str, group: str, client_id: str, auto_commit: bool) -> None:
        self.consumer = KafkaConsumer(
            topic,
            **self.connection,
            group_id=group,
            client_id=client_id,
            enable_auto_commit=auto_commit,
            auto_offset_reset="earliest",
        )
        self.subscribed = True

    def poll(self) -> list[Record]:
        batches = self.consumer.poll(timeout_ms=POLL_SECONDS * 1000)
        return [as_record(got) for batch in batches.values() for got in batch]

    def commit(self) -> None:
        self.consumer.commit()

    def unsubscribe(self) -> None:
        self.subscribed = False
        self.consumer.close()

    def init_transactions(self, transactional_id: str, **_source: str) -> None:
        self.producer = KafkaProducer(**self.connection, transactional_id=transactional_id)
        self.producer.init_transactions()

    def begin_transaction(self, topic: str, values: list[str]) -> None:
        self.producer.begin_transaction()
        for value in values:
            self.producer.send(topic, value.encode()).get()

    def send_offset(self, group: str, topic: str, offset: int) -> None:
        offsets = {TopicPartition(topic, 0): OffsetAndMetadata(offset, "", -1)}
        self.producer.send_offsets_to_transaction(offsets, group)

    def end_transaction(self, commit: bool) -> None:
        if commit:
            self.producer.commit_transaction()
        else:
            self.producer.abort_transaction()

    def list_topics(self) -> dict[str, int]:
        return {topic["name"]: len(topic["partitions"]) for topic in self.admin.describe_topics()}

    def create_topic(self, topic: str, partitions: int) -> None:
        self.admin.create_topics({topic: {"num_partitions": partitions}})

    def set_partition_count(self, topic: str, partitions: int) -> None:
        self.admin.create_partitions({topic: partitions})

    def delete_topic(self, topic: str) -> None:
        self.admin.delete_topics([topic])

    def topic_setting(self, topic: str, name: str) -> str:
        described = self.admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")
        return str(described["topic"][topic][name]["value"])

    def set_topic_setting(self, topic: str, name: str, value: str) -> None:
        self.admin.alter_configs([ConfigResource("topic", topic, {name: value})])

    def list_groups(self) -> list[str]:
        return [group["group_id"] for group in self.admin.list_groups()]

    def describe_group(self, group: str) -> list[str]:
        return [member["client_id"] for member in self.admin.describe_groups([group])[group]["members"]]

    def delete_group(self, group: str) -> None:
        self.admin.delete_groups([group])

    def delete_records(self, topic: str, partition: int, offset: int) -> None:
        self.admin.delete_records({TopicPartition(topic, partition): offset})


if __name__ == "__main__":
    logging.basicConfig()
    serve(KafkaPython(sys.argv[1]))
