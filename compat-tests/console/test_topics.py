"""Changing topics, comparing schemas, and injecting faults."""

import json
from collections.abc import Callable

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import ConfigResource, ResourceType
from playwright.sync_api import Page, expect

from harness import PATIENCE, Broker


@pytest.fixture
def broker(start: Callable[..., Broker]) -> Broker:
    return start("--faults", "--brokers=2")


def setting(broker: Broker, name: str) -> str:
    topic = ConfigResource(ResourceType.TOPIC, "orders")
    return str(broker.admin.describe_configs([topic])[topic].result()[name].value)


def test_a_topic_is_created_grown_and_deleted_only_when_confirmed(broker: Broker, page: Page) -> None:
    page.goto("/console/topics")
    page.get_by_label("Name", exact=True).fill("orders")
    page.get_by_label("Partitions").fill("3")
    page.get_by_label("Compacted").check()
    page.get_by_role("button", name="Create").click()
    expect(page.locator("#partitions tbody tr")).to_have_count(3)
    assert setting(broker, "cleanup.policy") == "compact"

    page.get_by_label("New total").fill("5")
    page.get_by_role("button", name="Add").click()
    expect(page.locator("#partitions tbody tr")).to_have_count(5)

    page.get_by_label("Type its name").fill("order")
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_role("alert")).to_contain_text("Nothing was deleted")
    assert broker.topics() == {"orders": 5}
    page.get_by_role("link", name="Go back").click()
    page.get_by_label("Type its name").fill("orders")
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No topics yet")).to_be_visible()
    assert broker.topics() == {}


def test_a_topics_page_follows_its_offsets_and_skew(broker: Broker, page: Page) -> None:
    broker.create("orders", 4)
    page.goto("/console/topics/orders")
    # Which must not stop the table from changing.
    page.get_by_text("Next offset").click()
    broker.produce("orders", [{"value": "tea", "partition": 2}] * 7)
    expect(page.locator("#totals dd")).to_contain_text(["4", "7", "B", "4.0"])
    expect(page.locator("#partitions tbody tr").nth(2).locator(".number")).to_contain_text(["0", "7", "B"])


def test_an_open_page_says_its_topic_is_deleted_and_shows_its_successor(broker: Broker, page: Page) -> None:
    broker.create("orders")
    page.goto("/console/topics/orders")
    broker.admin.delete_topics(["orders"])["orders"].result()
    expect(page.get_by_role("alert")).to_contain_text("orders")
    expect(page.locator("#partitions")).to_have_count(0)
    broker.create("orders", 7)
    expect(page.locator("#partitions tbody tr")).to_have_count(7)


def test_a_long_list_of_partitions_comes_in_pages(broker: Broker, page: Page) -> None:
    broker.create("orders", 130)
    page.goto("/console/topics/orders")
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#partitions tbody a")).to_have_text([str(index) for index in range(100, 130)])


def test_a_setting_is_changed_refused_and_put_back(broker: Broker, page: Page) -> None:
    broker.create("orders")
    default = setting(broker, "retention.ms")
    for typed, shown, kept in [
        ("5000", "this topic", "5000"),
        ("soon", "did not work", "5000"),
        ("", "", default),
    ]:
        page.goto("/console/topics/orders/settings")
        page.get_by_label("Name").fill("retention.ms")
        page.get_by_label("Value").fill(typed)
        with page.expect_navigation():
            page.get_by_role("button", name="Set").click()
        expect(page.locator("main")).to_contain_text(shown)
        assert setting(broker, "retention.ms") == kept


def test_a_schema_shows_what_changed_between_versions(broker: Broker, page: Page) -> None:
    for names in [["item"], ["item", "colour"], ["item", "weight"]]:
        fields = [{"name": name, "type": "string", "default": ""} for name in names]
        broker.register("orders-value", json.dumps({"type": "record", "name": "Order", "fields": fields}))
    page.goto("/console/schemas")
    page.get_by_role("link", name="orders-value").click()
    expect(page.locator(".diff del")).to_have_text(['"name": "colour",'])
    expect(page.locator(".diff ins")).to_have_text(['"name": "weight",'])

    page.locator("[name=against]").select_option("1")
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("h2")).to_have_text("What changed from version 1 to 3")
    expect(page.locator(".diff ins", has_text="weight")).to_have_count(1)
    expect(page.locator(".diff")).not_to_contain_text("colour")


def test_a_fault_from_the_form_fails_a_client_until_it_is_deleted(broker: Broker, page: Page) -> None:
    page.goto("/console/faults")
    page.locator("[name=api]").select_option("CreateTopics")
    page.locator("[name=error]").fill("POLICY_VIOLATION")
    page.get_by_role("button", name="Add").click()
    expect(page.locator("#rules")).to_contain_text("error POLICY_VIOLATION")
    with pytest.raises(KafkaException, match="POLICY_VIOLATION"):
        broker.create("orders")

    page.get_by_role("button", name="Delete rule").click()
    expect(page.locator("#rules")).to_contain_text("No rules")
    broker.create("orders")


def test_a_broker_is_stopped_and_started(broker: Broker, page: Page) -> None:
    first, second = sorted(broker.admin.list_topics(timeout=PATIENCE).brokers)
    page.goto("/console/faults")
    for verb, badge, running in [("Stop", "stopped", {first}), ("Start", "running", {first, second})]:
        page.get_by_role("button", name=f"{verb} broker {second}").click()
        expect(page.locator("#brokers .badge")).to_have_text(["running", badge])
        with broker.consumer("onlooker") as newcomer:
            assert set(newcomer.list_topics(timeout=PATIENCE).brokers) == running


def test_faults_are_off_unless_asked_for(start: Callable[..., Broker]) -> None:
    broker = start()
    assert "Faults are off" in broker.text("/console/faults")
    for path in ["/console/faults", "/console/brokers/1/stop"]:
        assert broker.call("POST", path, data={"action": "disconnect"}).status_code == 403
