//! Stored quotas, subscriptions to metrics, and feature levels.

use testkit::Ottla;

use super::check_story;
use crate::features::{feature_levels, lower_feature};

fn fill_quotas(ottla: &Ottla) {
    let client = &mut ottla.client();
    client.set_quota("user=ann,client-id", "producer_byte_rate", 1000.0);
    client.set_quota("user=ann,client-id", "request_percentage", 12.5);
    client.set_quota("ip=192.0.2.1", "connection_creation_rate", 5.0);
    client.set_quota("client-id=gone", "consumer_byte_rate", 1.0);
    client.set_quota("client-id=gone", "consumer_byte_rate", None);
    client.set_quota("user", "controller_mutation_rate", 0.001);
}

fn assert_quotas_whole(ottla: &Ottla) {
    let client = &mut ottla.client();
    let stored = [
        "client-id,user=ann producer_byte_rate 1000",
        "client-id,user=ann request_percentage 12.5",
        "ip=192.0.2.1 connection_creation_rate 5",
        "user controller_mutation_rate 0.001",
    ];
    assert_eq!(client.quotas(), stored);
    client.create_topic("first", 1, &[]).unwrap();
    assert!(client.create_topic("second", 1, &[]).is_err(), "the quotas are in force");
}

#[test]
fn format_1_with_quotas_opens_whole() {
    check_story("format-1-quotas", fill_quotas, assert_quotas_whole);
}

#[test]
fn format_1_with_subscriptions_opens_whole() {
    let fill = |ottla: &Ottla| {
        ottla.client().set_subscription("billing", "metrics", "a.,b.").unwrap();
        ottla.client().set_subscription("billing", "match", "client_id=bill.*").unwrap();
    };
    check_story("format-1-subscriptions", fill, |ottla| {
        let settings =
            ["metrics", "match"].map(|name| ottla.client().subscription_setting("billing", name).unwrap());
        assert_eq!(settings, ["a.,b.", "client_id=bill.*"]);
    });
}

#[test]
fn format_1_with_feature_levels_opens_whole() {
    let fill = |ottla: &Ottla| lower_feature(&mut ottla.client(), "transaction.version", 1);
    check_story("format-1-features", fill, |ottla| {
        let (epoch, levels) = feature_levels(&mut ottla.client());
        assert_eq!((epoch, levels["transaction.version"], levels["share.version"]), (1, 1, 2));
    });
}
