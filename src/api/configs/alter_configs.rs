//! AlterConfigs (key 33). It replaces all of a resource's settings.

use super::alter::{Alteration, Edit, SET, alter_each};
use crate::api::Context;
use crate::coordinator::share::ShareCoordinator;
use crate::metadata::Controller;
use crate::protocol::StrBytes;
use crate::protocol::messages::alter_configs_response::AlterConfigsResourceResponse;
use crate::protocol::messages::{AlterConfigsRequest, AlterConfigsResponse};

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    controller: &Controller,
    share_coordinator: &ShareCoordinator,
    request: AlterConfigsRequest,
) -> AlterConfigsResponse {
    let alterations = Vec::from_iter(request.resources.iter().map(|resource| {
        Alteration {
            resource_type: resource.resource_type,
            resource_name: &resource.resource_name,
            replaces_all: true,
            edits: resource
                .configs
                .iter()
                .map(|config| Edit { name: &config.name, operation: SET, value: config.value.as_deref() })
                .collect(),
        }
    }));
    let responses =
        alter_each(cx, controller, share_coordinator, &alterations, request.validate_only, respond).await;
    AlterConfigsResponse::default().with_responses(responses)
}

fn respond(
    alteration: &Alteration<'_>,
    code: i16,
    message: Option<StrBytes>,
) -> AlterConfigsResourceResponse {
    AlterConfigsResourceResponse::default()
        .with_resource_type(alteration.resource_type)
        .with_resource_name(alteration.resource_name.clone())
        .with_error_code(code)
        .with_error_message(message)
}
