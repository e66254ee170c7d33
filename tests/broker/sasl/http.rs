//! Basic logins on the HTTP port.

use base64::prelude::{BASE64_STANDARD, Engine};
use testkit::Ottla;
use testkit::login::Scram;

use super::{as_alice, start, store};

fn status(ottla: &Ottla, credentials: &str, path: &str) -> u16 {
    let header = format!("Basic {}", BASE64_STANDARD.encode(credentials));
    ottla.http().send("GET", path, &[("authorization", &header)], b"").status
}

#[test]
fn credentials_without_a_colon_may_be_a_password_and_are_not_logged() {
    let ottla = start("");
    assert_eq!(["alice:secret", "hunter2"].map(|given| status(&ottla, given, "/subjects")), [200, 401]);
    assert!(ottla.log().contains("HTTP login") && !ottla.log().contains("hunter"), "{}", ottla.log());
}

#[test]
fn a_stored_password_counts_only_if_its_mechanism_is_enabled() {
    let ottla = start("--set sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256");
    for (mechanism, name) in [("SCRAM-SHA-256", "bob"), ("SCRAM-SHA-512", "carol")] {
        assert_eq!(store(&mut as_alice(&ottla), Scram::new(mechanism, name, "word").upsertion(4096)), 0);
    }
    assert_eq!(["bob:word", "carol:word"].map(|given| status(&ottla, given, "/subjects")), [200, 401]);
}

#[test]
fn faults_are_for_super_users_if_there_are_any_even_without_acls() {
    let statuses = |args: &str| {
        let ottla = start(&format!("--faults --user bob:word {args}"));
        ["alice:secret", "bob:word"].map(|given| status(&ottla, given, "/api/faults"))
    };
    assert_eq!(["", "--set super.users=User:alice"].map(statuses), [[200, 200], [200, 403]]);
}
