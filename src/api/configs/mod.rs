//! The APIs that read and change settings.

mod alter;
pub(super) mod alter_configs;
pub(super) mod describe_configs;
pub(super) mod incremental_alter_configs;
pub(super) mod list_config_resources;

use super::Context;
use super::errors::Refusal;

const TOPIC: i8 = 2;
const BROKER: i8 = 4;
/// The other three are loggers, client metrics and groups.
const DEFINED_TYPES: [i8; 5] = [TOPIC, BROKER, 8, 16, 32];

enum Resource<'a> {
    Topic(&'a str),
    ThisBroker,
    /// The defaults of all brokers, named by the empty string.
    AllBrokers,
}

impl<'a> Resource<'a> {
    fn parse(cx: &Context<'_>, resource_type: i8, name: &'a str) -> Result<Self, Refusal> {
        let id = cx.peer.broker_id.0;
        match resource_type {
            TOPIC => Ok(Self::Topic(name)),
            BROKER if name.is_empty() => Ok(Self::AllBrokers),
            BROKER if name == id.to_string() => Ok(Self::ThisBroker),
            BROKER => Err(Refusal::invalid_request(format!(
                "Unexpected broker id, expected {id} or an empty string, but received {name}"
            ))),
            _ => Err(Refusal::invalid_request(format!(
                "Unsupported resource type {resource_type}: only topics and brokers have settings"
            ))),
        }
    }
}
