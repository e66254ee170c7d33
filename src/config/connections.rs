//! How many connections the settings allow: in all, to one listener, and from one address.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, ToSocketAddrs};

use tracing::warn;

use super::scope::LISTENER_PREFIX;
use super::{BROKER_SETTINGS, ConfigError, Layers, Values};

const PER_IP: &str = "max.connections.per.ip";
const OVERRIDES: &str = "max.connections.per.ip.overrides";

/// The limits that Kafka's `ConnectionQuotas` enforces.
#[derive(Debug)]
pub(crate) struct ConnectionLimits {
    pub total: usize,
    per_ip: usize,
    by_address: HashMap<IpAddr, usize>,
    /// Keyed by the listener's name in upper case, as in [`Listener`](super::Listener).
    by_listener: HashMap<String, usize>,
}

/// A value of `max.connections.per.ip.overrides`, with the addresses that its hosts resolved to.
///
/// [`Layers`] carries this from one configuration to the next. A dynamic change is applied under the metadata
/// journal's lock, so a change to any other setting must not wait for DNS.
#[derive(Clone, Default)]
pub(crate) struct ResolvedOverrides {
    text: String,
    by_address: HashMap<IpAddr, usize>,
}

impl ResolvedOverrides {
    /// A host that cannot be resolved is logged and left out, until the setting's text changes.
    fn new(text: String, mut resolve: impl FnMut(&str) -> io::Result<Vec<IpAddr>>) -> Self {
        let mut by_address = HashMap::new();
        for (host, limit) in parse_overrides(&text).unwrap_or_default() {
            match resolve(&host) {
                Ok(addresses) => {
                    for address in addresses {
                        by_address.insert(address.to_canonical(), limit);
                    }
                }
                Err(error) => warn!("{OVERRIDES} cannot apply to {host:?}: {error}"),
            }
        }
        Self { text, by_address }
    }
}

impl ConnectionLimits {
    /// As in Kafka, host names are looked up once, when a new value of the overrides takes effect. The addresses are
    /// remembered in `layers`.
    pub(super) fn new(layers: &mut Layers) -> Self {
        Self::with_resolver(layers, |host| Ok((host, 0).to_socket_addrs()?.map(|found| found.ip()).collect()))
    }

    fn with_resolver(layers: &mut Layers, resolve: impl FnMut(&str) -> io::Result<Vec<IpAddr>>) -> Self {
        let text = layers.text(OVERRIDES).unwrap_or_default();
        if text != layers.resolved_overrides.text {
            layers.resolved_overrides = ResolvedOverrides::new(text, resolve);
        }
        let by_address = layers.resolved_overrides.by_address.clone();

        let mut by_listener = HashMap::new();
        // Read from the weakest layer to the strongest, so that the strongest value is the one that stays.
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

    /// Returns the limit for a client's address, and the name of the setting that the limit comes from.
    pub fn of_address(&self, address: IpAddr) -> (usize, &'static str) {
        self.by_address.get(&address).map_or((self.per_ip, PER_IP), |limit| (*limit, OVERRIDES))
    }

    pub fn of_listener(&self, listener: &str) -> usize {
        self.by_listener.get(listener).copied().unwrap_or(usize::MAX)
    }
}

/// Refuses malformed overrides, and limits that would let no client connect.
pub(super) fn check_connection_limits(layers: &Layers) -> Result<(), ConfigError> {
    let text = layers.text(OVERRIDES).unwrap_or_default();
    let Some(overrides) = parse_overrides(&text) else {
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

/// Parses `HOST:COUNT,HOST:COUNT`. Returns `None` if the text is malformed.
fn parse_overrides(text: &str) -> Option<Vec<(String, usize)>> {
    let parse = |entry: &str| {
        // Split at the last colon, since an IPv6 address has colons of its own.
        let (host, count) = entry.rsplit_once(':')?;
        let host = host.trim().trim_matches(['[', ']']);
        let count: i32 = count.trim().parse().ok()?;
        (!host.is_empty()).then(|| (host.to_owned(), count.max(0) as usize))
    };
    text.split(',').filter(|entry| !entry.trim().is_empty()).map(parse).collect()
}

#[cfg(test)]
mod tests {
    use super::super::tests::layers_of;
    use super::*;
    use crate::config::BrokerConfig;

    #[test]
    fn an_override_names_an_address_in_any_spelling() {
        let mut layers =
            layers_of(&format!("{PER_IP}=0 {OVERRIDES}=192.0.2.1:3,[2001:db8::1]:4,2001:db8:0::2:5,"));
        layers.check_start_up().unwrap();
        let limits = ConnectionLimits::new(&mut layers);

        let addresses = ["192.0.2.1", "2001:db8::1", "2001:db8::2", "192.0.2.2"];
        assert_eq!(addresses.map(|address| limits.of_address(address.parse().unwrap()).0), [3, 4, 5, 0]);
    }

    #[test]
    fn hosts_are_looked_up_again_only_when_the_overrides_change() {
        let [old, new] = ["192.0.2.1", "192.0.2.2"].map(|address| address.parse::<IpAddr>().unwrap());
        let mut layers = layers_of(&format!("{PER_IP}=1 {OVERRIDES}=app:3"));
        let limits = ConnectionLimits::with_resolver(&mut layers, |_| Ok(vec![old]));
        assert_eq!(limits.of_address(old), (3, OVERRIDES));

        let mut layers = layers.clone();
        layers.all_brokers.insert(PER_IP.into(), "2".into());
        let limits = ConnectionLimits::with_resolver(&mut layers, |host| panic!("looked {host} up again"));
        assert_eq!([old, new].map(|address| limits.of_address(address).0), [3, 2]);

        layers.all_brokers.insert(OVERRIDES.into(), "app:4".into());
        let limits = ConnectionLimits::with_resolver(&mut layers, |_| Ok(vec![new]));
        assert_eq!([old, new].map(|address| limits.of_address(address).0), [2, 4]);

        layers.all_brokers.insert(OVERRIDES.into(), String::new());
        let limits = ConnectionLimits::with_resolver(&mut layers, |host| panic!("looked {host} up"));
        assert_eq!(limits.of_address(new), (2, PER_IP));
    }

    #[test]
    fn a_failed_look_up_is_not_repeated_for_the_same_overrides() {
        let mut layers = layers_of(&format!("{OVERRIDES}=app:3"));
        ConnectionLimits::with_resolver(&mut layers, |_| Err(io::ErrorKind::NotFound.into()));

        let limits = ConnectionLimits::with_resolver(&mut layers, |host| panic!("looked {host} up again"));
        assert!(limits.by_address.is_empty());
    }

    #[test]
    fn a_broker_config_hands_its_addresses_on_to_the_next() {
        // An address literal needs no DNS.
        let config = BrokerConfig::new(layers_of(&format!("{OVERRIDES}=192.0.2.1:3")));

        let mut layers = config.layers.clone();
        let limits = ConnectionLimits::with_resolver(&mut layers, |host| panic!("looked {host} up again"));
        assert_eq!(limits.of_address("192.0.2.1".parse().unwrap()), (3, OVERRIDES));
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
