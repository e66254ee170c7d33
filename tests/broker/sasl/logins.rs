//! The mechanisms, both handshakes, and re-authentication.

use std::io::Write;
use std::time::{Duration, Instant};

use bytes::Bytes;
use testkit::batch::Batch;
use testkit::login::{MECHANISMS, Scram, authenticate, handshake};
use testkit::requests::{BY_NAME, metadata};
use testkit::{Client, Ottla, wait_until};

use super::{AUTHENTICATION_FAILED, ILLEGAL_SASL_STATE, as_alice, start, working};
use crate::harness::{self, BINARY, noise, peer};

const SHA_256: &str = "SCRAM-SHA-256";

#[test]
fn a_user_logs_in_with_each_mechanism_and_may_then_send_large_requests() {
    // SASLprep would change the last two letters, and Kafka does not apply it.
    let (name, password) = ("a=b c", " p:a,s\"s\u{aa}\u{a0}");
    let ottla = Ottla::start_binary(BINARY, &["--topic", "orders", "--user", &format!("{name}:{password}")]);
    for (offset, mechanism) in (0..).zip(MECHANISMS) {
        let mut client = ottla.client();
        assert_eq!(client.try_log_in(mechanism, name, password).session_lifetime_ms, 0);
        assert_eq!(client.produce("orders", 0, &Batch::of_values([noise(600_000)])), Ok(offset));
    }
}

#[test]
fn only_the_log_tells_an_unknown_user_from_a_wrong_password() {
    let ottla = start("");
    for mechanism in MECHANISMS {
        let [wrong, unknown] = [("alice", "password for \"alice\" is wrong"), ("eve\n", "user \"eve\\n\"")]
            .map(|(name, cause)| {
                let mut client = ottla.client();
                let (peer, answer) = (peer(&mut client), client.try_log_in(mechanism, name, "Secret"));
                assert!(client.is_closed_by_broker());
                ottla.wait_for_log(&[peer.trim_end_matches(':'), mechanism, cause]);
                answer
            });
        assert_eq!((wrong.error_code, &wrong), (AUTHENTICATION_FAILED, &unknown));
    }
}

#[test]
fn a_failed_login_is_slowed_and_a_crowd_of_them_does_not_flood_the_log() {
    let ottla = harness::start("--user alice:secret --set connection.failed.authentication.delay.ms=300");
    let (start, mut clients) = (Instant::now(), Vec::from_iter((0..40).map(|_| ottla.client())));
    for client in &mut clients {
        client.call(1, &handshake("PLAIN"));
        client.send(2, &authenticate("\0alice\0wrong")).unwrap();
    }
    for client in &mut clients {
        client.read_frame().unwrap();
        assert!(start.elapsed() >= Duration::from_millis(300) && client.is_closed_by_broker());
    }
    ottla.wait_for_log(&["WARN", "password for \"alice\" is wrong"]);
    assert!(ottla.log().matches("is wrong").count() as u64 <= 1 + start.elapsed().as_secs());
}

#[test]
fn a_mechanism_that_is_not_enabled_is_refused_with_those_that_are() {
    let ottla = start("--set sasl.enabled.mechanisms=SCRAM-SHA-512");
    for mechanism in ["PLAIN", "GSSAPI", "scram-sha-512"] {
        let mut client = ottla.client();
        let answer = client.call(1, &handshake(mechanism));
        assert_eq!((answer.error_code, answer.mechanisms), (33, vec!["SCRAM-SHA-512".into()]));
        assert!(client.is_closed_by_broker());
        ottla.wait_for_log(&[&format!("mechanism {mechanism:?}"), "this listener has SCRAM-SHA-512"]);
    }
}

fn send_bare(client: &mut Client, token: &str) -> Option<Bytes> {
    client.stream().write_all(&[&(token.len() as u32).to_be_bytes(), token.as_bytes()].concat()).unwrap();
    client.read_frame().ok()
}

#[test]
fn after_a_handshake_of_version_0_tokens_come_bare() {
    let ottla = start("--topic orders");
    for (password, is_right) in [("secret", true), ("wrong", false)] {
        let (mut plain, mut salted) = (ottla.client(), ottla.client());
        plain.call(0, &handshake("PLAIN"));
        assert_eq!(send_bare(&mut plain, &format!("\0alice\0{password}")), is_right.then(Bytes::new));

        salted.call(0, &handshake(SHA_256));
        let scram = Scram::new(SHA_256, "alice", password);
        let (proof, signature) = scram.prove(&send_bare(&mut salted, &scram.first()).unwrap(), "");
        assert_eq!(send_bare(&mut salted, &proof), is_right.then(|| signature.into()));

        for mut client in [plain, salted] {
            assert_eq!(client.try_call(BY_NAME, &metadata(&["orders"])).is_ok(), is_right);
        }
    }
}

#[test]
fn a_proof_counts_only_for_its_own_challenge() {
    let (ottla, scram) = (start(""), Scram::new(SHA_256, "alice", "secret"));
    let challenged = || {
        let mut client = ottla.client();
        client.call(1, &handshake(SHA_256));
        (client.call(2, &authenticate(scram.first())).auth_bytes, client)
    };
    // The second is how Debian's kcat writes the nonce.
    for (prefix, code) in [("", 0), (Scram::NONCE, 0), ("other", AUTHENTICATION_FAILED)] {
        let (challenge, mut client) = challenged();
        let proof = authenticate(scram.prove(&challenge, prefix).0);
        assert_eq!(client.call(2, &proof).error_code, code, "{prefix}");
        assert_eq!(challenged().1.call(2, &proof).error_code, AUTHENTICATION_FAILED);
    }
    for proof in ["", "AAAA", "!"] {
        let (challenge, mut client) = challenged();
        let message = format!("{},p={proof}", scram.prove(&challenge, "").0.rsplit_once(",p=").unwrap().0);
        assert_eq!(client.call(2, &authenticate(message)).error_code, AUTHENTICATION_FAILED);
    }
}

#[test]
fn a_damaged_token_never_logs_in() {
    let (ottla, mut random) = (start(""), fastrand::Rng::with_seed(11));
    for (mechanism, token) in [("PLAIN", "alice\0alice\0secret"), (SHA_256, "n,a=alice,n=alice,r=x,k=v")] {
        for _ in 0..100 {
            let (mut client, mut token) = (ottla.client(), Vec::from(token));
            let at = random.usize(..token.len());
            if random.bool() {
                token.truncate(at)
            } else {
                token[at] ^= random.u8(1..)
            }
            client.call(1, &handshake(mechanism));
            client.call(2, &authenticate(token.clone()));
            assert!(client.try_call(BY_NAME, &metadata(&[])).is_err(), "{token:?}");
        }
    }
    assert_eq!(working(ottla.address(), "alice", "secret"), MECHANISMS);
}

#[test]
fn where_no_login_is_due_its_requests_get_an_error_and_the_connection_stays() {
    let (with_sasl, without) = (start(""), harness::start(""));
    for mut client in [as_alice(&with_sasl), without.client()] {
        assert_eq!(client.call(1, &handshake("PLAIN")).error_code, ILLEGAL_SASL_STATE);
        assert_eq!(client.call(2, &authenticate("\0alice\0secret")).error_code, ILLEGAL_SASL_STATE);
        assert_eq!(client.create_topic("orders", 1, &[]), Ok(()));
    }
    without.wait_for_log(&["WARN", "tried to log in", "--user"]);
}

#[test]
fn an_expired_session_is_closed_unless_it_begins_by_logging_in_again() {
    let ottla = start("--set connections.max.reauth.ms=1500");
    let (mut renewing, mut lapsing, start) = (as_alice(&ottla), ottla.client(), Instant::now());
    assert_eq!(lapsing.try_log_in(SHA_256, "alice", "secret").session_lifetime_ms, 1500);

    wait_until("the session to expire", || lapsing.try_call(BY_NAME, &metadata(&[])).is_err());
    assert!(start.elapsed() >= Duration::from_millis(1500));
    ottla.wait_for_log(&["\"alice\" did not re-authenticate", "connections.max.reauth.ms"]);

    assert_eq!(renewing.try_log_in("PLAIN", "alice", "secret").session_lifetime_ms, 1500);
    assert!(renewing.try_call(BY_NAME, &metadata(&[])).is_ok());
}

#[test]
fn re_authentication_keeps_the_user_and_the_mechanism() {
    let ottla =
        start("--user bob:other --set listener.name.plaintext.plain.connections.max.reauth.ms=600000");
    assert_eq!(ottla.client().try_log_in(SHA_256, "bob", "other").session_lifetime_ms, 0);
    for (name, password, message) in [
        ("bob", "other", "Cannot change principals during re-authentication from User.alice: User.bob"),
        ("alice", "wrong", "Authentication failed: Invalid username or password"),
    ] {
        let mut client = as_alice(&ottla);
        assert_eq!(client.try_log_in("PLAIN", name, password).error_message.as_deref(), Some(message));
        assert!(client.is_closed_by_broker());
    }

    let mut client = as_alice(&ottla);
    client.call(1, &handshake(SHA_256));
    assert!(client.try_call(2, &authenticate(Scram::new(SHA_256, "alice", "secret").first())).is_err());
    ottla.wait_for_log(&["logged in with PLAIN", "another mechanism"]);

    let mut client = as_alice(&ottla);
    client.call(1, &handshake("PLAIN"));
    assert!(client.try_call(BY_NAME, &metadata(&[])).is_err(), "nothing is served until it has ended");
}
