//! The quotas of users, clients and IP addresses.

use super::changes::Changes;
use super::entity::{Entity, Kind};
use crate::cli::action::usage;
use crate::cli::print::{joined, say};
use crate::client::{ApiError, Client, ToolError, ToolResult};
use crate::protocol::messages::alter_client_quotas_request::{self as alter, OpData};
use crate::protocol::messages::describe_client_quotas_request::ComponentData;
use crate::protocol::messages::describe_client_quotas_response::EntryData;
use crate::protocol::messages::{AlterClientQuotasRequest, DescribeClientQuotasRequest};
use crate::protocol::{StrBytes, own};

const CLIENT_QUOTAS: [&str; 4] =
    ["producer_byte_rate", "consumer_byte_rate", "request_percentage", "controller_mutation_rate"];
const IP_QUOTAS: [&str; 1] = ["connection_creation_rate"];
/// Each type of entity as the protocol names it, and as Kafka's tool prints it.
const LABELS: [(&str, &str); 3] = [("user", "user-principal"), ("client-id", "client-id"), ("ip", "ip")];

const MATCH_NAME: i8 = 0;
const MATCH_DEFAULT: i8 = 1;
const MATCH_ANY: i8 = 2;

pub(super) fn describe(client: &mut Client, entities: &[Entity]) -> ToolResult {
    let lines = quotas_of(client, entities)?.into_iter().map(|entry| {
        let owners = LABELS.iter().filter_map(|(entity_type, label)| {
            let part = entry.entity.iter().find(|part| part.entity_type.as_str() == *entity_type)?;
            Some(match part.entity_name.as_deref() {
                None | Some("") => format!("the default {label}"),
                Some(name) => format!("{label} '{name}'"),
            })
        });
        let mut values = Vec::from_iter(
            entry.values.iter().map(|it| format!("{}={}", it.key.as_str(), java_double(it.value))),
        );
        values.sort();
        format!("Quota configs for {} are {}", joined(owners, ", "), values.join(", "))
    });
    let mut lines = Vec::from_iter(lines);
    lines.sort();
    lines.iter().for_each(say);
    Ok(())
}

/// Checks the names and values of the quotas to change.
pub(super) fn operations(kind: Kind, changes: &Changes) -> ToolResult<Vec<OpData>> {
    let known: &[&str] = if kind == Kind::Ips { &IP_QUOTAS } else { &CLIENT_QUOTAS };
    if let Some(name) = changes.names().find(|name| !known.contains(name)) {
        let credentials = if kind == Kind::Users { "SCRAM-SHA-256, SCRAM-SHA-512, " } else { "" };
        let (kinds, known) = (kind.plural(), known.join(", "));
        return Err(usage(format!("Unexpected config name {name}: {kinds} have only {credentials}{known}")));
    }
    let added = changes.added.iter().map(|(name, value)| {
        let invalid = |_| usage(format!("Cannot parse quota configuration value for {name}: {value}"));
        Ok(OpData::default().with_key(own(name)).with_value(value.parse().map_err(invalid)?))
    });
    let deleted =
        changes.deleted.iter().map(|name| Ok(OpData::default().with_key(own(name)).with_remove(true)));
    added.chain(deleted).collect()
}

pub(super) fn alter(client: &mut Client, entities: &[Entity], operations: Vec<OpData>) -> ToolResult {
    let before = quotas_of(client, entities)?;
    let is_set =
        |name: &StrBytes| before.iter().flat_map(|entry| &entry.values).any(|quota| quota.key == *name);
    if let Some(missing) = operations.iter().find(|operation| operation.remove && !is_set(&operation.key)) {
        return Err(ToolError::Impossible(format!("Invalid config(s): {}", missing.key.as_str())));
    }
    let parts = entities.iter().map(|entity| {
        alter::EntityData::default().with_entity_type(type_of(entity)).with_entity_name(name_of(entity))
    });
    let entry = alter::EntryData::default().with_entity(parts.collect()).with_ops(operations);
    let request = AlterClientQuotasRequest::default().with_entries(vec![entry]);
    client.retry(|client| {
        let result = client.any_broker().call(&request)?.entries.pop();
        let result = result.ok_or_else(|| ToolError::missing_from_response("the quotas"))?;
        Ok(ApiError::check(result.error_code, result.error_message.as_ref())?)
    })
}

fn quotas_of(client: &mut Client, entities: &[Entity]) -> ToolResult<Vec<EntryData>> {
    let components = entities.iter().map(|entity| {
        let match_type = match entity.name.as_deref() {
            None => MATCH_ANY,
            Some("") => MATCH_DEFAULT,
            Some(_) => MATCH_NAME,
        };
        ComponentData::default()
            .with_entity_type(type_of(entity))
            .with_match_type(match_type)
            .with_match(name_of(entity))
    });
    let request =
        DescribeClientQuotasRequest::default().with_components(components.collect()).with_strict(true);
    let response = client.any_broker().call(&request)?;
    ApiError::check(response.error_code, response.error_message.as_ref())?;
    Ok(response.entries.unwrap_or_default())
}

fn type_of(entity: &Entity) -> StrBytes {
    own(match entity.kind {
        Kind::Users => "user",
        Kind::Ips => "ip",
        _ => "client-id",
    })
}

fn name_of(entity: &Entity) -> Option<StrBytes> {
    entity.name.as_deref().filter(|name| !name.is_empty()).map(own)
}

/// Spells a number as Java's `Double.toString` does, as in `1024.0` and `1.0E7`.
fn java_double(number: f64) -> String {
    if number == 0.0 || (1e-3..1e7).contains(&number.abs()) {
        return format!("{number:?}");
    }
    let scientific = format!("{number:E}");
    if scientific.contains('.') { scientific } else { scientific.replace('E', ".0E") }
}
