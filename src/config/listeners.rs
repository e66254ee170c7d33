//! Where the broker listens, and what it tells clients: `listeners` and its companions.

use std::fmt;
use std::str::FromStr;

use super::cluster::CONTROLLER_LISTENERS;
use super::cluster_option::{CLUSTER, PEER_LISTENER};
use super::topology::{NodeRoles, ROLES};
use super::{BROKER_SETTINGS, ConfigError, Layers, ListenerValues, Protocol, Values};

const PROTOCOL_MAP: &str = "listener.security.protocol.map";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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

/// Whom a listener is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ListenerRole {
    /// Clients, and other brokers if it is the inter-broker listener.
    Clients,
    /// One of `controller.listener.names`. It serves the quorum, and no records.
    Controller,
    /// The listener of `--cluster`, which serves all that nodes send each other.
    ControllerAndBrokers,
}

/// One entry of `listeners`, with its advertised address and its security protocol.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Listener {
    pub name: String,
    pub address: Address,
    /// The entry of `advertised.listeners`. Without one, each client is told the address that it connected to.
    pub advertised: Option<Address>,
    pub protocol: Protocol,
    pub role: ListenerRole,
}

impl Listener {
    /// The host names that clients may know this listener by.
    #[cfg(feature = "http")]
    pub fn hosts(&self) -> impl Iterator<Item = &str> {
        [&self.address].into_iter().chain(&self.advertised).map(|address| address.host.as_str())
    }

    /// The listeners whose logins the HTTP port asks for: those for clients, or on a controller that has none, its own.
    pub fn guarding_http(all: &[Self]) -> &[Self] {
        let for_clients = all.iter().take_while(|listener| listener.role == ListenerRole::Clients).count();
        if for_clients == 0 { all } else { &all[..for_clients] }
    }

    /// Whether this listener's clients must authenticate, with SASL or a certificate.
    pub fn needs_login(&self, layers: &Layers) -> bool {
        self.protocol.has_sasl || self.needs_certificate(layers)
    }

    /// A SASL_SSL listener heeds only an `ssl.client.auth` of its own (KIP-684).
    pub(super) fn needs_certificate(&self, layers: &Layers) -> bool {
        let values = ListenerValues { layers, listener: &self.name, mechanism: None };
        self.protocol.has_tls
            && (!self.protocol.has_sasl || values.has_own("ssl.client.auth"))
            && values.text("ssl.client.auth").is_some_and(|text| text.eq_ignore_ascii_case("required"))
    }

    /// Returns the listeners that the node opens: those for clients, and then those for its peers. A lone node has no
    /// quorum to serve, so it leaves out those in `controller.listener.names`.
    pub fn all(layers: &Layers) -> Result<Vec<Self>, ConfigError> {
        let mut listeners = Self::in_use(layers)?;
        if NodeRoles::in_cluster(layers).is_some_and(|roles| !roles.is_controller) {
            listeners.retain(|listener| listener.role != ListenerRole::Controller);
        }
        Ok(listeners)
    }

    /// Returns the listeners whose settings count. A node that is only a broker does not open the controller listener,
    /// but connects to the controllers with its settings.
    pub(super) fn in_use(layers: &Layers) -> Result<Vec<Self>, ConfigError> {
        let (roles, for_controllers) = (NodeRoles::in_cluster(layers), layers.controller_listeners());
        let mut bound = endpoints(layers, "listeners")?;
        let mut advertised = endpoints(layers, "advertised.listeners")?;
        let of_controllers = Vec::from_iter(bound.extract_if(.., |(name, _)| for_controllers.contains(name)));
        // Kafka before 3.9 refuses to advertise the controller listener, and later ones do, so it may be either way.
        let is_open = |name: &String| roles.is_some() && of_controllers.iter().any(|(open, _)| open == name);
        advertised.retain(|(name, _)| !for_controllers.contains(name) || is_open(name));

        let mut listeners = Vec::new();
        for (name, address) in bound {
            let protocol = protocol_of(layers, &name)?;
            listeners.push(Self { name, address, advertised: None, protocol, role: ListenerRole::Clients });
        }
        match (roles.is_none_or(|roles| roles.is_broker), listeners.first()) {
            (true, None) => {
                return Err(invalid(layers, "listeners", "it has no listener for clients".into()));
            }
            (false, Some(Self { name, .. })) => {
                let reason = format!(
                    "{ROLES} makes this node only a controller, and {name} is not in {CONTROLLER_LISTENERS}"
                );
                return Err(invalid(layers, "listeners", reason));
            }
            _ => {}
        }
        if let Some(roles) = roles {
            let for_peers = Self::for_peers(layers, roles, of_controllers, &listeners)?;
            listeners.extend(for_peers);
        }
        for (index, Self { name, .. }) in listeners.iter().enumerate() {
            if listeners[..index].iter().any(|earlier| earlier.name == *name) {
                return Err(invalid(layers, "listeners", format!("it names {name} twice")));
            }
        }
        for (name, address) in advertised {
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
        secure_by_options(layers, &mut listeners);
        Ok(listeners)
    }

    /// Returns the listeners of `controller.listener.names`. The one that it names first, which nodes connect to, is last.
    fn for_peers(
        layers: &Layers,
        roles: NodeRoles,
        mut bound: Vec<(String, Address)>,
        for_clients: &[Self],
    ) -> Result<Vec<Self>, ConfigError> {
        let (names, has_option) = (layers.controller_listeners(), layers.start_up.contains_key(CLUSTER));
        let Some(first) = names.first() else {
            return Err(invalid(layers, CONTROLLER_LISTENERS, "a node of a cluster must name one".into()));
        };
        if roles.is_controller || has_option {
            if let Some(name) = names.iter().find(|name| !bound.iter().any(|(open, _)| open == *name)) {
                let reason =
                    format!("a controller must listen on {name}, as {CONTROLLER_LISTENERS} names it");
                return Err(invalid(layers, "listeners", reason));
            }
        } else if let Some((name, _)) = bound.first() {
            let reason = format!("{ROLES} makes this node only a broker, so it must not listen on {name}");
            return Err(invalid(layers, "listeners", reason));
        } else {
            bound.push((first.clone(), Address { host: String::new(), port: 0 }));
        }
        bound.sort_by_key(|(name, _)| name == first);

        // As in Kafka, the controller listener needs no entry in the map as long as nothing has TLS or SASL.
        let is_all_plain = !layers.start_up.contains_key(PROTOCOL_MAP)
            && for_clients.iter().all(|listener| listener.protocol == Protocol::default());
        let role = if has_option { ListenerRole::ControllerAndBrokers } else { ListenerRole::Controller };
        let mut listeners = Vec::new();
        for (name, address) in bound {
            let needs_no_entry = (has_option || is_all_plain) && !is_in_protocol_map(layers, &name);
            let protocol = if needs_no_entry { Protocol::default() } else { protocol_of(layers, &name)? };
            // Peers know a voter by its entry, so that is its address unless another is advertised.
            let advertised = layers.own_voter_address().filter(|_| name == *first);
            listeners.push(Self { name, address, advertised, protocol, role });
        }
        Ok(listeners)
    }
}

/// --tls and --user secure every listener, unless the settings already give some listener TLS or SASL, respectively.
/// The listener of --cluster has TLS if any other has, and SASL if the nodes share a secret.
fn secure_by_options(layers: &Layers, listeners: &mut [Listener]) {
    let for_clients = || listeners.iter().filter(|listener| listener.role == ListenerRole::Clients);
    let has_tls = for_clients().any(|listener| listener.protocol.has_tls);
    let adds_tls = layers.is_on("ottla.tls") && !has_tls;
    let may_add_sasl = !for_clients().any(|listener| listener.protocol.has_sasl);
    for Listener { protocol, role, .. } in listeners {
        if *role == ListenerRole::ControllerAndBrokers && !is_in_protocol_map(layers, PEER_LISTENER) {
            *protocol = Protocol { has_tls, has_sasl: layers.secret_of(PEER_LISTENER).is_some() };
        } else {
            protocol.has_sasl |= may_add_sasl && users_require_sasl(layers, *protocol);
        }
        protocol.has_tls |= adds_tls;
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
    /// How far the usual HTTP port lies past the first Kafka listener's.
    pub const OFFSET: u16 = 100;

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
    let parsed: Result<_, &str> = layers.entries(setting).iter().map(parse).collect();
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
    match mapped_protocol(layers, listener) {
        Some(name) => Protocol::parse(&name)
            .ok_or_else(|| invalid(layers, PROTOCOL_MAP, format!("{name} is not a security protocol"))),
        None => Err(invalid(layers, PROTOCOL_MAP, format!("add {listener}:PLAINTEXT to it"))),
    }
}

pub(super) fn is_in_protocol_map(layers: &Layers, listener: &str) -> bool {
    mapped_protocol(layers, listener).is_some()
}

fn mapped_protocol(layers: &Layers, listener: &str) -> Option<String> {
    let map = layers.text(PROTOCOL_MAP).unwrap_or_default().to_uppercase();
    let mut entries = map.split(',').filter_map(|entry| entry.split_once(':'));
    entries.find(|(name, _)| name.trim() == listener).map(|(_, protocol)| protocol.trim().into())
}

pub(super) fn invalid(layers: &Layers, name: &str, reason: String) -> ConfigError {
    match BROKER_SETTINGS.require(name) {
        Ok(setting) => setting.invalid(&layers.text(name).unwrap_or_default(), reason).into(),
        Err(unknown) => unknown,
    }
}
