//! DescribeClientQuotas (key 48). ottla has no quotas, but `kafka-configs` asks for them before it shows a user.

use crate::api::Context;
use crate::api::errors::ApiError;
use crate::protocol::ResponseError::{InvalidRequest, UnsupportedVersion};
use crate::protocol::messages::describe_client_quotas_request::ComponentData;
use crate::protocol::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};

const EXACT: i8 = 0;
const DEFAULT: i8 = 1;
const ANY: i8 = 2;

pub(in crate::api) async fn handle(
    _: &Context<'_>,
    request: DescribeClientQuotasRequest,
) -> DescribeClientQuotasResponse {
    let checked = check(&request.components);
    let (code, message) = ApiError::fields(&checked);
    DescribeClientQuotasResponse::default()
        .with_error_code(code)
        // As in Kafka, the message of a success is empty rather than null.
        .with_error_message(Some(message.unwrap_or_default()))
        .with_entries(checked.is_ok().then(Vec::new))
}

fn check(filter: &[ComponentData]) -> Result<(), ApiError> {
    let invalid = |message: &str| Err(ApiError::new(InvalidRequest, message));
    let mut types = Vec::new();
    for component in filter {
        match component.entity_type.as_str() {
            name if name.is_empty() || types.contains(&name) => {
                return invalid("An entity type is empty or repeated.");
            }
            name @ ("user" | "client-id" | "ip") => types.push(name),
            _ => {
                return Err(ApiError::new(
                    UnsupportedVersion,
                    "The entity types are user, client-id and ip.",
                ));
            }
        }
        if !matches!((component.match_type, &component._match), (EXACT, Some(_)) | (DEFAULT | ANY, None)) {
            return invalid("An exact match needs a name, and the other two types take none.");
        }
    }
    if types.contains(&"ip") && types.len() > 1 {
        invalid("ip cannot be joined with another entity type.")
    } else {
        Ok(())
    }
}
