//! Topics, groups, brokers and findings as JSON.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use testkit::acls::AUTHORIZER;
use testkit::batch::Batch;
use testkit::protocol::messages::ConsumerGroupHeartbeatRequest;
use testkit::requests::{FOREVER_MS, metadata, text};

use super::openapi::{call, get};
use crate::harness::sharer::{ACCEPT, Sharer};
use crate::harness::transactional::Transactional;
use crate::harness::{numbered, start, write};

fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[test]
fn a_topic_shows_its_offsets_and_where_each_setting_comes_from() {
    let ottla = start("--set log.segment.bytes=2000000");
    let mut client = ottla.client();
    client.create_topic("orders", 2, &[("retention.ms", "-1")]).unwrap();
    write(&mut client, "orders", &["a", "b", "c"]);
    client.delete_records("orders", 0, 1).unwrap();
    Transactional::init(&mut client, "billing", 600_000).write(&mut client, "orders", "open").unwrap();

    let topic = get(&ottla, "/api/topics/orders");
    let offsets =
        ["start_offset", "last_stable_offset", "end_offset"].map(|field| each(&topic["partitions"], field));
    assert_eq!(json!(offsets), json!([[1, 0], [3, 0], [4, 0]]));
    assert_eq!(topic["records"], 3);
    assert_eq!(topic["settings"]["retention.ms"], json!({"value": "-1", "source": "topic"}));
    assert_eq!(topic["settings"]["segment.bytes"], json!({"value": "2000000", "source": "broker"}));
    assert_eq!(topic["settings"]["cleanup.policy"], json!({"value": "delete", "source": "default"}));
    let all = get(&ottla, "/api/topics");
    assert_eq!((&all[0], &all[1]["internal"]), (&topic, &json!(true)));
}

#[test]
fn a_group_shows_its_members_lag_and_rebalances() {
    let ottla = start("--topic orders");
    let mut client = ottla.client();
    let mut sharer = Sharer::join(&ottla, "a");
    sharer.fetch(1);
    write(&mut client, "orders", &["a", "b", "c"]);
    sharer.fetch(1);
    sharer.acknowledge(0, 0, &[ACCEPT]).unwrap();
    client.commit("a/b c", "orders", 0, 2).unwrap();

    let group = get(&ottla, "/api/groups/workers");
    assert_eq!((&group["type"], &group["lag"]), (&json!("share"), &json!(2)));
    assert_eq!(group["members"][0]["assignment"], json!({"orders": [0]}));
    let partition =
        json!({"topic": "orders", "partition": 0, "committed": 1, "end": 3, "lag": 2, "members": ["a"]});
    assert_eq!(group["partitions"], json!([partition]));
    assert_eq!(group["rebalances"][0]["causes"][0]["kind"], "joined");
    assert_eq!(get(&ottla, "/api/groups"), json!([get(&ottla, "/api/groups/a%2Fb%20c"), group]));
}

#[test]
fn a_stopped_broker_leads_nothing() {
    let ottla = start("--faults --brokers 2");
    ottla.client().create_topic_on("orders", &[&[1, 2], &[2, 1]], &[]).unwrap();
    call(&ottla, "POST", "/api/brokers/2/stop", "");

    let brokers = get(&ottla, "/api/brokers");
    assert_eq!(
        json!(["running", "partitions_led"].map(|field| each(&brokers, field))),
        json!([[true, false], [2, 0]])
    );
    assert_eq!(get(&ottla, "/api/brokers/1")["address"], ottla.address());
    assert_eq!(each(&get(&ottla, "/api/topics/orders")["partitions"], "in_sync_replicas"), json!([[1], [1]]));
}

#[test]
fn a_finding_keeps_its_id_while_its_figures_change() {
    let ottla = start("--topic orders:3");
    assert_eq!(get(&ottla, "/api/findings"), json!([]));
    let mut client = ottla.client();
    client.produce("orders", 2, &Batch::of_values(numbered(100, 10))).unwrap();
    let first = get(&ottla, "/api/findings")[0].take();
    assert_eq!(
        json!(["kind", "severity", "topic", "partition"].map(|field| &first[field])),
        json!(["hot-partition", "warning", "orders", 2])
    );

    write(&mut client, "orders", &["a"]);
    let later = get(&ottla, &format!("/api/findings/{}", first["id"].as_str().unwrap()));
    assert!(later["message"].as_str().unwrap().contains("100 of the last 101 records"), "{later}");
}

#[test]
fn topics_that_a_group_has_had_created_hide_no_finding_about_its_other_topics() {
    let ottla = start("--topic invoices");
    let mut client = ottla.client();
    let busy = Vec::from_iter((0..20).map(|number| format!("busy-{number}")));
    let created = Vec::from_iter(busy.iter().map(String::as_str).chain(["a", "b", "c", "invocies"]));
    client.call(12, &metadata(&created).with_allow_auto_topic_creation(true));
    for topic in &busy {
        write(&mut client, topic, &["a"]);
    }
    let join = ConsumerGroupHeartbeatRequest::default()
        .with_group_id(text("billing"))
        .with_member_id(text("first"))
        .with_rebalance_timeout_ms(FOREVER_MS)
        .with_subscribed_topic_names(Some(created.into_iter().chain(["missing"]).map(text).collect()))
        .with_topic_partitions(Some(Vec::new()));
    assert_eq!(client.call(1, &join).error_code, 0);

    let mut findings = get(&ottla, "/api/findings");
    findings.as_array_mut().unwrap().sort_by_key(|finding| finding["topic"].to_string());
    assert_eq!(each(&findings, "topic"), json!(["invocies", "missing"]));
}

#[test]
fn an_unknown_name_or_query_is_refused() {
    let ottla = start("");
    for list in ["topics", "groups", "brokers", "findings"] {
        for (rest, status) in [("/absent", 404), ("?absent=1", 400)] {
            let (answered, error) = call(&ottla, "GET", &format!("/api/{list}{rest}"), "");
            assert!(answered == status && error["message"].as_str().unwrap().contains("absent"), "{error}");
        }
    }
}

#[test]
fn a_user_sees_only_what_the_acls_allow() {
    let ottla = start(&format!(
        "--user admin:admin --user ann:ann --set {AUTHORIZER} --set super.users=User:admin --topic orders --topic secret:3"
    ));
    let mut admin = ottla.client();
    admin.log_in("PLAIN", "admin", "admin");
    admin.add_acls(&["allow User:ann * Describe Topic:orders", "allow User:ann * Describe Group:workers"]);
    admin.produce("secret", 0, &Batch::of_values(numbered(100, 10))).unwrap();
    write(&mut admin, "orders", &["a"]);
    for (group, topic) in [("workers", "orders"), ("workers", "secret"), ("secret", "orders")] {
        admin.commit(group, topic, 0, 0).unwrap();
    }
    let send = |user: &str, method: &str, path: &str, body: &str| {
        let login = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{user}")));
        ottla.http().send(method, path, &[("authorization", &login)], body.as_bytes())
    };

    for (method, path, body) in [
        ("GET", "/api/topics", ""),
        ("GET", "/api/groups", ""),
        ("GET", "/api/groups/workers", ""),
        ("GET", "/api/findings", ""),
        ("POST", "/api/groups/workers/wait", r#"{"timeout_ms": 0}"#),
    ] {
        let names_it = ["admin", "ann"].map(|user| send(user, method, path, body).text.contains("secret"));
        assert_eq!(names_it, [true, false], "{path}");
        assert_eq!(send("nobody", method, path, body).status, 401);
    }
    for (method, path, body) in [
        ("GET", "/api/topics/secret", ""),
        ("GET", "/api/topics/absent", ""),
        ("GET", "/api/groups/secret", ""),
        ("POST", "/api/groups/secret/wait", ""),
        ("POST", "/api/groups/workers/wait", r#"{"topic": "secret"}"#),
    ] {
        assert_eq!(send("ann", method, path, body).status, 403, "{path}");
    }
    let topic = send("ann", "GET", "/api/topics/orders", "").json();
    assert_eq!((&topic["name"], &topic["settings"]), (&json!("orders"), &Value::Null));
}
