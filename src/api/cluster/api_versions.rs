//! ApiVersions (key 18). Lists the API table's versions and the feature levels. A client may send it at any time, or
//! never.

use crate::api::{APIS, Api, Context};
use crate::protocol::messages::api_versions_response::{
    ApiVersion, FinalizedFeatureKey, SupportedFeatureKey,
};
use crate::protocol::messages::{ApiVersionsRequest, ApiVersionsResponse, ProduceRequest};
use crate::protocol::{Request, ResponseError};

/// Each feature with its lowest supported level, and the level in force.
const FEATURES: &[(&str, i16, i16)] = &[
    ("group.version", 0, 1),
    // Level 27 is that of Kafka 4.1, whose API versions we serve.
    ("metadata.version", 7, 27),
    // Level 2 adds dead-letter queues.
    ("share.version", 0, 2),
    ("transaction.version", 0, 2),
];

pub(in crate::api) async fn handle(cx: &Context<'_>, request: ApiVersionsRequest) -> ApiVersionsResponse {
    if cx.version >= 3
        && !(is_label(&request.client_software_name) && is_label(&request.client_software_version))
    {
        return ApiVersionsResponse::default().with_error_code(ResponseError::InvalidRequest.code());
    }
    if cx.version >= 3 {
        cx.shared.metrics.set_client_software(
            cx.peer.connection_id,
            &request.client_software_name,
            &request.client_software_version,
        );
    }
    // Older Java clients cannot parse a minimum of 0.
    let supported = FEATURES.iter().filter(|(_, lowest, _)| *lowest > 0 || cx.version >= 4).map(
        |(name, lowest, level)| {
            SupportedFeatureKey::default()
                .with_name((*name).into())
                .with_min_version(*lowest)
                .with_max_version(*level)
        },
    );
    let finalized = FEATURES.iter().map(|(name, _, level)| {
        FinalizedFeatureKey::default()
            .with_name((*name).into())
            .with_min_version_level(*level)
            .with_max_version_level(*level)
    });
    ApiVersionsResponse::default()
        .with_api_keys(APIS.iter().map(advertise).collect())
        .with_supported_features(supported.collect())
        .with_finalized_features(finalized.collect())
        .with_finalized_features_epoch(0)
}

/// Returns the response to an ApiVersions request of a version that is not served. It lists the versions that are.
pub(in crate::api) fn unsupported() -> ApiVersionsResponse {
    let api_versions = APIS.iter().filter(|api| api.key == ApiVersionsRequest::KEY);
    ApiVersionsResponse::default()
        .with_error_code(ResponseError::UnsupportedVersion.code())
        .with_api_keys(api_versions.map(advertise).collect())
}

fn advertise(api: &Api) -> ApiVersion {
    // Like Kafka, we claim Produce from version 0. Without that, librdkafka before 2.11.1 does not compress.
    let lowest = if api.key == ProduceRequest::KEY { 0 } else { *api.versions.start() };
    ApiVersion::default().with_api_key(api.key).with_min_version(lowest).with_max_version(*api.versions.end())
}

/// Whether the text is valid as a client's software name or version (KIP-511).
fn is_label(text: &str) -> bool {
    let is_alphanumeric = |letter: char| letter.is_ascii_alphanumeric();
    text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text.chars().all(|letter| is_alphanumeric(letter) || letter == '-' || letter == '.')
}
