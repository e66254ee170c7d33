//! Finds the ports on which other machines can use the broker without saying who they are.

use super::Bound;
use crate::config::Layers;

/// A warning for each. The HTTP port asks for what the first listener asks for.
pub(crate) fn open_doors(layers: &Layers, listeners: &[Bound], http: Option<&Bound>) -> Vec<String> {
    let kafka = listeners.iter().map(|bound| (format!("the listener {}", bound.listener.name), bound, bound));
    let http = http.zip(listeners.first()).map(|(bound, first)| ("the HTTP port".into(), bound, first));
    let open = kafka
        .chain(http)
        .filter(|(_, bound, ruler)| bound.is_beyond_loopback() && !ruler.listener.needs_login(layers));
    let warning = |(what, bound, _): (String, &Bound, _)| {
        let address = &bound.listener.address;
        format!(
            "{what} on {address} is open to other machines with no login: --user NAME:PASSWORD requires one"
        )
    };
    open.map(warning).collect()
}
