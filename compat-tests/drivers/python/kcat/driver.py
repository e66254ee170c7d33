"""Runs the kcat program, once for each operation."""

import json
import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from io import BytesIO
from itertools import groupby
from typing import IO, NoReturn

from protocol import SETTINGS, ClassicDriver, LacksError, Record, Settings, emit, serve

# Lengths come first, so that keys and values can hold any bytes.
FORMAT = r"%p %o %T %K %S %h\n%k%s"
KEY_END = "<key ends>"
RECORD_END = "<record ends>"
INPUT_BLOCK_SIZE = 4096


def parse(output: IO[bytes]) -> Iterator[Record]:
    while line := output.readline():
        *numbers, header_list = line.removesuffix(b"\n").split(b" ", 5)
        partition, offset, timestamp, *sizes = map(int, numbers)
        key, value = (None if size < 0 else output.read(size) for size in sizes)
        pairs = (header.split(b"=", 1) for header in header_list.split(b",") if header)
        yield Record(
            partition, offset, timestamp, key, value, [(name.decode(), text) for name, text in pairs]
        )


def as_input(record: Record) -> bytes:
    key = b"" if record.key is None else record.key + KEY_END.encode()
    return key + (record.value or b"") + RECORD_END.encode()


def as_flags(settings: Settings) -> list[str]:
    return [f"-X{name}={value}" for name, value in settings.items()]


class Kcat(ClassicDriver):
    @property
    def program(self) -> list[str]:
        return ["kcat", "-b", self.bootstrap, *as_flags(SETTINGS)]

    def run(self, *args: str, stdin: bytes = b"") -> bytes:
        command = [*self.program, *args]
        return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout

    def version(self) -> str:
        return str(re.findall(r"Version (\S+)", self.run("-V").decode())[0])

    def produce(
        self,
        topic: str,
        codec: str,
        records: list[Record],
        settings: Settings | None = None,
        by_key_length: bool = False,
    ) -> None:
        # Headers, nulls and the partition are flags, so records that differ in them go in separate runs.
        def flags(record: Record) -> list[str]:
            headers = [f"-H{name}={value.decode()}" for name, value in record.headers]
            partition = [f"-p{len(record.key or b'')}"] if by_key_length else []
            return headers + partition + (["-Z"] if record.value is None else [])

        common = ["-P", "-t", topic, "-z", codec, "-K", KEY_END, "-D", RECORD_END, *as_flags(settings or {})]
        for own, alike in groupby(records, flags):
            self.run(*common, *own, stdin=b"".join(map(as_input, alike)))

    def read(self, topic: str, partition: int, offset: int, count: int, read_committed: bool) -> list[Record]:
        del read_committed  # It is librdkafka's default.
        output = self.run("-C", "-t", topic, f"-p{partition}", f"-o{offset}", f"-c{count}", "-f", FORMAT)
        return list(parse(BytesIO(output)))

    def offset_at(self, topic: str, partition: int, timestamp: int) -> int:
        return int(self.run("-Q", "-t", f"{topic}:{partition}:{timestamp}").split()[-1])

    def subscribe(
        self, topic: str, group: str, client_id: str, auto_commit: bool, settings: Settings | None = None
    ) -> None:
        if not auto_commit:
            raise LacksError("kcat only commits automatically")
        flags = as_flags({"client.id": client_id, "auto.offset.reset": "earliest", **(settings or {})})
        command = [*self.program, "-u", "-f", FORMAT, *flags, "-G", group, topic]
        self.consumer = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        threading.Thread(target=self.forward_records, daemon=True).start()

    def forward_records(self) -> None:
        assert self.consumer.stdout
        for record in parse(self.consumer.stdout):
            emit(record)

    def unsubscribe(self) -> None:
        self.consumer.terminate()
        if status := self.consumer.wait():
            raise subprocess.CalledProcessError(status, self.consumer.args)

    def init_transactions(self, transactional_id: str, group: str = "", **_source: str) -> None:
        if group:
            raise LacksError("kcat either produces or consumes")
        self.transactional_id = transactional_id

    def begin_transaction(self, topic: str, values: list[str]) -> None:
        flags = as_flags({"transactional.id": self.transactional_id})
        command = [*self.program, "-P", "-t", topic, *flags]
        self.producer = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        assert self.producer.stdin
        # kcat waits for a full block of input, and skips empty lines.
        self.producer.stdin.write("\n".join(values).ljust(INPUT_BLOCK_SIZE, "\n"))
        self.producer.stdin.flush()

    def end_transaction(self, commit: bool) -> None:
        # kcat commits when its input ends, unless a signal came first.
        if not commit:
            self.producer.terminate()
        _, log = self.producer.communicate()
        if self.producer.returncode:
            raise RuntimeError(log)

    def list_topics(self) -> dict[str, int]:
        return {
            topic["topic"]: len(topic["partitions"]) for topic in json.loads(self.run("-L", "-J"))["topics"]
        }

    def lacks_admin(self, **_request: object) -> NoReturn:
        raise LacksError("kcat has no admin commands")

    create_topic = set_topic_setting = describe_group = delete_group = delete_records = lacks_admin


if __name__ == "__main__":
    kcat = Kcat(sys.argv[1])
    serve(kcat)
    if hasattr(kcat, "consumer"):
        kcat.consumer.kill()
