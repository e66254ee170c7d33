//! What a user pastes: the clients' settings for our own CA.

use std::path::Path;

use crate::config::Protocol;

/// `mechanism` is that of a listener with SASL.
pub(super) fn client_settings(ca_file: &Path, mechanism: Option<&str>) -> String {
    let path = ca_file.display().to_string();
    let protocol =
        format!("security.protocol={}", Protocol { has_tls: true, has_sasl: mechanism.is_some() }.name());
    let mut java = vec![
        protocol.clone(),
        "ssl.truststore.type=PEM".into(),
        format!("ssl.truststore.location={}", java_value(&path)),
    ];
    let mut librdkafka = vec![protocol, format!("ssl.ca.location={path}")];
    if let Some(mechanism) = mechanism {
        let module = if mechanism == "PLAIN" { "plain.PlainLoginModule" } else { "scram.ScramLoginModule" };
        let login = r#"required username="NAME" password="PASSWORD";"#;
        let mechanism = format!("sasl.mechanism={mechanism}");
        java.extend([
            mechanism.clone(),
            format!("sasl.jaas.config=org.apache.kafka.common.security.{module} {login}"),
        ]);
        librdkafka.extend([mechanism, "sasl.username=NAME".into(), "sasl.password=PASSWORD".into()]);
    }
    let kcat = Vec::from_iter(librdkafka.iter().map(|setting| format!("-X {}", shell_word(setting))));
    let sections =
        [("Java", java.join("\n    ")), ("librdkafka", librdkafka.join("\n    ")), ("kcat", kcat.join(" "))];
    sections.map(|(client, lines)| format!("\n  # {client}\n    {lines}")).concat()
}

/// Java reads a properties file as Latin-1.
fn java_value(text: &str) -> String {
    let spell = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ b' '..=b'~') if byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    text.encode_utf16().map(spell).collect()
}

pub(super) fn shell_word(text: &str) -> String {
    let is_plain = text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_./=".contains(letter));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
