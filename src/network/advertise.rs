//! Which address a client is told to find us at.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use crate::config::Listener;
use crate::platform::{self, Route};

/// What the listener leaves out comes from the address that the client reached. Behind a container's published port
/// that is of no use to it, so with `has_published_port` only the container's neighbours are told of it.
pub(super) fn host_for(
    listener: &Listener,
    (client, reached): (SocketAddr, SocketAddr),
    has_published_port: bool,
) -> String {
    let usual_host = || match (client.ip().to_canonical(), reached.ip().to_canonical()) {
        (IpAddr::V4(client), IpAddr::V4(reached))
            if has_published_port
                && listener.address.is_wildcard()
                && !is_neighbour(client, reached, &platform::routes()) =>
        {
            "localhost".into()
        }
        (_, reached) => reached.to_string(),
    };
    let advertised = listener.advertised.as_ref();
    let host = advertised.map(|address| &address.host).filter(|host| !host.is_empty());
    host.map_or_else(usual_host, String::clone)
}

/// From the ports that the brokers have. An advertised port that differs from the listener's own is the first of a run.
pub(super) fn ports_for(asked: &Listener, bound: impl Iterator<Item = u16>) -> Arc<[u16]> {
    let first = asked
        .advertised
        .as_ref()
        .map(|address| address.port)
        .filter(|port| ![0, asked.address.port].contains(port));
    (0..).zip(bound).map(|(offset, port)| first.map_or(port, |first| first.saturating_add(offset))).collect()
}

/// A published port's traffic comes from the gateway, from beyond it, or, without root, from our own address.
fn is_neighbour(client: Ipv4Addr, reached: Ipv4Addr, routes: &[Route]) -> bool {
    let is_on_link = |route: &Route| route.gateway.is_unspecified() && client & route.mask == route.network;
    client != reached && routes.iter().any(is_on_link) && routes.iter().all(|route| route.gateway != client)
}

#[test]
fn only_other_containers_on_our_networks_are_neighbours() {
    let ip = |text: &str| text.parse::<Ipv4Addr>().unwrap();
    let route = |network, mask, gateway| Route { network: ip(network), mask: ip(mask), gateway: ip(gateway) };
    let routes = [route("0.0.0.0", "0.0.0.0", "172.17.0.1"), route("172.17.0.0", "255.255.0.0", "0.0.0.0")];
    let clients = ["172.17.0.3", "172.17.0.1", "172.17.0.2", "192.168.65.1", "127.0.0.1"];
    assert_eq!(
        clients.map(|client| is_neighbour(ip(client), ip("172.17.0.2"), &routes)),
        [true, false, false, false, false]
    );
}
