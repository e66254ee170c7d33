//! Error responses for the ACL APIs.

use super::{Refusable, denial_message, each};
use crate::protocol::messages::*;

impl Refusable for DescribeAclsRequest {
    fn error_response(&self, code: i16, _: i16) -> DescribeAclsResponse {
        DescribeAclsResponse::default().with_error_code(code).with_error_message(denial_message(code))
    }
}

impl Refusable for CreateAclsRequest {
    fn error_response(&self, code: i16, _: i16) -> CreateAclsResponse {
        use create_acls_response::AclCreationResult;
        let refused =
            AclCreationResult::default().with_error_code(code).with_error_message(denial_message(code));
        CreateAclsResponse::default().with_results(each(&self.creations, |_| refused.clone()))
    }
}

impl Refusable for DeleteAclsRequest {
    fn error_response(&self, code: i16, _: i16) -> DeleteAclsResponse {
        use delete_acls_response::DeleteAclsFilterResult;
        let refused =
            DeleteAclsFilterResult::default().with_error_code(code).with_error_message(denial_message(code));
        DeleteAclsResponse::default().with_filter_results(each(&self.filters, |_| refused.clone()))
    }
}
