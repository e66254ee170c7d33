//! How many connections the settings allow: in all, to one listener, and from one address.

use std::collections::HashMap;
use std::net::{IpAddr, ToSocketAddrs};

use tracing::warn;

use super::scope::LISTENER_PREFIX;
use super::{BROKER_SETTINGS, ConfigError, Layers, Values};

const PER_IP: &str = "max.connections.per.ip";
const OVERRIDES: &str = "max.connections.per.ip.overrides";

#[derive(Debug)]
pub(crate) struct ConnectionLimits {
    pub total: usize,
    per_ip: usize,
    by_address: HashMap<IpAddr, usize>,
    /// The names are in upper case, as those of listeners are.
    by_listener: HashMap<String, usize>,
}

impl ConnectionLimits {
    /// As Kafka does, this looks host names up once, when the settings take effect.
    pub(super) fn new(layers: &Layers) -> Self {
        let mut by_address = HashMap::new();
        for (host, limit) in overrides(layers).unwrap_or_default() {
            match (host.as_str(), 0).to_socket_addrs() {
                Ok(found) => by_address.extend(found.map(|address| (address.ip().to_canonical(), limit))),
                Err(error) => warn!("{OVERRIDES} cannot apply to {host:?}: {error}"),
            }
        }
        let mut by_listener = HashMap::new();
        // From the weakest layer to the strongest.
        for (name, value) in layers.start_up.iter().chain(&layers.all_brokers).chain(&layers.this_broker) {
            if let Some((listener, "max.connections")) =
                name.strip_prefix(LISTENER_PREFIX).and_then(|rest| rest.split_once('.'))
                && let Ok(limit) = value.trim().parse()
            {
                by_listener.insert(listener.to_uppercase(), limit);
            }
        }
        let [total, per_ip] = ["max.connections", PER_IP].map(|name| layers.integer(name).max(0) as usize);
        Self { total, per_ip, by_address, by_listener }
    }

    /// The limit, and the setting that it comes from.
    pub fn of_address(&self, address: IpAddr) -> (usize, &'static str) {
        self.by_address.get(&address).map_or((self.per_ip, PER_IP), |limit| (*limit, OVERRIDES))
    }

    pub fn of_listener(&self, listener: &str) -> usize {
        self.by_listener.get(listener).copied().unwrap_or(usize::MAX)
    }
}

pub(super) fn check_connection_limits(layers: &Layers) -> Result<(), ConfigError> {
    let Some(overrides) = overrides(layers) else {
        let text = layers.text(OVERRIDES).unwrap_or_default();
        return Err(BROKER_SETTINGS
            .require(OVERRIDES)?
            .invalid(&text, "expected HOST:COUNT,HOST:COUNT")
            .into());
    };
    if overrides.is_empty() && layers.integer(PER_IP) == 0 {
        return Err(ConfigError::Other(format!(
            "{PER_IP}=0 lets nobody in, unless {OVERRIDES} names somebody"
        )));
    }
    Ok(())
}

/// `None` if the setting is malformed.
fn overrides(layers: &Layers) -> Option<Vec<(String, usize)>> {
    let parse = |entry: &str| {
        // The last colon, since an IPv6 address has some of its own.
        let (host, count) = entry.rsplit_once(':')?;
        let host = host.trim().trim_matches(['[', ']']);
        let count: i32 = count.trim().parse().ok()?;
        (!host.is_empty()).then(|| (host.to_owned(), count.max(0) as usize))
    };
    let text = layers.text(OVERRIDES).unwrap_or_default();
    text.split(',').filter(|entry| !entry.trim().is_empty()).map(parse).collect()
}

#[cfg(test)]
mod tests {
    use super::super::tests::layers_of;
    use super::*;

    #[test]
    fn an_override_names_an_address_in_any_spelling() {
        let layers =
            layers_of(&format!("{PER_IP}=0 {OVERRIDES}=192.0.2.1:3,[2001:db8::1]:4,2001:db8:0::2:5,"));
        layers.check_start_up().unwrap();
        let limits = ConnectionLimits::new(&layers);

        let addresses = ["192.0.2.1", "2001:db8::1", "2001:db8::2", "192.0.2.2"];
        assert_eq!(addresses.map(|address| limits.of_address(address.parse().unwrap()).0), [3, 4, 5, 0]);
    }

    #[test]
    fn limits_that_are_malformed_or_let_nobody_in_are_refused() {
        for setting in [format!("{PER_IP}=0"), format!("{OVERRIDES}=host"), format!("{OVERRIDES}=host:many")]
        {
            let message = layers_of(&setting).check_start_up().unwrap_err().to_string();
            assert!(message.contains(OVERRIDES), "{message}");
        }
    }
}
