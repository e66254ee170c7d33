"""The driver protocol (see ../../README.md), for the drivers in Python."""

import json
import os
import queue
import ssl
import sys
import threading
import traceback
from base64 import b64decode, b64encode
from dataclasses import asdict, dataclass
from typing import Any, NoReturn

POLL_SECONDS = 0.05

Settings = dict[str, str]

# For every client that the driver makes, under librdkafka's names.
SETTINGS: Settings = json.loads(os.environ.get("DRIVER_SETTINGS", "{}"))

_output_lock = threading.Lock()


@dataclass
class Record:
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes]]


@dataclass
class Delivery:
    record: Record
    count: int


class LacksError(Exception):
    """The client has no way to do what was asked."""


class Driver:
    """A driver has a method for each operation, which takes the request's fields."""

    def __init__(self, bootstrap: str) -> None:
        self.bootstrap = bootstrap
        self.subscribed = False

    @property
    def connection(self) -> dict[str, Any]:
        """The address and SETTINGS, as kafka-python and aiokafka both take them."""
        if not SETTINGS:
            return {"bootstrap_servers": self.bootstrap}
        return {
            "bootstrap_servers": self.bootstrap,
            "security_protocol": SETTINGS["security.protocol"],
            "ssl_context": ssl.create_default_context(cafile=SETTINGS["ssl.ca.location"]),
            "sasl_mechanism": SETTINGS["sasl.mechanism"],
            "sasl_plain_username": SETTINGS["sasl.username"],
            "sasl_plain_password": SETTINGS["sasl.password"],
        }

    def poll(self) -> list[Record]:
        """Called between requests while `subscribed`. Waits at most POLL_SECONDS."""
        raise NotImplementedError

    def error_code(self, error: Exception) -> int | None:
        """The broker's error code, if the client's exception carries one."""
        return None


class ClassicDriver(Driver):
    """For a client that has none of Kafka 4's groups."""

    def lacks_group_type(self, **_request: object) -> NoReturn:
        raise LacksError("it has only classic groups")

    join_consumer_group = join_by_pattern = join_share_group = lacks_group_type


def serve(driver: Driver) -> None:
    lines: queue.Queue[str] = queue.Queue()
    threading.Thread(target=_forward_stdin, args=(lines,), daemon=True).start()
    while True:
        while driver.subscribed and lines.empty():
            for record in driver.poll():
                emit(record)
        if not (line := lines.get()):
            return
        _write(_answer(driver, json.loads(line)))


def emit(record: Record) -> None:
    _write({"record": record})


def _forward_stdin(lines: queue.Queue[str]) -> None:
    for line in sys.stdin:
        lines.put(line)
    lines.put("")


def _answer(driver: Driver, request: dict[str, Any]) -> dict[str, object]:
    if "records" in request:
        request["records"] = [_decode(record) for record in request["records"]]
    try:
        return {"ok": getattr(driver, request.pop("op"))(**request)}
    except LacksError as lack:
        return {"lacks": str(lack)}
    except Exception as error:
        return {"error": {"message": traceback.format_exc(), "code": driver.error_code(error)}}


def _decode(fields: dict[str, Any]) -> Record:
    key, value = (None if fields[name] is None else b64decode(fields[name]) for name in ("key", "value"))
    headers = [(name, b64decode(text)) for name, text in fields["headers"]]
    return Record(fields["partition"], fields["offset"], fields["timestamp"], key, value, headers)


def _encode(value: Record | Delivery | bytes) -> object:
    return b64encode(value).decode() if isinstance(value, bytes) else asdict(value)


def _write(message: dict[str, object]) -> None:
    with _output_lock:
        print(json.dumps(message, default=_encode), flush=True)
