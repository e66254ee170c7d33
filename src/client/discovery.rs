//! Decides which schema registry a tool uses, and with which login. ottla tells a tool where its own registry is, in a
//! tagged field of DescribeCluster. That request needs no right, and Apache Kafka ignores the field.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use rustls::ClientConfig;

use super::http::HttpClient;
use super::{ApiError, Client, RegistryClient, ToolError, ToolResult};
use crate::http_client::Url;
use crate::protocol::HTTP_URL_TAG;
use crate::protocol::messages::DescribeClusterRequest;
use crate::security::Login;

const MAX_HANG_UPS: u32 = 5;

/// What the user has said about the registry.
pub(crate) struct RegistrySettings {
    pub url: Option<Url>,
    pub login: Option<String>,
    pub tls: Option<Arc<ClientConfig>>,
}

impl RegistryClient {
    /// Returns the registry at a URL, without a broker.
    pub fn at(
        mut url: Url,
        given: RegistrySettings,
        timeout: Duration,
        system_tls: impl FnOnce() -> ToolResult<Arc<ClientConfig>>,
    ) -> ToolResult<Self> {
        url.login = url.login.or(given.login);
        Ok(Self::new(http_client(url, given.tls, timeout, system_tls)?, None))
    }
}

fn http_client(
    url: Url,
    tls: Option<Arc<ClientConfig>>,
    timeout: Duration,
    system_tls: impl FnOnce() -> ToolResult<Arc<ClientConfig>>,
) -> ToolResult<HttpClient> {
    let tls = url.has_tls.then(|| tls.map_or_else(system_tls, Ok)).transpose()?;
    HttpClient::new(url, tls, timeout)
        .map_err(|error| ToolError::NoAnswer(format!("cannot start an HTTP client: {error}")))
}

impl Client {
    /// Returns the registry that the user named, or else the broker's own, or else one that has no schemas.
    /// `system_tls` makes the TLS settings that trust the system's CAs.
    pub fn registry(
        &mut self,
        given: RegistrySettings,
        system_tls: impl FnOnce() -> ToolResult<Arc<ClientConfig>>,
    ) -> ToolResult<RegistryClient> {
        let own = self.own_registry()?;
        let (mut url, cluster_id) = match (given.url, &own) {
            (Some(url), _) => (url, None),
            (None, Some((url, cluster_id))) => (url.clone(), Some(cluster_id.clone())),
            (None, None) => return Ok(RegistryClient::absent()),
        };
        // The login and the certificate that are meant for the broker go to no server but the broker's own.
        let is_own = own.is_some_and(|(own, _)| own.address == url.address && own.has_tls == url.has_tls);
        let keeps_secrets = url.has_tls || self.settings.tls.is_none();
        let broker_login = self.settings.login.as_ref().filter(|_| is_own && keeps_secrets);
        url.login = url.login.or(given.login).or(broker_login.and_then(Login::for_basic_authentication));
        let tokens = broker_login.and_then(Login::bearer_tokens).filter(|_| url.login.is_none());
        let tls = given.tls.or(self.settings.tls.clone().filter(|_| is_own));
        let mut http = http_client(url, tls, self.settings.request_timeout, system_tls)?;
        http.tokens = tokens;
        Ok(RegistryClient::new(http, cluster_id))
    }

    /// Returns the URL of ottla's HTTP port and its cluster id, unless the broker is another or has that port off.
    fn own_registry(&mut self) -> ToolResult<Option<(Url, String)>> {
        if self.bootstrap.version::<DescribeClusterRequest>().is_none() {
            return Ok(None);
        }
        let request = DescribeClusterRequest::default().with_unknown_tagged_field(HTTP_URL_TAG, Bytes::new());
        // This is a tool's first request. A broker that hangs up on it time after time wants a login, which is reported
        // at once.
        let mut hang_ups = 0;
        let response = self.retry_reconnecting(|client| {
            let response = client.bootstrap.call(&request).map_err(|error| {
                hang_ups += 1;
                if hang_ups < MAX_HANG_UPS { error } else { ToolError::Impossible(error.to_string()) }
            })?;
            ApiError::check(response.error_code, response.error_message.as_ref())?;
            Ok(response)
        })?;
        let Some(text) = response.unknown_tagged_fields.get(&HTTP_URL_TAG) else { return Ok(None) };
        // A port that is bound on every interface may have no host, which a URL needs.
        let mut url: Url =
            String::from_utf8_lossy(text).replace("//:", "//0.0.0.0:").parse().map_err(|why| {
                ToolError::NoAnswer(format!("the broker gave no usable URL for its registry: {why}"))
            })?;
        if url.address.is_wildcard() {
            let reached = &self.bootstrap.address().host;
            url.address.host = if reached.is_empty() { "localhost".into() } else { reached.clone() };
        }
        Ok(Some((url, response.cluster_id.to_string())))
    }
}
