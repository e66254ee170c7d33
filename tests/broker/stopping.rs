//! Signals.

use rustix::process::Signal;
use testkit::Client;
use testkit::requests::{BY_NAME, join, long_poll};

use crate::harness::files::entries;
use crate::harness::program::{ANY_PORT, Shell};
use crate::harness::{park, start, write};

#[test]
fn sigterm_and_ctrl_c_stop_it_cleanly_with_fetches_and_joins_parked() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut ottla = start("--topic orders");
        let mut producer = ottla.client();
        write(&mut producer, "orders", &["kept"]);
        producer.find_coordinator("billing").unwrap();
        assert_eq!(producer.call(3, &join("billing")).error_code, 0);
        let mut parked: Vec<Client> = (0..10).map(|_| ottla.client()).collect();
        park(&mut parked[0], 3, &join("billing"));
        for client in &mut parked[1..] {
            park(client, BY_NAME, &long_poll("orders", 0, 1));
        }

        assert_eq!(ottla.signal(signal).code(), Some(0));
        assert!(parked.iter_mut().all(Client::is_closed_by_broker));

        ottla.restart();
        assert_eq!(ottla.client().read_values("orders", 0).unwrap(), ["kept"]);
        assert!(!ottla.has_warned() && !ottla.log().contains("ERROR"), "{}", ottla.log());
    }
}

#[test]
fn an_ephemeral_broker_leaves_nothing_behind() {
    for signal in [Signal::TERM, Signal::INT] {
        let shell = Shell::new();
        let ottla = shell.start(&format!("{ANY_PORT} --ephemeral --topic orders"));
        write(&mut ottla.client(), "orders", &["passing"]);
        assert_eq!(entries(&shell.path("tmp")).len(), 1);

        assert!(ottla.stop(signal).success());
        assert_eq!(entries(&shell.path("")), [shell.path("tmp")]);
        assert!(entries(&shell.path("tmp")).is_empty());
    }
}
