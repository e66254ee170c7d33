//! Basic logins on the HTTP port.

use std::io::{self, Write};
use std::net::TcpStream;

use base64::prelude::{BASE64_STANDARD, Engine};
use testkit::login::Scram;
use testkit::{Ottla, PATIENCE};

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

#[test]
fn only_a_login_keeps_a_connection_open() {
    let ottla = start("");
    let answers_to_two = |path: &str, header: &str| {
        let mut stream = TcpStream::connect(ottla.http_url().trim_start_matches("http://")).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let head = format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n{header}\r\n");
        stream.write_all(format!("{head}\r\n{head}Connection: close\r\n\r\n").as_bytes()).unwrap();
        io::read_to_string(stream).unwrap().matches("HTTP/1.1 ").count()
    };
    assert_eq!(answers_to_two("/subjects", "Authorization: Basic YWxpY2U6c2VjcmV0"), 2);
    assert_eq!(answers_to_two("/subjects", "Accept: */*"), 1);
    assert_eq!(answers_to_two("/subjects", "Origin: http://elsewhere.example"), 1);
    assert_eq!(answers_to_two("/health", "Accept: */*"), 1);
}
