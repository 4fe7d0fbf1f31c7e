//! Addresses to listen on. No name but `localhost` is resolved, so that a start never waits on DNS.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use ipnet::IpNet;

use crate::InvalidValue;

pub(crate) const EVERY_INTERFACE: IpAddr = IpAddr::V6(Ipv6Addr::UNSPECIFIED);

/// Reads `HOST:PORT`, or a port alone for all interfaces. The host is an IP address or `localhost`.
/// An IPv6 address needs no brackets: RabbitMQ's files have `:::5672` and `::1:5672`.
pub(crate) fn parse_address(text: &str) -> Result<SocketAddr, InvalidValue> {
    let text = text.trim();
    let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
    let ip = if host.is_empty() { Ok(EVERY_INTERFACE) } else { parse_ip(host) };
    match (ip, port.parse()) {
        (Ok(ip), Ok(port)) => Ok(SocketAddr::new(ip, port)),
        _ => Err(InvalidValue::expected(
            "a port up to 65535, or an IP address and a port, such as 127.0.0.1:5672 or [::1]:5672",
        )),
    }
}

pub(crate) fn parse_ip(text: &str) -> Result<IpAddr, InvalidValue> {
    if text.eq_ignore_ascii_case("localhost") {
        return Ok(Ipv4Addr::LOCALHOST.into());
    }
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    bare.parse().map_err(|_| InvalidValue::expected("an IP address, such as 127.0.0.1 or ::1"))
}

/// Reads `ADDRESS/BITS`, or an address alone.
pub(crate) fn parse_network(text: &str) -> Result<IpNet, InvalidValue> {
    let text = text.trim();
    text.parse()
        .or_else(|_| parse_ip(text).map(|ip| ip.to_canonical().into()))
        .map_err(|_| InvalidValue::expected("an IP address or a network, such as 10.0.0.5 or 10.0.0.0/24"))
}

#[cfg(test)]
mod tests {
    use super::parse_address;

    #[test]
    fn reads_every_spelling_of_an_address() {
        for (text, address) in [
            ("5672", "[::]:5672"),
            (":5672", "[::]:5672"),
            (":::5672", "[::]:5672"),
            ("::1:5672", "[::1]:5672"),
            ("[::1]:5672", "[::1]:5672"),
            ("0.0.0.0:1", "0.0.0.0:1"),
            ("LocalHost:0", "127.0.0.1:0"),
        ] {
            assert_eq!(parse_address(text).unwrap().to_string(), address);
        }
    }

    #[test]
    fn refuses_what_is_not_an_address_with_a_port() {
        for text in ["", "65536", "127.0.0.1", "::1", "[::1]", "broker.example:5672", "1.2.3:5672"] {
            assert!(parse_address(text).is_err(), "{text}");
        }
    }
}
