import asyncio
import sys
from collections.abc import Awaitable, Callable, Coroutine
from functools import cached_property
from typing import Any, NoReturn, ParamSpec, TypeVar

import aiokafka
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic, RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import BrokerResponseError, for_code

from protocol import POLL_SECONDS, ClassicDriver, LacksError, Record, serve

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

loop = asyncio.new_event_loop()


def blocking(method: Callable[Arguments, Coroutine[Any, Any, Result]]) -> Callable[Arguments, Result]:
    return lambda *args, **kwargs: loop.run_until_complete(method(*args, **kwargs))


def as_record(got: ConsumerRecord) -> Record:
    return Record(got.partition, got.offset, got.timestamp, got.key, got.value, list(got.headers))


def check(code: int) -> None:
    """aiokafka's admin client hands back raw responses, errors included."""
    if code:
        raise for_code(code)()


class AioKafka(ClassicDriver):
    @cached_property
    def admin(self) -> Awaitable[AIOKafkaAdminClient]:
        async def start() -> AIOKafkaAdminClient:
            admin = AIOKafkaAdminClient(**self.connection)
            await admin.start()
            return admin

        return loop.create_task(start())

    def error_code(self, error: Exception) -> int | None:
        return error.errno if isinstance(error, BrokerResponseError) else None

    def version(self) -> str:
        return str(aiokafka.__version__)

    @blocking
    async def produce(self, topic: str, codec: str, records: list[Record]) -> None:
        compression = None if codec == "none" else codec
        async with AIOKafkaProducer(**self.connection, compression_type=compression) as producer:
            deliveries = [
                await producer.send(
                    topic, each.value, each.key, timestamp_ms=each.timestamp, headers=each.headers
                )
                for each in records
            ]
            await asyncio.gather(*deliveries)

    @blocking
    async def read(
        self, topic: str, partition: int, offset: int, count: int, read_committed: bool
    ) -> list[Record]:
        isolation = "read_committed" if read_committed else "read_uncommitted"
        source = TopicPartition(topic, partition)
        async with AIOKafkaConsumer(**self.connection, isolation_level=isolation) as consumer:
            consumer.assign([source])
            consumer.seek(source, offset)
            return [as_record(await consumer.getone()) for _ in range(count)]

    @blocking
    async def offset_at(self, topic: str, partition: int, timestamp: int) -> int:
        source = TopicPartition(topic, partition)
        async with AIOKafkaConsumer(**self.connection) as consumer:
            found = (await consumer.offsets_for_times({source: timestamp}))[source]
            return -1 if found is None else int(found.offset)

    @blocking
    async def subscribe(self, topic: str, group: str, client_id: str, auto_commit: bool) -> None:
        self.consumer = AIOKafkaConsumer(
            topic,
            **self.connection,
            group_id=group,
            client_id=client_id,
            enable_auto_commit=auto_commit,
            auto_offset_reset="earliest",
        )
        await self.consumer.start()
        self.subscribed = True

    def poll(self) -> list[Record]:
        batches = loop.run_until_complete(self.consumer.getmany(timeout_ms=POLL_SECONDS * 1000))
        return [as_record(got) for batch in batches.values() for got in batch]

    @blocking
    async def commit(self) -> None:
        await self.consumer.commit()

    @blocking
    async def unsubscribe(self) -> None:
        self.subscribed = False
        await self.consumer.stop()

    @blocking
    async def init_transactions(self, transactional_id: str, **_source: str) -> None:
        self.producer = AIOKafkaProducer(**self.connection, transactional_id=transactional_id)
        await self.producer.start()

    @blocking
    async def begin_transaction(self, topic: str, values: list[str]) -> None:
        await self.producer.begin_transaction()
        for value in values:
            await self.producer.send_and_wait(topic, value.encode())

    @blocking
    async def send_offset(self, group: str, topic: str, offset: int) -> None:
        await self.producer.send_offsets_to_transaction({TopicPartition(topic, 0): offset}, group)

    @blocking
    async def end_transaction(self, commit: bool) -> None:
        await (self.producer.commit_transaction() if commit else self.producer.abort_transaction())

    @blocking
    async def list_topics(self) -> dict[str, int]:
        topics = await (await self.admin).describe_topics()
        return {topic["topic"]: len(topic["partitions"]) for topic in topics}

    @blocking
    async def create_topic(self, topic: str, partitions: int) -> None:
        response = await (await self.admin).create_topics([NewTopic(topic, partitions, 1)])
        check(response.topic_errors[0][1])

    @blocking
    async def set_partition_count(self, topic: str, partitions: int) -> None:
        await (await self.admin).create_partitions({topic: NewPartitions(partitions)})

    @blocking
    async def delete_topic(self, topic: str) -> None:
        response = await (await self.admin).delete_topics([topic])
        check(response.topic_error_codes[0][1])

    @blocking
    async def topic_setting(self, topic: str, name: str) -> str:
        [response] = await (await self.admin).describe_configs(
            [ConfigResource(ConfigResourceType.TOPIC, topic)]
        )
        entries = response.to_object()["resources"][0]["config_entries"]
        return next(str(entry["config_value"]) for entry in entries if entry["config_names"] == name)

    @blocking
    async def set_topic_setting(self, topic: str, name: str, value: str) -> None:
        resource = ConfigResource(ConfigResourceType.TOPIC, topic, {name: value})
        [response] = await (await self.admin).alter_configs([resource])
        check(response.resources[0][0])

    @blocking
    async def list_groups(self) -> list[str]:
        return [group[0] for group in await (await self.admin).list_consumer_groups()]

    @blocking
    async def describe_group(self, group: str) -> list[str]:
        [response] = await (await self.admin).describe_consumer_groups([group])
        return [member["client_id"] for member in response.to_object()["groups"][0]["members"]]

    def delete_group(self, group: str) -> NoReturn:
        raise LacksError("its admin client cannot delete a group")

    @blocking
    async def delete_records(self, topic: str, partition: int, offset: int) -> None:
        await (await self.admin).delete_records({TopicPartition(topic, partition): RecordsToDelete(offset)})


if __name__ == "__main__":
    serve(AioKafka(sys.argv[1]))
