//! DescribeAcls (key 29). Lists the ACLs that match a filter. A filter with an undefined code matches nothing.

use super::{Codes, authorizer, filter, refuse_unknown};
use crate::api::{Context, FatalRequestError};
use crate::protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use crate::protocol::messages::{DescribeAclsRequest, DescribeAclsResponse};
use crate::protocol::own;
use crate::security::Acl;

pub(in crate::api) fn reject_unknown_codes(
    cx: &Context<'_>,
    request: &DescribeAclsRequest,
) -> Result<(), FatalRequestError> {
    refuse_unknown(cx, [codes(request)])
}

pub(in crate::api) async fn handle(cx: &Context<'_>, request: DescribeAclsRequest) -> DescribeAclsResponse {
    let response = DescribeAclsResponse::default();
    let authorizer = match authorizer(cx) {
        Ok(authorizer) => authorizer,
        Err(api_error) => {
            return response.with_error_code(api_error.error.code()).with_error_message(api_error.message);
        }
    };
    let texts = [&request.resource_name_filter, &request.principal_filter, &request.host_filter];
    let Some(filter) = filter(codes(&request), texts.map(Option::as_deref)) else { return response };
    let find = || authorizer.find(&filter).chunk_by(have_same_pattern).map(describe).collect();
    response.with_resources(cx.gate().compute(find).await)
}

fn codes(request: &DescribeAclsRequest) -> Codes {
    [request.resource_type_filter, request.pattern_type_filter, request.operation, request.permission_type]
}

fn have_same_pattern(one: &Acl, next: &Acl) -> bool {
    (one.resource_type, one.pattern_type, &one.name) == (next.resource_type, next.pattern_type, &next.name)
}

fn describe(acls: &[Acl]) -> DescribeAclsResource {
    let entries = acls.iter().map(|acl| {
        AclDescription::default()
            .with_principal(own(&acl.principal))
            .with_host(own(&acl.host.text))
            .with_operation(acl.operation as i8)
            .with_permission_type(acl.permission as i8)
    });
    DescribeAclsResource::default()
        .with_resource_type(acls[0].resource_type as i8)
        .with_resource_name(own(&acls[0].name))
        .with_pattern_type(acls[0].pattern_type as i8)
        .with_acls(entries.collect())
}
