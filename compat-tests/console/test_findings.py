"""What the console says is wrong. Some findings take ten seconds to ripen, so all tests share one broker."""

import json
from collections.abc import Iterator

import pytest
from confluent_kafka import TopicPartition
from playwright.sync_api import Locator, Page, expect

from harness import PATIENCE, Broker, wait_until


def consume_until_poisoned(broker: Broker) -> None:
    with broker.consumer("billing") as consumer, pytest.raises(json.JSONDecodeError):
        consumer.assign([TopicPartition("orders", 0, 0)])
        while record := consumer.poll(PATIENCE):
            json.loads(record.value() or "")
            consumer.commit(message=record, asynchronous=False)


@pytest.fixture(scope="module")
def broker() -> Iterator[Broker]:
    with Broker(
        "--faults", "--topic=orders", "--topic=payments", "--topic=calm:4", "--topic=clicks:4"
    ) as broker:
        broker.produce("orders", [{"value": value} for value in ["1", "2", "3", "not JSON", "5"]])
        consume_until_poisoned(broker)
        broker.produce("payments", [{"value": "settled"}])
        producer = broker.begin("till-7", "payments", "pending")
        broker.produce("calm", [{"value": "tea", "partition": number % 4} for number in range(200)])
        broker.commit("up-to-date", "calm", [50] * 4)
        broker.commit("retired", "calm", [1] * 4)
        yield broker
        producer.abort_transaction()


def finding(page: Page, title: str) -> Locator:
    page.goto("/console/findings")
    return page.locator("article.finding", has=page.locator("h2", has_text=title))


def test_a_partition_that_takes_most_of_the_traffic_is_named(broker: Broker, page: Page) -> None:
    broker.produce("clicks", [{"value": "click", "partition": 2 if n < 180 else 0} for n in range(200)])
    hot = finding(page, "Partition 2 takes most of the traffic of clicks")
    expect(hot).to_contain_text("180 of the last 200 records, or 90%")


def test_a_member_is_named_at_its_third_eviction(broker: Broker, page: Page) -> None:
    broker.join("flaky", "calm", "sleepy")
    broker.evict("flaky", 2)
    assert "keeps being evicted" not in broker.text("/console/group?id=flaky")
    broker.evict("flaky", 1)
    expect(finding(page, "sleepy keeps being evicted from group flaky")).to_contain_text("3 times")


def test_a_poison_pill_is_a_finding_that_links_to_its_record(broker: Broker, page: Page) -> None:
    def is_stuck() -> bool:
        broker.call("POST", "/console/topics/orders/records", data={"value": "6"})
        return "is stuck" in broker.text("/console/group?id=billing")

    wait_until("the group to be called stuck", is_stuck)
    stuck = finding(page, "Group billing is stuck at offset 3 of orders, partition 0")
    stuck.get_by_role("link", name="See the record").click()
    expect(page.locator("pre")).to_have_text("not JSON")


def test_a_transaction_that_holds_readers_back_is_named(page: Page) -> None:
    held = finding(page, "Transaction till-7 is holding back readers of payments")
    expect(held).to_contain_text("stop at offset 1")
    held.get_by_role("link", name="See its first record").click()
    expect(page.locator("pre")).to_have_text("pending")


def test_even_traffic_and_groups_at_rest_are_no_finding(broker: Broker) -> None:
    wait_until("ten seconds to have passed", lambda: "till-7" in broker.text("/console/findings"))
    # A lag that has only just grown is no finding, however long the offset has stood.
    broker.produce("calm", [{"value": "tea", "partition": 0}])
    findings = broker.text("/console/findings")
    assert [name for name in ["up-to-date", "retired", "traffic of calm"] if name in findings] == []
