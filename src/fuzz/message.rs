//! The messages that the target `request` does not reach: logins, pushed metrics, and what nodes send each other.

use std::fmt::Debug;
use std::sync::{Arc, LazyLock};

use bytes::{Bytes, BytesMut};

use super::{Parser, layers_of, new_store, pick};
use crate::protocol::share_peers::{
    AppendDeadLettersRequest, DescribeBoundsRequest, ReadShareStateRequest, ResumeDeadLettersRequest,
    WriteShareStateRequest,
};
use crate::protocol::{self, Decodable, Encodable, Request};
use crate::security::{Authorities, Mechanism, OAuth, SaslExchange, Users};
use crate::storage::{LastStop, Store, complete_now};
use crate::telemetry::PushedMetrics;

const LISTENER: &str = "SASL_PLAINTEXT";
const UNSECURED_HANDLER: &str = "org.apache.kafka.common.security.oauthbearer.internals.unsecured.\
                                 OAuthBearerUnsecuredValidatorCallbackHandler";

pub(super) const PARSERS: &[Parser] = &[
    ("plain", plain),
    ("scram", scram),
    #[cfg(feature = "http")]
    ("oauthbearer", bearer),
    #[cfg(feature = "http")]
    ("claims", claims),
    ("otlp", |input| PushedMetrics::parse(input).is_ok()),
    ("read share state", between_peers::<ReadShareStateRequest>),
    ("write share state", between_peers::<WriteShareStateRequest>),
    ("describe bounds", between_peers::<DescribeBoundsRequest>),
    ("resume dead letters", between_peers::<ResumeDeadLettersRequest>),
    ("append dead letters", between_peers::<AppendDeadLettersRequest>),
    #[cfg(feature = "cluster")]
    ("quorum", super::quorum::answer),
];

/// Reads one message, or the two of a SCRAM login.
pub fn message(input: &[u8]) {
    pick(PARSERS, input);
}

/// A listener that has the user `alice` with the password `secret`, and takes unsigned OAuth tokens.
struct Logins {
    store: Arc<Store>,
    users: Users,
    oauth: OAuth,
}

static LOGINS: LazyLock<Logins> = LazyLock::new(|| {
    let mechanisms =
        if cfg!(feature = "http") { "PLAIN,SCRAM-SHA-256,OAUTHBEARER" } else { "PLAIN,SCRAM-SHA-256" };
    let layers = layers_of(&[
        ("listeners", "SASL_PLAINTEXT://localhost:9092"),
        ("sasl.enabled.mechanisms", mechanisms),
        ("ottla.users", "alice:secret"),
        ("listener.name.sasl_plaintext.oauthbearer.sasl.server.callback.handler.class", UNSECURED_HANDLER),
    ]);
    let store = new_store();
    let users = Users::open(&store, LastStop::WritesKept, &layers).expect("open the users");
    let oauth = OAuth::read(&layers, &users.settings).expect("read the settings for OAuth");
    Logins { store, users, oauth }
});

/// Returns the broker's token, and the user if the login is complete. Returns `None` if it is rejected.
fn step(exchange: &mut SaslExchange, token: &[u8]) -> Option<(Vec<u8>, Option<String>)> {
    let Logins { store, users, oauth } = &*LOGINS;
    let authorities = Authorities {
        listener: users.settings.of(LISTENER).expect("a listener with SASL"),
        users,
        oauth,
        find_token: &|_| None,
        gate: &store.gate,
        clock: &store.clock,
    };
    let step = complete_now(exchange.step(token, &authorities)).ok()?;
    Some((step.token, step.identity.map(|identity| identity.user)))
}

fn plain(token: &[u8]) -> bool {
    let is_accepted = step(&mut SaslExchange::new(Mechanism::Plain), token).is_some();
    assert_eq!(is_accepted, matches!(token, b"\0alice\0secret" | b"alice\0alice\0secret"));
    is_accepted
}

/// The client's two messages are on two lines. In the second, `$` stands for the nonce, which the broker draws.
fn scram(input: &[u8]) -> bool {
    let listener = LOGINS.users.settings.of(LISTENER).expect("a listener with SASL");
    let scram = listener.mechanisms.iter().find(|(mechanism, _)| matches!(mechanism, Mechanism::Scram(_)));
    let mut exchange = SaslExchange::new(scram.expect("a listener with SCRAM").0);
    let text = String::from_utf8_lossy(input);
    let (first, last) = text.split_once('\n').unwrap_or((&text, ""));
    let Some((challenge, user)) = step(&mut exchange, first.as_bytes()) else { return false };
    assert_eq!(user, None, "a login without a proof");

    let challenge = String::from_utf8_lossy(&challenge);
    let nonce = challenge.split(',').find_map(|field| field.strip_prefix("r=")).expect("a nonce");
    assert_eq!(step(&mut exchange, last.replacen('$', nonce, 2).as_bytes()), None, "a guessed proof");
    true
}

#[cfg(feature = "http")]
fn bearer(message: &[u8]) -> bool {
    step(&mut SaslExchange::new(Mechanism::OAuthBearer), message).is_some_and(|(_, user)| user.is_some())
}

/// The input is the JSON of a token's claims, which the fuzzer could hardly change through their base64.
#[cfg(feature = "http")]
fn claims(json: &[u8]) -> bool {
    use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

    let [header, claims] = [br#"{"alg":"none"}"#, json].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part));
    bearer(format!("n,,\x01auth=Bearer {header}.{claims}.\x01\x01").as_bytes())
}

/// Decodes the input as a private request, and as its response.
fn between_peers<R>(input: &[u8]) -> bool
where
    R: Request<Response: Debug + PartialEq> + Debug + PartialEq,
{
    let (is_request, is_response) = (round_trip::<R>(input), round_trip::<R::Response>(input));
    is_request || is_response
}

fn round_trip<T: Decodable + Encodable + Debug + PartialEq>(input: &[u8]) -> bool {
    let Ok(message) = protocol::decode::<T>(&mut Bytes::copy_from_slice(input), 0) else { return false };
    let mut encoded = BytesMut::new();
    if message.encode(&mut encoded, 0).is_ok() {
        assert_eq!(T::decode(&mut encoded.freeze(), 0).ok(), Some(message));
    }
    true
}
