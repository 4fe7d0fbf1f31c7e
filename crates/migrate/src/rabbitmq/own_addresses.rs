//! The addresses by which a link can name the RabbitMQ that is being moved.

use leveret_client::Uri;
use serde_json::Value;

use super::management::Overview;

const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "::1"];
/// For a RabbitMQ that does not list its listeners.
const USUAL_PORTS: [u16; 2] = [5672, 5671];

/// It knows no other name for these hosts, such as that of a load balancer.
pub(crate) struct OwnAddresses {
    hosts: Vec<String>,
    ports: Vec<u16>,
}

impl OwnAddresses {
    pub fn new(overview: &Overview, api_host: &str) -> Self {
        let (nodes, mut ports): (Vec<_>, Vec<_>) = overview.amqp_listeners().unzip();
        if ports.is_empty() {
            ports = USUAL_PORTS.into();
        }
        let of_nodes = nodes.into_iter().filter_map(|node| Some(node.split_once('@')?.1));
        Self { hosts: of_nodes.chain([api_host]).chain(LOOPBACK).map(String::from).collect(), ports }
    }

    /// `uris` is a link's URI, or a list of them.
    pub fn have_any(&self, uris: &Value) -> bool {
        let is_own = |uri: Uri| {
            let is_named =
                |own: &String| uri.host.as_ref().is_some_and(|host| host.eq_ignore_ascii_case(own));
            self.ports.contains(&uri.port) && self.hosts.iter().any(is_named)
        };
        let all = uris.as_array().map_or(std::slice::from_ref(uris), Vec::as_slice);
        all.iter().filter_map(|uri| Uri::parse(uri.as_str()?, b"/").ok()).any(is_own)
    }
}
