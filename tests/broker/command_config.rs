//! `--command-config`: the tools over TLS and SASL.

use std::io::Write;
use std::process::Command;
use std::time::Duration;

use tempfile::NamedTempFile;
use testkit::login::MECHANISMS;
use testkit::protocol::messages::{ApiKey, SaslAuthenticateResponse};
use testkit::{Ottla, repository_root};

use crate::harness::files::with_slashes;
use crate::harness::stand_in::relay;
use crate::harness::{BINARY, start};
use crate::tools::{assert_fails, prints};

const PASSWORD: &str = "sample-secret";

fn sample(name: &str) -> String {
    with_slashes(repository_root().join("tests/samples/tls").join(name))
}

fn login(mechanism: &str, password: &str) -> String {
    let module = if mechanism == "PLAIN" { "plain.PlainLoginModule" } else { "scram.ScramLoginModule" };
    format!(
        "sasl.mechanism={mechanism}\nsasl.jaas.config=org.apache.kafka.common.security.{module} required \\\n  \
         username=\"a=b\" \\\n  password=\"{password}\";\n"
    )
}

fn over_ssl(trust_store: &str, more: &str) -> String {
    format!("security.protocol=SSL\nssl.truststore.location={trust_store}\n{more}")
}

fn ca_of(ottla: &Ottla) -> String {
    with_slashes(ottla.ca_file())
}

fn file(contents: &str) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(contents.as_bytes()).unwrap();
    file
}

#[track_caller]
fn assert_works(address: &str, contents: &str) {
    let file = file(contents);
    for (tool, expected) in [("ping", "Cluster ID"), ("topics list", "orders"), ("groups list", "")] {
        assert!(
            prints(address, &format!("{tool} --command-config {}", file.path().display())).contains(expected)
        );
    }
}

/// A tool that waited for this to pass would outlast the test.
#[track_caller]
fn assert_refused(address: &str, contents: &str, cause: &str) {
    let file = file(contents);
    let args = format!("topics list --timeout 3600000 --command-config {}", file.path().display());
    let message = assert_fails(address, &args, cause);
    assert!(!message.contains(PASSWORD), "{message}");
}

#[test]
fn each_mechanism_logs_in_with_and_without_tls() {
    for (flag, protocol) in [("", "SASL_PLAINTEXT"), ("--tls", "sasl_ssl")] {
        let ottla = start(&format!("--topic orders --user a=b:{PASSWORD} {flag}"));
        let common = format!("security.protocol={protocol}\nssl.truststore.location={}\n", ca_of(&ottla));
        for mechanism in MECHANISMS {
            assert_works(ottla.address(), &(common.clone() + &login(mechanism, PASSWORD)));
            let wrong = common.clone() + &login(mechanism, &format!("not-{PASSWORD}"));
            assert_refused(ottla.address(), &wrong, "login failed: Authentication failed");
        }
    }
}

#[test]
fn an_application_s_own_file_works_as_it_was_saved() {
    let ottla = start(&format!("--topic orders --brokers 2 --tls --user a=b:{PASSWORD}"));
    let contents = format!(
        "\u{feff}bootstrap.servers={}\nacks=all\ngroup.id=billing\nsecurity.protocol=SASL_SSL \n{}\
         ssl.truststore.type=PEM\nssl.truststore.location={}\nssl.protocol=TLSv1.2\nssl.provider=\n",
        ottla.address(),
        login("SCRAM-SHA-512", PASSWORD),
        ca_of(&ottla)
    );
    let contents = contents.replace('\n', "\r\n");
    assert_works(&format!("SASL_SSL://{}", ottla.address()), &contents);

    let file = file(&contents);
    let output = Command::new(BINARY).args(["topics", "list", "--command-config"]).arg(file.path()).output();
    assert_eq!(output.unwrap().stdout, b"orders\n");
}

#[test]
fn stores_are_pem_pkcs12_or_jks_and_a_client_certificate_is_presented() {
    let (ca, key_store) = (sample("ca.crt"), sample("openssl.p12"));
    let ottla = start(&format!(
        "--topic orders --tls --set ssl.keystore.location={key_store} --set ssl.keystore.password={PASSWORD} \
         --set ssl.truststore.location={ca} --set ssl.client.auth=required"
    ));
    let pem = format!("ssl.keystore.location={}\n", sample("alice.pem"));
    let pkcs12 = format!(
        "ssl.keystore.location={}\nssl.keystore.password={PASSWORD}\nssl.truststore.password={PASSWORD}\n",
        sample("keytool.jks")
    );

    assert_works(ottla.address(), &over_ssl(&ca, &pem));
    assert_works(ottla.address(), &over_ssl(&sample("keytool-trust.jks"), &pkcs12));
    assert_refused(ottla.address(), &over_ssl(&ca, ""), "requires a client certificate");
    let jks = format!(
        "ssl.keystore.location={}\nssl.keystore.password={PASSWORD}\nssl.key.password=key-secret\n",
        sample("real-two-passwords.jks")
    );
    assert_works(ottla.address(), &over_ssl(&sample("real-trust.jks"), &jks));

    // The broker's own certificate may stand in for its CA.
    let chain = std::fs::read_to_string(sample("chain.crt")).unwrap();
    let own = file(&chain[..chain.rfind("-----BEGIN").unwrap()]);
    assert_works(ottla.address(), &over_ssl(&with_slashes(own.path()), &pem));

    let without_trust_store = file(&format!("security.protocol=SSL\n{pem}"));
    let succeeds_if_the_system_trusts = |ca: &str| {
        let mut ping = Command::new(BINARY);
        ping.args(["ping", "--bootstrap-server", ottla.address(), "--command-config"])
            .arg(without_trust_store.path());
        ping.env("SSL_CERT_FILE", ca).env_remove("SSL_CERT_DIR").output().unwrap().status.success()
    };
    assert!(succeeds_if_the_system_trusts(&ca) && !succeeds_if_the_system_trusts(&sample("stranger.pem")));
}

#[test]
fn the_broker_s_name_is_checked_unless_that_is_turned_off_and_its_ca_always() {
    // A client's certificate, which names no host.
    let ottla = start(&format!("--topic orders --tls --set ssl.keystore.location={}", sample("alice.pem")));
    let (itself, unchecked) = (sample("alice.pem"), "ssl.endpoint.identification.algorithm=\n");

    assert_refused(ottla.address(), &over_ssl(&itself, ""), "not valid for name");
    assert_works(ottla.address(), &over_ssl(&itself, unchecked));
    // The same subject, with another key.
    assert_refused(ottla.address(), &over_ssl(&sample("expired.pem"), unchecked), "certificate");

    let other = start("--tls");
    assert_refused(
        other.address(),
        &over_ssl(&sample("ca.crt"), unchecked),
        "not from a CA in ssl.truststore",
    );
}

/// The tools other than `ping` try again until their timeout, as a broker that is stopping hangs up in the same way.
#[test]
fn a_listener_that_hangs_up_in_the_handshake_is_suspected_of_having_no_tls() {
    let file = file(&over_ssl(&sample("ca.crt"), ""));
    let args = format!("ping --command-config {}", file.path().display());
    assert_fails(start("").address(), &args, "may not speak TLS");
}

#[test]
fn a_protocol_that_is_not_the_listener_s_is_named() {
    let sasl = format!("security.protocol=SASL_PLAINTEXT\n{}", login("PLAIN", PASSWORD));
    let only_scram = start("--user a:b --set sasl.enabled.mechanisms=SCRAM-SHA-256");

    assert_refused(start("--tls").address(), "", "it speaks TLS");
    assert_refused(only_scram.address(), "", "may want a login");
    assert_refused(only_scram.address(), &sasl, "it has only [\"SCRAM-SHA-256\"]");
    assert_refused(start("").address(), &sasl, "no SASL");
}

#[test]
fn a_security_setting_that_cannot_be_honoured_is_refused() {
    let ottla = start("");
    let sasl = format!("security.protocol=SASL_PLAINTEXT\n{}", login("PLAIN", PASSWORD));
    let ssl = over_ssl(&sample("ca.crt"), "");
    for (base, line, cause) in [
        ("", "sasl.mechanism=PLAIN", "sasl.mechanism has no effect"),
        ("", "security.protocol=TLS", "security.protocol must be"),
        ("", "config.providers=file", "config.providers is not supported"),
        (&sasl, "sasl.mechanism=GSSAPI", "sasl.mechanism must be"),
        (&sasl, "sasl.password=sample-secret", "librdkafka's"),
        (&sasl, "sasl.login.callback.handler.class=a.B", "handler.class is not supported"),
        (&sasl, "sasl.jaas.config=a.B required username=a password=sample-secret;", "PlainLoginModule"),
        (&sasl, "sasl.jaas.config=password=\"sample-secret", "PlainLoginModule"),
        (&ssl, "ssl.engine.factory.class=a.B", "factory.class is not supported"),
        (&ssl, "ssl.keystore.type=PKCS11", "ssl.keystore.type must be"),
        (&ssl, "ssl.protocol=TLSv1.1", "ssl.protocol must be"),
        (&ssl, "ssl.endpoint.identification.algorithm=none", "algorithm must be"),
    ] {
        assert_refused(ottla.address(), &format!("{base}{line}"), cause);
    }
}

#[test]
fn a_broker_has_to_prove_itself_under_scram() {
    let ottla = start(&format!("--user a=b:{PASSWORD}"));
    let contents = format!("security.protocol=SASL_PLAINTEXT\n{}", login("SCRAM-SHA-256", PASSWORD));
    for (from, to, cause) in [
        ("v=", "v=A", "signature is wrong"),
        (",i=", ",i=9999", "challenge"),
        (",i=", ",i=1,x=", "challenge"),
    ] {
        let changing = relay(ottla.address(), move |answer| {
            if answer.api == ApiKey::SaslAuthenticate {
                answer.edit(|step: &mut SaslAuthenticateResponse| {
                    let token = str::from_utf8(&step.auth_bytes).unwrap();
                    if token.starts_with("v=") == (from == "v=") {
                        step.auth_bytes = token.replacen(from, to, 1).into();
                    }
                });
            }
        });
        assert_refused(&changing, &contents, cause);
    }
}

#[test]
fn a_tool_that_outlasts_its_login_logs_in_again() {
    let ottla = start(&format!("--topic orders --user a=b:{PASSWORD} --set connections.max.reauth.ms=1200"));
    let slow = relay(ottla.address(), |answer| {
        if answer.api == ApiKey::Metadata {
            std::thread::sleep(Duration::from_millis(1300));
        }
    });
    let file = file(&format!("security.protocol=SASL_PLAINTEXT\n{}", login("PLAIN", PASSWORD)));

    let description = prints(&slow, &format!("topics describe --command-config {}", file.path().display()));

    assert!(description.contains("PartitionCount: 1"), "{description}");
}

#[test]
fn a_brokers_certificate_is_checked_as_java_checks_it() {
    let start_as = |chain: &str| {
        let key_store = sample(&format!("chains/{chain}.pem"));
        start(&format!("--topic orders --tls --set ssl.keystore.location={key_store}"))
    };
    let trusted = sample("chains/trusted.crt");
    let any_name = "ssl.endpoint.identification.algorithm=\n";

    let version_1 = start_as("v1-localhost");
    assert_works(version_1.address(), &over_ssl(&trusted, any_name));
    assert_works(version_1.address(), &over_ssl(&trusted, &format!("{any_name}ssl.protocol=TLSv1.2\n")));
    assert_refused(version_1.address(), &over_ssl(&trusted, ""), "only valid for \"localhost\"");
    for (chain, cause) in [("v1-wrong-signer", "not from a CA"), ("under-trusted-leaf", "is not a CA's")] {
        assert_refused(start_as(chain).address(), &over_ssl(&trusted, any_name), cause);
    }
}
