//! Stored users, ACLs and delegation tokens.

use testkit::acls::{self, AUTHORIZER};
use testkit::login::Scram;
use testkit::{Ottla, tokens};

use super::{TIME, check_story_with};
use crate::sasl;

/// Ann keeps one credential of two, and Bob's has been replaced.
fn fill_users(ottla: &Ottla) {
    let client = &mut ottla.client();
    client.log_in("PLAIN", "admin", "admin");
    for (bits, name, password) in
        [(256, "ann", "a"), (512, "ann", "a"), (256, "bob", "old"), (256, "bob", "new")]
    {
        let user = Scram::new(&format!("SCRAM-SHA-{bits}"), name, password).upsertion(5000);
        assert_eq!(sasl::store(client, user), 0);
    }
    assert_eq!(sasl::delete(client, "ann", 1), 0);
}

fn assert_users_whole(ottla: &Ottla) {
    let stored = sasl::credentials(ottla.client().log_in("SCRAM-SHA-512", "ann", "a"));
    assert_eq!(stored, ["admin 1 4096", "admin 2 4096", "ann 2 5000", "bob 1 5000"]);
    ottla.client().log_in("SCRAM-SHA-256", "bob", "new");
}

#[test]
fn format_1_with_users_opens_whole() {
    check_story_with("--user admin:admin", "format-1-users", fill_users, assert_users_whole);
}

const ACLS: [&str; 3] = [
    "allow User:* 10.0.0.0/8 Read Group:billing-*",
    "allow User:ANONYMOUS * All Topic:*",
    "deny User:ANONYMOUS 127.0.0.1 Create Topic:secret",
];

fn fill_acls(ottla: &Ottla) {
    let (client, revoked) = (&mut ottla.client(), "deny User:* * All Topic:orders");
    client.add_acls(&[&ACLS[..], &[revoked]].concat());
    client.remove_acls(acls::exactly(revoked));
}

fn assert_acls_whole(ottla: &Ottla) {
    assert_eq!(ottla.client().acls(), ACLS);
}

#[test]
fn format_1_with_acls_opens_whole() {
    let args = format!("--set {AUTHORIZER} --set super.users=User:ANONYMOUS");
    check_story_with(&args, "format-1-acls", fill_acls, assert_acls_whole);
}

/// One token has been removed, and the other lasts for as long as a time can.
fn fill_tokens(ottla: &Ottla) {
    let mut client = ottla.client();
    client.log_in("PLAIN", "admin", "admin");
    client.call(3, &tokens::create_for("User:ann", &["User:bob"]));
    let removed = client.call(3, &tokens::create(&[], -1));
    client.call(2, &tokens::expire(&removed, -1));
}

fn assert_tokens_whole(ottla: &Ottla) {
    let described = ottla.client().log_in("PLAIN", "admin", "admin").call(3, &tokens::describe_all());
    let [token] = &described.tokens[..] else { panic!("{described:?}") };
    let names =
        [&token.principal_name, &token.token_requester_principal_name, &token.renewers[0].principal_name];
    assert_eq!(names.map(|name| name.as_str()), ["ann", "admin", "bob"]);
    assert!(token.issue_timestamp > TIME && token.expiry_timestamp == i64::MAX);
    let secret = tokens::Token::default().with_token_id(token.token_id.clone()).with_hmac(token.hmac.clone());
    assert_eq!(ottla.client().try_token("SCRAM-SHA-256", &secret).error_code, 0);
}

#[test]
fn format_1_with_delegation_tokens_opens_whole() {
    let args = format!(
        "--user admin:admin --set {} --set delegation.token.max.lifetime.ms={1} --set delegation.token.expiry.time.ms={1}",
        tokens::SECRET_KEY,
        i64::MAX
    );
    check_story_with(&args, "format-1-tokens", fill_tokens, assert_tokens_whole);
}
