//! DeleteAcls (key 31). An ACL is listed under every filter that matches it.

use super::{Codes, authorizer, filter, refuse_unknown};
use crate::api::errors::ApiError;
use crate::api::{Context, FatalRequestError};
use crate::protocol::messages::delete_acls_request::DeleteAclsFilter;
use crate::protocol::messages::delete_acls_response::{DeleteAclsFilterResult, DeleteAclsMatchingAcl};
use crate::protocol::messages::{DeleteAclsRequest, DeleteAclsResponse};
use crate::security::Acl;

type Outcome = Result<Vec<Acl>, ApiError>;

pub(in crate::api) fn reject_unknown_codes(
    cx: &Context<'_>,
    request: &DeleteAclsRequest,
) -> Result<(), FatalRequestError> {
    refuse_unknown(cx, request.filters.iter().map(codes))
}

pub(in crate::api) async fn handle(cx: &Context<'_>, request: DeleteAclsRequest) -> DeleteAclsResponse {
    let outcomes = delete(cx, &request.filters).await;
    let outcomes = outcomes.unwrap_or_else(|api_error| vec![Err(api_error); request.filters.len()]);
    let results = outcomes.into_iter().map(|outcome| {
        let (code, message) = ApiError::fields(&outcome);
        let result = DeleteAclsFilterResult::default().with_error_code(code).with_error_message(message);
        result.with_matching_acls(outcome.into_iter().flatten().map(describe).collect())
    });
    DeleteAclsResponse::default().with_filter_results(results.collect())
}

async fn delete(cx: &Context<'_>, requested: &[DeleteAclsFilter]) -> Result<Vec<Outcome>, ApiError> {
    let authorizer = authorizer(cx)?;
    let filters = Vec::from_iter(requested.iter().map(|requested| {
        let texts = [&requested.resource_name_filter, &requested.principal_filter, &requested.host_filter];
        filter(codes(requested), texts.map(Option::as_deref))
    }));
    let valid = Vec::from_iter(filters.iter().flatten().copied());
    let mut matched = authorizer.delete(&valid).await?.into_iter();
    let unknown = || ApiError::invalid_request("The filter has an unknown type or operation.");
    Ok(filters.iter().map(|filter| filter.and_then(|_| matched.next()).ok_or_else(unknown)).collect())
}

fn codes(filter: &DeleteAclsFilter) -> Codes {
    [filter.resource_type_filter, filter.pattern_type_filter, filter.operation, filter.permission_type]
}

fn describe(acl: Acl) -> DeleteAclsMatchingAcl {
    DeleteAclsMatchingAcl::default()
        .with_error_message(None)
        .with_resource_type(acl.resource_type as i8)
        .with_resource_name(acl.name.into())
        .with_pattern_type(acl.pattern_type as i8)
        .with_principal(acl.principal.into())
        .with_host(acl.host.text.into())
        .with_operation(acl.operation as i8)
        .with_permission_type(acl.permission as i8)
}
