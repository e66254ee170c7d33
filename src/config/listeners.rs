//! Where the broker listens, and what it tells clients: `listeners` and its companions.

use std::fmt;
use std::str::FromStr;

use super::{BROKER_SETTINGS, ConfigError, Layers, ListenerValues, Protocol, Values};

const PROTOCOL_MAP: &str = "listener.security.protocol.map";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    /// An empty host means every interface.
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn is_wildcard(&self) -> bool {
        matches!(self.host.as_str(), "" | "0.0.0.0" | "::")
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let expected = "expected HOST:PORT, such as localhost:9092";
        let (host, port) = text.rsplit_once(':').ok_or(expected)?;
        let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        if !host.chars().all(|character| character.is_ascii_alphanumeric() || "-._%:".contains(character)) {
            return Err(expected);
        }
        Ok(Self { host: host.into(), port: port.parse().or(Err("the port must be a number up to 65535"))? })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// One entry of `listeners`, with its advertised address and its security protocol.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Listener {
    pub name: String,
    pub address: Address,
    /// The entry of `advertised.listeners`. Without one, each client is told the address that it connected to.
    pub advertised: Option<Address>,
    pub protocol: Protocol,
}

impl Listener {
    /// The host names that clients may know this listener by.
    #[cfg(feature = "http")]
    pub fn hosts(&self) -> impl Iterator<Item = &str> {
        [&self.address].into_iter().chain(&self.advertised).map(|address| address.host.as_str())
    }

    /// Whether this listener's clients must authenticate, with SASL or a certificate.
    pub fn needs_login(&self, layers: &Layers) -> bool {
        let client_auth =
            ListenerValues { layers, listener: &self.name, mechanism: None }.text("ssl.client.auth");
        self.protocol.has_sasl
            || self.protocol.has_tls && client_auth.is_some_and(|text| text.eq_ignore_ascii_case("required"))
    }

    /// Returns the listeners for clients. Those in `controller.listener.names` are left out, as ottla has no controller
    /// quorum to serve.
    pub fn all(layers: &Layers) -> Result<Vec<Self>, ConfigError> {
        let controllers = layers.list("controller.listener.names");
        let for_clients = |setting: &str| -> Result<Vec<(String, Address)>, ConfigError> {
            let mut endpoints = endpoints(layers, setting)?;
            endpoints.retain(|(name, _)| {
                !controllers.iter().any(|controller| controller.eq_ignore_ascii_case(name))
            });
            Ok(endpoints)
        };
        let mut listeners: Vec<Self> = Vec::new();
        for (name, address) in for_clients("listeners")? {
            if listeners.iter().any(|listener| listener.name == name) {
                return Err(invalid(layers, "listeners", format!("it names {name} twice")));
            }
            listeners.push(Self { protocol: protocol_of(layers, &name)?, name, address, advertised: None });
        }
        for (name, address) in for_clients("advertised.listeners")? {
            let invalid = |reason: String| invalid(layers, "advertised.listeners", reason);
            let listener = listeners.iter_mut().find(|listener| listener.name == name);
            let listener = listener.ok_or_else(|| invalid(format!("{name} is not among the listeners")))?;
            if address.is_wildcard() && !address.host.is_empty() {
                return Err(invalid(format!(
                    "clients cannot connect to {}, so name this machine",
                    address.host
                )));
            }
            listener.advertised = Some(address);
        }
        if listeners.is_empty() {
            return Err(invalid(layers, "listeners", "it has no listener for clients".into()));
        }
        // --tls and --user secure every listener, unless the settings already give some listener TLS or SASL,
        // respectively.
        let adds_tls =
            layers.is_on("ottla.tls") && !listeners.iter().any(|listener| listener.protocol.has_tls);
        let may_add_sasl = !listeners.iter().any(|listener| listener.protocol.has_sasl);
        for Self { protocol, .. } in &mut listeners {
            protocol.has_sasl |= may_add_sasl && users_require_sasl(layers, *protocol);
            protocol.has_tls |= adds_tls;
        }
        Ok(listeners)
    }
}

/// The value of `ottla.http`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum HttpPort {
    Off,
    /// Listen beside the first Kafka listener, or on a free port.
    Auto,
    At(Address),
}

impl HttpPort {
    pub fn of(layers: &Layers) -> Result<Self, ConfigError> {
        let text = layers.text("ottla.http").unwrap_or_default();
        text.parse().map_err(|reason: &str| invalid(layers, "ottla.http", reason.into()))
    }
}

impl FromStr for HttpPort {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_lowercase().as_str() {
            "off" => Ok(Self::Off),
            "auto" => Ok(Self::Auto),
            _ => text.parse().map(Self::At).or(Err("expected off, or HOST:PORT such as localhost:8081")),
        }
    }
}

impl fmt::Display for HttpPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Off => f.write_str("off"),
            Self::Auto => f.write_str("auto"),
            Self::At(address) => address.fmt(f),
        }
    }
}

/// Parses a list of `NAME://HOST:PORT`, and puts the names in upper case.
pub(super) fn endpoints(layers: &Layers, setting: &str) -> Result<Vec<(String, Address)>, ConfigError> {
    let parse = |endpoint: &String| {
        let (name, address) = endpoint.split_once("://").ok_or("expected NAME://HOST:PORT")?;
        Ok((name.to_uppercase(), address.parse()?))
    };
    let endpoints = layers.list(setting);
    let parsed: Result<_, &str> =
        endpoints.iter().filter(|endpoint| !endpoint.is_empty()).map(parse).collect();
    parsed.map_err(|reason| invalid(layers, setting, reason.into()))
}

/// Whether the users in the settings turn SASL on for a listener with this protocol. `ottla.users` always does.
/// `ottla.client.users` spares a listener that an explicit protocol map leaves as PLAINTEXT.
fn users_require_sasl(layers: &Layers, protocol: Protocol) -> bool {
    let is_plain_by_choice = protocol == Protocol::default() && layers.start_up.contains_key(PROTOCOL_MAP);
    layers.text("ottla.users").is_some() || layers.text("ottla.client.users").is_some() && !is_plain_by_choice
}

fn protocol_of(layers: &Layers, listener: &str) -> Result<Protocol, ConfigError> {
    let is_named = |name: &String| name.eq_ignore_ascii_case(listener);
    if !layers.start_up.contains_key(PROTOCOL_MAP)
        && layers.list("ottla.plaintext.listeners").iter().any(is_named)
    {
        return Ok(Protocol::default());
    }
    let map = layers.text(PROTOCOL_MAP).unwrap_or_default().to_uppercase();
    let mut entries = map.split(',').filter_map(|entry| entry.split_once(':'));
    match entries.find(|(name, _)| name.trim() == listener).map(|(_, protocol)| protocol.trim()) {
        Some(name) => Protocol::parse(name)
            .ok_or_else(|| invalid(layers, PROTOCOL_MAP, format!("{name} is not a security protocol"))),
        None => Err(invalid(layers, PROTOCOL_MAP, format!("add {listener}:PLAINTEXT to it"))),
    }
}

fn invalid(layers: &Layers, name: &str, reason: String) -> ConfigError {
    match BROKER_SETTINGS.require(name) {
        Ok(setting) => setting.invalid(&layers.text(name).unwrap_or_default(), reason).into(),
        Err(unknown) => unknown,
    }
}
