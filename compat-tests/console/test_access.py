"""What a GET, another site's page, a stranger and a user with few rights can do."""

from collections.abc import Callable

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)
from playwright.sync_api import Page, expect

from harness import Broker, wait_until

ANN = ("ann", "ann-password")
SECURED = [
    "--user=admin:admin-password",
    "--user=ann:ann-password",
    "--set=authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "--set=super.users=User:admin",
]
LISTS = [
    "/console",
    "/console/topics",
    "/console/groups",
    "/console/findings",
    "/console/schemas",
    "/metrics",
]
# Every form, filled in so that it would work.
FORMS = {
    "/console/topics": {"name": "fresh"},
    "/console/topics/orders/partitions": {"partitions": "9"},
    "/console/topics/orders/records": {"value": "tea"},
    "/console/topics/orders/resend": {"partition": "0", "offset": "0", "to": "orders"},
    "/console/topics/orders/settings": {"name": "retention.ms", "value": "987654321"},
    "/console/group/reset?id=billing": {"to": "latest", "topic": "orders"},
    "/console/faults": {"action": "disconnect", "client_id": "nobody"},
    "/console/faults/1/delete": {},
    "/console/brokers/2/stop": {},
    "/console/brokers/2/start": {},
    "/console/topics/orders/delete": {"confirm": "orders"},
}


@pytest.fixture
def broker(start: Callable[..., Broker]) -> Broker:
    """Ann may describe `orders` and `billing`, and nothing that is secret."""
    broker = start("--faults", "--brokers=2", *SECURED, login=("admin", "admin-password"))
    for topic, schema in [("orders", '"string"'), ("secret", '"long"')]:
        broker.create(topic, 2)
        broker.produce(topic, [{"value": "tea", "partition": 0}] * 100)
        broker.register(f"{topic}-value", schema)
        broker.commit("billing", topic, [1, 0])
    broker.commit("secret-group", "orders", [1, 0])
    broker.call(
        "POST", "/api/faults", json={"action": "disconnect", "client_id": "nobody"}
    ).raise_for_status()
    allow(broker, AclOperation.DESCRIBE, ResourceType.TOPIC, "orders")
    allow(broker, AclOperation.DESCRIBE, ResourceType.GROUP, "billing")
    return broker


def allow(broker: Broker, operation: AclOperation, kind: ResourceType, name: str) -> None:
    acl = AclBinding(
        kind, name, ResourcePatternType.LITERAL, "User:ann", "*", operation, AclPermissionType.ALLOW
    )
    broker.admin.create_acls([acl])[acl].result()


def state(broker: Broker) -> list[object]:
    paths = ["/console/topics", "/console/topics/orders/settings", "/console/faults"]
    return [*map(broker.text, paths), broker.metric("ottla_group_lag")]


def test_only_a_post_from_the_console_itself_changes_anything(broker: Broker) -> None:
    for path, fields in FORMS.items():
        before = state(broker)
        assert broker.call("GET", path, params=fields).status_code in (200, 405), path
        for origin in ["http://elsewhere.example", "http://127.0.0.1:1", "null"]:
            assert broker.call("POST", path, data=fields, headers={"Origin": origin}).status_code == 403, path
        assert broker.call("POST", path, data=fields, auth=None).status_code == 401, path
        assert broker.call("POST", path, data=fields, auth=ANN).status_code == 403, path
        assert state(broker) == before, path

        assert broker.call("POST", path, data=fields, headers={"Origin": broker.url}).status_code == 303, path
        assert path.endswith("orders/delete") or state(broker) != before, path
    assert "orders" not in broker.topics()


def test_only_health_answers_without_a_login(broker: Broker) -> None:
    assert broker.call("GET", "/health", auth=None).status_code == 200
    for path in [*LISTS, *FORMS, "/", "/console/console.js", "/subjects", "/api/faults", "/nowhere"]:
        assert broker.call("GET", path, auth=None).status_code == 401, path
    assert broker.call("GET", "/console", auth=("ann", "admin-password")).status_code == 401


def test_a_browser_that_has_logged_in_follows_the_tail(broker: Broker, page: Page) -> None:
    page.goto("/console/topics/orders/records?start=live")
    expect(page.locator("header .user")).to_contain_text("admin")
    broker.produce("orders", [{"value": "cake"}])
    expect(page.locator("#records .value")).to_have_text(["cake"])


def test_lists_hold_only_what_the_user_may_describe(broker: Broker) -> None:
    broker.join("billing", "secret", "worker")
    group = "/console/group?id=billing"
    wait_until(
        "the group's chart", lambda: "<polyline" in broker.text(group) and broker.member_ids("billing")
    )
    for path in [*LISTS[1:], group, "/subjects", "/schemas"]:
        assert "secret" in broker.text(path), path
        seen = broker.text(path, auth=ANN)
        assert "orders" in seen and "secret" not in seen, path
    assert "worker" in broker.text("/console") and "worker" not in broker.text("/console", auth=ANN)
    assert broker.metric("ottla_requests_total", auth=ANN) == {}


def test_a_refusal_does_not_tell_what_exists(broker: Broker) -> None:
    topic = "/console/topics/NAME"
    paths = [topic, f"{topic}/records", f"{topic}/record?partition=0&offset=0", f"{topic}/settings"]
    paths += [
        "/console/group?id=NAME-group",
        "/console/schema?subject=NAME-value",
        "/subjects/NAME-value/versions",
    ]
    for path in paths:
        real, absent = (
            broker.call("GET", path.replace("NAME", name), auth=ANN) for name in ["secret", "absent"]
        )
        assert (real.status_code, real.text) == (403, absent.text.replace("absent", "secret")), path
    assert [broker.call("GET", f"/schemas/ids/{id}", auth=ANN).status_code for id in (1, 2)] == [200, 404]


def test_each_right_opens_its_own_routes(broker: Broker) -> None:
    orders = "/console/topics/orders"
    for operation, method, path in [
        (AclOperation.READ, "GET", f"{orders}/records"),
        (AclOperation.WRITE, "POST", f"{orders}/resend"),
        (AclOperation.DESCRIBE_CONFIGS, "GET", f"{orders}/settings"),
        (AclOperation.ALTER_CONFIGS, "POST", f"{orders}/settings"),
        (AclOperation.ALTER, "POST", f"{orders}/partitions"),
        (AclOperation.DELETE, "POST", f"{orders}/delete"),
    ]:
        options = {"auth": ANN, "data": FORMS[path] if method == "POST" else None}
        assert broker.call(method, path, **options).status_code == 403, path
        allow(broker, operation, ResourceType.TOPIC, "orders")
        assert broker.call(method, path, **options).ok, path


def test_registering_a_schema_needs_the_right_to_write_its_topic(broker: Broker) -> None:
    options = {"auth": ANN, "json": {"schema": '"int"'}}
    assert broker.call("POST", "/subjects/orders-key/versions", **options).status_code == 403
    allow(broker, AclOperation.WRITE, ResourceType.TOPIC, "orders")
    assert broker.call("POST", "/subjects/orders-key/versions", **options).status_code == 200
    assert broker.call("DELETE", "/subjects/orders-key", auth=ANN).status_code == 403


def test_faults_are_for_super_users_whatever_the_acls_say(broker: Broker) -> None:
    allow(broker, AclOperation.ALL, ResourceType.BROKER, "kafka-cluster")
    assert broker.metric("ottla_requests_total", auth=ANN)
    for path in ["/console/faults", "/api/faults"]:
        response = broker.call("GET", path, auth=ANN)
        assert response.status_code == 403 and "super.users only" in response.text
