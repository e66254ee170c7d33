//! APIs and errors, as Kafka spells them.

use crate::protocol::ResponseError;
use crate::protocol::messages::ApiKey;

pub(super) fn error_names() -> Vec<String> {
    errors().map(error_name).collect()
}

pub(super) fn api_name(key: i16) -> Option<String> {
    ApiKey::try_from(key).ok().map(|key| format!("{key:?}"))
}

pub(super) fn errors() -> impl Iterator<Item = ResponseError> {
    (-1..)
        .filter_map(ResponseError::try_from_code)
        .take_while(|error| !matches!(error, ResponseError::Unknown(_)))
}

/// As Kafka spells it: `NOT_COORDINATOR`.
pub(super) fn error_name(error: ResponseError) -> String {
    let mut name = String::new();
    for letter in error.to_string().chars() {
        name.extend((letter.is_ascii_uppercase() && !name.is_empty()).then_some('_'));
        name.push(letter.to_ascii_uppercase());
    }
    name
}
