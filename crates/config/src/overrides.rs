//! Flags and environment variables that move a listener. They keep what they do not name, so that a port
//! alone opens neither more interfaces than the file does, nor plain text in the place of TLS.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;

use crate::address::{EVERY_INTERFACE, parse_address};
use crate::config::{AMQP_PORT, HTTP_PORT};
use crate::{Config, InvalidValue, TlsListeners};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ListenerOverride {
    pub(crate) ip: Option<IpAddr>,
    pub(crate) port: Option<u16>,
}

/// Reads `HOST:PORT`, or a port alone.
impl FromStr for ListenerOverride {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let address = parse_address(text)?;
        let has_host = text.trim().rsplit_once(':').is_some_and(|(host, _)| !host.is_empty());
        Ok(Self { ip: has_host.then_some(address.ip()), port: Some(address.port()) })
    }
}

impl ListenerOverride {
    /// Returns the one plain listener that there now is, if any. An address with a port is always a plain one.
    fn apply(
        self,
        plain: Option<SocketAddr>,
        tls: Option<&mut TlsListeners>,
        usual_port: u16,
    ) -> Option<SocketAddr> {
        let moved = |from: SocketAddr| {
            SocketAddr::new(self.ip.unwrap_or(from.ip()), self.port.unwrap_or(from.port()))
        };
        match (plain, tls) {
            (Some(plain), _) => Some(moved(plain)),
            (None, Some(tls)) if self.ip.is_none() || self.port.is_none() => {
                tls.addresses = vec![moved(tls.addresses[0])];
                None
            }
            (None, _) => Some(moved((Ipv4Addr::LOCALHOST, usual_port).into())),
        }
    }
}

impl Config {
    pub fn override_amqp(&mut self, given: ListenerOverride) {
        let plain = given.apply(self.amqp_listeners.first().copied(), self.amqp_tls.as_mut(), AMQP_PORT);
        self.amqp_listeners = Vec::from_iter(plain);
    }

    pub fn override_http(&mut self, given: ListenerOverride) {
        self.http_listener = given.apply(self.http_listener, self.http_tls.as_mut(), HTTP_PORT);
        // Whoever confines the API to one interface does not expect metrics on all the others.
        if let (Some(ip), Some(metrics)) = (given.ip, &mut self.prometheus_listener)
            && metrics.ip() == EVERY_INTERFACE
        {
            metrics.set_ip(ip);
        }
    }
}
