//! kafka-configs.

use compat_tests::{Broker, Topic, unique_name};
use testkit::wait_until;

use crate::tool::{Tool, assert_says};

fn configs(broker: &Broker, args: &str) -> Tool {
    Tool::at(broker, "ConfigCommand").args(args)
}

fn wait_for_setting(topic: &Topic<'_>, name: &str, value: &str) {
    wait_until(&format!("{name} to be {value}"), || topic.setting(name).as_deref() == Some(value));
}

#[test]
fn a_topic_setting_is_added_described_and_deleted() {
    let broker = Broker::start();
    let topic = broker.create_topic(1);
    let on_topic = |args| configs(&broker, args).args("--topic").arg(&topic.name);

    on_topic("--alter --add-config max.message.bytes=2048,cleanup.policy=[compact,delete]").succeeds();
    wait_for_setting(&topic, "cleanup.policy", "compact,delete");
    assert_says(
        &on_topic("--describe").succeeds(),
        "max.message.bytes=2048 sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:max.message.bytes=2048, \
         DEFAULT_CONFIG:message.max.bytes=1048588}",
    );

    on_topic("--alter --delete-config max.message.bytes").succeeds();
    wait_for_setting(&topic, "max.message.bytes", "1048588");
    assert_eq!(topic.setting("cleanup.policy").as_deref(), Some("compact,delete"));
}

#[test]
fn a_broker_setting_reaches_topics_and_is_described_with_its_source() {
    let broker = Broker::start_with(&["message.max.bytes=5000"]);
    let topic = broker.create_topic(1);

    configs(&broker, "--broker 1 --alter --add-config message.max.bytes=7000").succeeds();

    wait_for_setting(&topic, "max.message.bytes", "7000");
    assert_says(
        &configs(&broker, "--broker 1 --describe --all").succeeds(),
        "message.max.bytes=7000 sensitive=false synonyms={DYNAMIC_BROKER_CONFIG:message.max.bytes=7000, \
         STATIC_BROKER_CONFIG:message.max.bytes=5000, DEFAULT_CONFIG:message.max.bytes=1048588}",
    );
}

#[test]
fn a_group_setting_is_added_described_and_deleted() {
    let broker = Broker::start();
    let group = unique_name("group");
    let on_group = |args| configs(&broker, args).args("--entity-type groups --entity-name").arg(&group);
    let wait_for_limit = |limit| {
        wait_until("the delivery limit", || {
            broker.group_setting(&group, "share.delivery.count.limit").as_deref() == Some(limit)
        });
    };

    on_group("--alter --add-config share.delivery.count.limit=3,consumer.session.timeout.ms=50000")
        .succeeds();
    wait_for_limit("3");
    assert_says(
        &on_group("--describe").succeeds(),
        "share.delivery.count.limit=3 sensitive=false synonyms={DYNAMIC_GROUP_CONFIG:share.delivery.count.limit=3",
    );

    on_group("--alter --delete-config share.delivery.count.limit").succeeds();
    wait_for_limit("5");
    assert_eq!(broker.group_setting(&group, "consumer.session.timeout.ms").as_deref(), Some("50000"));
}

#[test]
fn a_bad_value_is_refused_with_the_reason() {
    let broker = Broker::start();
    let topic = broker.create_topic(1);

    let output = configs(&broker, "--alter --add-config retention.ms=soon --topic").arg(&topic.name).fails();

    assert_says(&output, "InvalidConfigurationException: Invalid value soon for configuration retention.ms");
    assert_eq!(topic.setting("retention.ms").as_deref(), Some("604800000"));
}
