"""Listing, searching, decoding, producing and resending records."""

import html
import json
import re
from collections.abc import Callable

import pytest
from confluent_kafka.admin import NewPartitions
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.source_context_pb2 import SourceContext
from playwright.sync_api import Page, expect

from harness import Broker, link, wait_until

RECORDS = "/console/topics/orders/records"
VALUES = "#records code.value"
# 2020-09-13 12:26:40 UTC
LONG_AGO = 1_600_000_000_000
FOREVER = {"retention.ms": "-1"}


def walk(broker: Broker, **fields: object) -> list[str]:
    """The values on every page of a list."""
    values: list[str] = []
    address = link(RECORDS, **fields)
    for _ in range(1000):
        text = broker.text(address)
        values += map(html.unescape, re.findall(r'<code class="value">(.*?)</code>', text))
        following = re.search(r'rel="next" href="(.*?)"', text)
        if not following:
            return values
        address = html.unescape(following[1])
    pytest.fail("the list has no end")


def test_a_produced_record_appears_in_the_live_tail(broker: Broker, page: Page) -> None:
    broker.create("orders", 2)
    broker.produce("orders", [{"value": "before"}])
    page.goto(RECORDS)
    page.get_by_label("Show").select_option("live")
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_text("Waiting for records")).to_be_visible()

    broker.produce("orders", [{"value": "first", "partition": 0}])
    expect(page.locator(VALUES)).to_have_text(["first"])
    expect(page.get_by_text("Waiting for records")).to_be_hidden()
    page.get_by_role("button", name="Pause").click()
    broker.produce("orders", [{"value": f"burst {number}", "partition": 1} for number in range(120)])
    page.get_by_role("button", name="Resume").click()
    expect(page.locator(VALUES)).to_have_text(
        [f"burst {number}" for number in range(119, -1, -1)] + ["first"]
    )


def test_the_tail_misses_nothing_in_a_new_partition(broker: Broker, page: Page) -> None:
    broker.create("orders")
    page.goto(link(RECORDS, start="live"))
    page.get_by_role("button", name="Pause").click()
    broker.admin.create_partitions([NewPartitions("orders", 2)])["orders"].result()
    broker.produce("orders", [{"value": "first", "partition": 1}])
    page.get_by_role("button", name="Resume").click()
    expect(page.locator(VALUES)).to_have_text(["first"])


def test_pages_hold_each_record_once_across_partitions_batches_and_codecs(broker: Broker) -> None:
    broker.create("orders", 3, FOREVER)
    rounds = [("none", 1), ("gzip", 7), ("snappy", 1000), ("lz4", 2), ("zstd", 20)]
    for place, (codec, batch) in enumerate(rounds):
        numbers = range(170 * place, 170 * (place + 1))
        records = [
            {"value": f"{n:040}", "partition": n * n % 5 % 3, "timestamp": LONG_AGO + n} for n in numbers
        ]
        broker.produce("orders", records, {"compression.type": codec, "batch.num.messages": batch})

    in_order = [f"{number:040}" for number in range(850)]
    assert walk(broker) == in_order[::-1]
    assert walk(broker, start="oldest") == in_order
    assert walk(broker, partition=0) == in_order[::5][::-1]


def test_a_batch_of_very_many_records_is_searched_whole(broker: Broker) -> None:
    broker.create("orders")
    values = [f"{number}{'!' * (number % 1000 in (0, 999))}" for number in range(25_000)]
    one_batch = {"linger.ms": 60_000, "batch.num.messages": 25_000}
    broker.produce("orders", [{"value": value} for value in values], one_batch)

    marked = [value for value in values if "!" in value]
    assert walk(broker, text="!") == marked[::-1]
    assert walk(broker, text="!", start="oldest") == marked


def test_paging_crosses_the_gap_that_compaction_leaves(start: Callable[..., Broker]) -> None:
    broker = start("--set=log.cleaner.backoff.ms=100")
    eager = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0", "max.compaction.lag.ms": "100"}
    broker.create("orders", 1, eager)
    keys = [f"a{n}" for n in range(60)] + ["again"] * 2000 + [f"z{n}" for n in range(60)]
    broker.produce("orders", [{"key": key, "value": key} for key in keys], {"batch.num.messages": 25})

    kept = list(dict.fromkeys(keys))
    wait_until("compaction", lambda: walk(broker, start="oldest") == kept)
    assert walk(broker) == kept[::-1]
    assert walk(broker, start="offset", at=500) == kept[60:]


def test_a_list_starts_from_an_offset_or_a_time(broker: Broker, page: Page) -> None:
    broker.create("orders", 1, FOREVER)
    broker.produce("orders", [{"value": str(n), "timestamp": LONG_AGO + 60_000 * n} for n in range(6)])
    page.goto(RECORDS)
    for start, at, values in [
        ("offset", "4", "45"),
        ("time", "2020-09-13 12:29", "345"),
        ("time", "2020-09-13T14:28:00+02:00", "2345"),
        ("time", "2020-09-13 12:30:40.000 UTC", "45"),
        ("time", str(LONG_AGO + 300_000), "5"),
        ("offset", "99", ""),
    ]:
        page.get_by_label("Show").select_option(start)
        page.get_by_label("Offset or UTC time").fill(at)
        page.get_by_role("button", name="Apply").click()
        expect(page.locator(VALUES)).to_have_text(list(values))

    page.goto(link(RECORDS, start="time", at="yesterday"))
    expect(page.get_by_role("alert")).to_contain_text('The time cannot be "yesterday"')
    page.goto(link(RECORDS, partition=-1))
    expect(page.get_by_role("alert")).to_contain_text('The partition cannot be "-1"')


def test_filters_match_keys_headers_and_text(broker: Broker) -> None:
    broker.create("orders")
    tea = {"key": "ann", "value": "tea", "headers": {"region": "north"}}
    cake = {"key": "bob", "value": "cake for ann", "headers": {"region": "south", "rush": None}}
    broker.produce("orders", [tea, cake, {"value": "thé"}])

    assert walk(broker, key="an") == ["tea"]
    assert walk(broker, text="ann") == ["cake for ann", "tea"]
    assert walk(broker, text="é") == ["thé"]
    assert walk(broker, header="region=nor") == ["tea"]
    assert walk(broker, header="rush") == ["cake for ann"]
    assert walk(broker, header="region", key="bob") == ["cake for ann"]
    assert walk(broker, key="carol") == []

    broker.produce("orders", [{"value": r'["Z\u00fcrich"]'}])
    assert len(walk(broker, text="Zürich")) == 1


def test_a_search_shows_its_progress_and_goes_on(broker: Broker, page: Page) -> None:
    broker.create("orders")
    broker.produce("orders", [{"value": f"{'hay' if n % 10 else 'needle'} {n}"} for n in range(700)])
    page.goto(link(RECORDS, text="needle", start="oldest"))
    expect(page.locator(VALUES)).to_have_count(50)
    expect(page.locator("#more")).to_contain_text("Past 491 of 700 offsets")

    page.get_by_role("link", name="Search on").click()
    expect(page.locator(VALUES)).to_have_text([f"needle {number}" for number in range(0, 700, 10)])
    expect(page.locator("#more")).to_have_text("Past 700 of 700 offsets")


def test_a_search_too_long_for_one_request_goes_on_by_itself(broker: Broker, page: Page) -> None:
    broker.create("orders")
    hay = [{"value": "hay " * 200_000}] * 50
    broker.produce("orders", [{"value": "needle"}, *hay], {"compression.type": "lz4"})
    assert "Nothing matches so far" in broker.text(link(RECORDS, key="needle"))

    page.goto(link(RECORDS, text="needle"))
    expect(page.locator(VALUES)).to_have_text(["needle"])
    page.goto(link(RECORDS, key="needle"))
    expect(page.get_by_text("No record matches")).to_be_visible()


def test_values_are_shown_as_text_json_or_hex(broker: Broker, page: Page) -> None:
    broker.create("orders")
    broker.produce("orders", [{"value": b"\xff\x01"}, {"value": '{"a":1}'}])
    for style, values in [
        ("auto", ['{"a":1}', "ff 01"]),
        ("text", ['{"a":1}', "\ufffd\x01"]),
        ("json", ['{\n  "a": 1\n}', "ff 01"]),
        ("hex", ["7b 22 61 22 3a 31 7d", "ff 01"]),
    ]:
        page.goto(link(RECORDS, style=style))
        assert page.locator(VALUES).all_text_contents() == values


def test_json_is_laid_out_with_its_numbers_and_keys_as_written(broker: Broker, page: Page) -> None:
    broker.create("orders")
    broker.produce("orders", [{"value": '{"id":12345678901234567890123,"a":1.10,"a":1e3}'}])
    page.goto("/console/topics/orders/record?partition=0&offset=0")
    laid_out = '{\n  "id": 12345678901234567890123,\n  "a": 1.10,\n  "a": 1e3\n}'
    assert page.locator("pre").text_content() == laid_out


def test_avro_and_protobuf_are_decoded_through_the_registry(broker: Broker, page: Page) -> None:
    broker.create("orders")
    registry = SchemaRegistryClient({"url": broker.url})
    fields = [{"name": "item", "type": "string"}, {"name": "cents", "type": "long"}]
    to_avro = AvroSerializer(registry, json.dumps({"type": "record", "name": "Order", "fields": fields}))
    avro = to_avro({"item": "tea", "cents": 4217}, SerializationContext("orders", MessageField.VALUE))
    to_protobuf = ProtobufSerializer(SourceContext, registry)
    protobuf = to_protobuf(SourceContext(file_name="menu"), SerializationContext("files", MessageField.VALUE))
    assert avro
    broker.produce("orders", [{"value": avro}, {"value": protobuf}, {"value": avro[:-3]}])

    page.goto(link(RECORDS, start="oldest"))
    shown = page.locator(VALUES).all_text_contents()
    assert json.loads(shown[0]) == {"item": "tea", "cents": 4217}
    assert list(json.loads(shown[1]).values()) == ["menu"]
    expect(page.locator("#records > li").last).to_contain_text("It does not decode under schema 1")
    assert walk(broker, text="4217") == shown[:1]
    page.get_by_role("link", name="schema 2").click()
    expect(page.locator("h1")).to_contain_text("files-value")


def test_tombstones_and_unfinished_or_aborted_records_are_marked(broker: Broker, page: Page) -> None:
    broker.create("orders")
    broker.produce("orders", [{"key": "gone", "value": None}, {"value": ""}])
    producer = broker.begin("till", "orders", "regretted")
    producer.abort_transaction()
    for value in ["committed", "undecided"]:
        producer.begin_transaction()
        producer.produce("orders", value)
        producer.commit_transaction() if value == "committed" else producer.flush()

    page.goto(link(RECORDS, start="oldest"))
    marks = ["tombstone", "empty", "aborted", "", "in an open transaction"]
    expect(page.locator("#records .marks")).to_have_text(marks)


def test_a_record_from_the_form_goes_where_javas_producer_puts_its_key(broker: Broker, page: Page) -> None:
    broker.create("orders", 7)
    broker.produce("orders", [{"key": "ann", "value": "from a client"}], {"partitioner": "murmur2"})
    page.goto(RECORDS)
    page.get_by_text("Produce a record").click()
    form = page.locator("details form")
    form.locator("[name=key]").fill("ann")
    form.locator("[name=value]").fill("two\nlines é")
    form.locator("[name=headers]").fill("region=a=b\nrush")
    form.get_by_role("button", name="Produce").click()

    page.wait_for_url(re.compile(r"partition=\d&offset=1$"))
    record = broker.read("orders", int(re.findall(r"partition=(\d)", page.url)[0]), 1)
    assert (record.key(), record.value()) == (b"ann", "two\nlines é".encode())
    assert record.headers() == [("region", b"a=b"), ("rush", None)]


def test_the_form_produces_hex_and_tombstones(broker: Broker) -> None:
    broker.create("orders")
    assert broker.call("POST", RECORDS, data={"value": "0g", "hex": "on"}).status_code == 422
    broker.call("POST", RECORDS, data={"value": "00 ff", "hex": "on"})
    broker.call("POST", RECORDS, data={"key": "ann", "tombstone": "on"})
    assert [broker.read("orders", 0, offset).value() for offset in (0, 1)] == [b"\x00\xff", None]


def test_a_dead_letter_is_resent_to_its_topic(broker: Broker, page: Page) -> None:
    broker.create("orders")
    broker.create("dlq.orders")
    failure = {"__dlq.errors.topic": "orders", "__dlq.errors.partition": "0", "__dlq.errors.offset": "9"}
    broker.produce("dlq.orders", [{"key": "ann", "value": b"\xfftea", "headers": failure | {"trace": "7"}}])
    page.goto("/console/topics/dlq.orders/records")
    page.get_by_role("link", name="offset 0").click()
    expect(page.get_by_label("To the topic")).to_have_value("orders")
    page.get_by_role("button", name="Resend").click()

    expect(page.locator("h1")).to_have_text("Topics orders")
    record = broker.read("orders", 0, 0)
    assert (record.key(), record.value(), record.headers()) == (b"ann", b"\xfftea", [("trace", b"7")])
