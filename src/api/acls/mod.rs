//! The APIs that administer ACLs. The ACLs belong to the `Authorizer`, and without one these APIs give
//! SECURITY_DISABLED.

pub(super) mod create_acls;
pub(super) mod delete_acls;
pub(super) mod describe_acls;

use super::errors::ApiError;
use super::{Context, FatalRequestError};
use crate::protocol::{DecodeError, ResponseError};
use crate::security::{
    AclFilter, Authorizer, Operation, PatternFilter, PatternType, Permission, ResourceType,
};

const UNKNOWN: i8 = 0;
const ANY: i8 = 1;
/// Only a pattern type can be MATCH.
const MATCH: i8 = 2;

/// A resource type, a pattern type, an operation and a permission type.
type Codes = [i8; 4];

fn authorizer<'a>(cx: &Context<'a>) -> Result<&'a Authorizer, ApiError> {
    let disabled = || {
        ApiError::new(
            ResponseError::SecurityDisabled,
            "No Authorizer is configured: set authorizer.class.name.",
        )
    };
    Some(cx.authorizer()).filter(|authorizer| authorizer.is_on()).ok_or_else(disabled)
}

/// Treats a request with an UNKNOWN code as malformed, because Kafka cannot parse one.
fn refuse_unknown(cx: &Context<'_>, codes: impl IntoIterator<Item = Codes>) -> Result<(), FatalRequestError> {
    if codes.into_iter().flatten().any(|code| code == UNKNOWN) {
        return Err(cx.malformed(DecodeError::Malformed("a type or an operation is UNKNOWN".into())));
    }
    Ok(())
}

/// Builds a filter from its codes, and from its resource name, principal and host. Returns `None` for an undefined
/// code.
fn filter(
    [resource, pattern, operation, permission]: Codes,
    texts: [Option<&str>; 3],
) -> Option<AclFilter<'_>> {
    fn or_any<T>(code: i8, from_code: fn(i8) -> Option<T>) -> Option<Option<T>> {
        if code == ANY { Some(None) } else { from_code(code).map(Some) }
    }
    let [name, principal, host] = texts;
    Some(AclFilter {
        resource_type: or_any(resource, ResourceType::from_code)?,
        pattern: match pattern {
            ANY => PatternFilter::Any,
            MATCH => PatternFilter::Match,
            code => PatternFilter::Only(PatternType::from_code(code)?),
        },
        name,
        principal,
        host,
        operation: or_any(operation, Operation::from_code)?,
        permission: or_any(permission, Permission::from_code)?,
    })
}
