//! Spring Kafka, through `apps/Payments.java`.

use compat_tests::Broker;
use compat_tests::protocol::Record as Stored;
use testkit::Client;
use testkit::batch::{Batch, Record};

use crate::app::{App, take_turn};

fn key(record: &Stored) -> String {
    String::from_utf8_lossy(&record.key.as_ref().expect("a key").0).into_owned()
}

#[test]
fn a_failing_record_goes_through_each_retry_topic_to_the_dead_letter_topic() {
    let _turn = take_turn();
    let broker = Broker::start_unshared();
    let mut client = Client::connect(broker.address());
    client.create_topic("payments", 1, &[]).unwrap();
    broker.topic("payments").wait_for_partitions(1);
    let failures = [("always", "99"), ("twice", "2"), ("once", "1"), ("never", "0")];
    let payments = Batch::new(failures.map(|(key, times)| Record::keyed(key, times)));
    client.produce("payments", 0, &payments).unwrap();

    let mut app = App::start("Payments", &[broker.address()]);
    app.wait_until("an outcome for each payment", |app| app.printed().len() >= failures.len());

    for (suffix, expected) in [
        ("", &["always", "twice", "once", "never"][..]),
        ("-retry-200", &["always", "twice", "once"]),
        ("-retry-400", &["always", "twice"]),
        ("-dlt", &["always"]),
    ] {
        let (topic, group) = (format!("payments{suffix}"), format!("billing{suffix}"));
        app.wait_until(&format!("{group} to commit all of {topic}"), |_| {
            broker.committed(&group, &topic, &[0]) == [expected.len() as i64]
        });
        assert_eq!(broker.topic(&topic).records(0).iter().map(key).collect::<Vec<_>>(), expected);
    }
    assert_eq!(
        app.printed(),
        [
            "always given up from payments-dlt",
            "never paid from payments",
            "once paid from payments-retry-200",
            "twice paid from payments-retry-400",
        ]
    );
    let headers = broker.topic("payments-dlt").records(0).remove(0).headers;
    let (_, reason) = headers.iter().find(|(name, _)| name == "kafka_exception-message").expect("a reason");
    let reason = String::from_utf8_lossy(&reason.0);
    assert!(reason.contains("declined always"), "{reason}");
}
