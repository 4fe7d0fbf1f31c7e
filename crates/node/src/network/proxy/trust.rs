//! Who may send a PROXY header, and how much of it is believed.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use ipnet::IpNet;
use leveret_engine::LoopbackUsers;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Claim {
    Client {
        source: SocketAddr,
        destination: SocketAddr,
    },
    /// The connection is the proxy's own, such as a health check.
    Local,
    /// The proxy passes on a client that it has no TCP address for.
    Unknown,
}

#[derive(Debug, Default)]
pub(crate) struct Proxies {
    /// If it is empty, every loopback and private address is trusted.
    pub trusted: Vec<IpNet>,
    pub loopback_users: LoopbackUsers,
}

impl Proxies {
    pub(super) fn trusts(&self, proxy: IpAddr) -> bool {
        let proxy = proxy.to_canonical();
        if self.trusted.is_empty() {
            is_private(proxy)
        } else {
            self.trusted.iter().any(|network| network.contains(&proxy))
        }
    }

    /// The client's address and the one that it has reached, given the two ends of the socket.
    ///
    /// A header never gives a privilege that its sender lacks. To a proxy on another machine, loopback is that
    /// machine, so such a client has the proxy's address.
    pub(super) fn ends(
        &self,
        claim: Claim,
        proxy: SocketAddr,
        local: SocketAddr,
    ) -> (SocketAddr, SocketAddr) {
        let privileges = |address: SocketAddr| {
            (self.loopback_users.is_privileged(address.ip()), address.ip().to_canonical().is_loopback())
        };
        match claim {
            Claim::Client { source, destination } if privileges(source) <= privileges(proxy) => {
                (source, destination)
            }
            Claim::Unknown if self.loopback_users.is_privileged(proxy.ip()) => {
                (SocketAddr::new(Ipv4Addr::UNSPECIFIED.into(), proxy.port()), local)
            }
            _ => (proxy, local),
        }
    }
}

fn is_private(address: IpAddr) -> bool {
    address.is_loopback()
        || match address {
            // Clouds also give out 100.64.0.0/10, which RFC 6598 keeps off the internet.
            IpAddr::V4(ip) => ip.is_private() || ip.is_link_local() || ip.to_bits() >> 22 == 0x191,
            IpAddr::V6(ip) => ip.is_unique_local() || ip.is_unicast_link_local(),
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_addresses_are_trusted_until_there_is_a_list() {
        let listed = Proxies { trusted: vec!["203.0.113.0/24".parse().unwrap()], ..Proxies::default() };
        for (address, by_default, by_list) in [
            ("127.0.0.1", true, false),
            ("::ffff:10.1.2.3", true, false),
            ("100.127.0.1", true, false),
            ("100.128.0.1", false, false),
            ("fd00::1", true, false),
            ("2001:db8::1", false, false),
            ("::ffff:203.0.113.9", false, true),
        ] {
            let ip = address.parse().unwrap();
            assert_eq!(
                (Proxies::default().trusts(ip), listed.trusts(ip)),
                (by_default, by_list),
                "{address}"
            );
        }
    }

    #[test]
    fn a_header_gives_no_privilege_that_its_sender_lacks() {
        let guest_networks = vec!["172.17.0.0/16".parse().unwrap()];
        let proxies = Proxies {
            loopback_users: LoopbackUsers { guest_networks, ..Default::default() },
            trusted: Vec::new(),
        };
        let at = |ip: &str| SocketAddr::new(ip.parse().unwrap(), 1);
        let from = |ip| Claim::Client { source: at(ip), destination: at("192.0.2.9") };
        for (proxy, claim, client) in [
            ("10.0.0.1", from("192.0.2.1"), "192.0.2.1"),
            ("10.0.0.1", from("127.0.0.1"), "10.0.0.1"),
            ("10.0.0.1", from("::ffff:127.0.0.1"), "10.0.0.1"),
            ("10.0.0.1", from("::1"), "10.0.0.1"),
            ("10.0.0.1", from("172.17.0.5"), "10.0.0.1"),
            ("10.0.0.1", Claim::Unknown, "10.0.0.1"),
            ("172.17.0.1", from("172.17.0.5"), "172.17.0.5"),
            ("172.17.0.1", from("127.0.0.1"), "172.17.0.1"),
            ("127.0.0.1", from("127.0.0.2"), "127.0.0.2"),
            ("127.0.0.1", from("192.0.2.1"), "192.0.2.1"),
            ("127.0.0.1", Claim::Local, "127.0.0.1"),
            ("127.0.0.1", Claim::Unknown, "0.0.0.0"),
        ] {
            assert_eq!(proxies.ends(claim, at(proxy), at("10.0.0.2")).0, at(client), "{proxy} {claim:?}");
        }
    }
}
