//! The users who may log in only from the broker's own machine.

use std::net::IpAddr;

use ipnet::IpNet;

use super::spelling::are_alike;

const GUEST: &str = "guest";

#[derive(Clone, Debug)]
pub struct LoopbackUsers {
    pub names: Vec<String>,
    /// Where else `guest` may come from. In a container, no client comes from loopback.
    pub guest_networks: Vec<IpNet>,
    /// Whether any other user is confined as `guest` is, for as long as its password is `guest`.
    pub confines_default_password: bool,
    /// The users to whom that does not apply, as the configuration has a rule for each.
    pub with_own_rule: Vec<String>,
}

impl Default for LoopbackUsers {
    fn default() -> Self {
        Self {
            names: vec![GUEST.into()],
            guest_networks: Vec::new(),
            confines_default_password: true,
            with_own_rule: Vec::new(),
        }
    }
}

impl LoopbackUsers {
    pub fn admit(&self, user: &[u8], peer: IpAddr) -> bool {
        peer.to_canonical().is_loopback()
            || self.names.iter().all(|name| name.as_bytes() != user)
            || (user == GUEST.as_bytes() && self.is_privileged(peer))
    }

    /// For a name that a backend has accepted, which may be another spelling of one that is listed.
    pub(crate) fn admit_any_spelling(&self, user: &[u8], peer: IpAddr) -> bool {
        let mut listed = self.names.iter().map(String::as_bytes);
        listed.all(|name| !are_alike(name, user) || self.admit(name, peer))
    }

    /// Everyone knows the password `guest`, so it is good only where that user would be.
    pub fn admit_password(&self, user: &[u8], password: &[u8], peer: IpAddr) -> bool {
        let has_own_rule =
            || user == GUEST.as_bytes() || self.with_own_rule.iter().any(|name| name.as_bytes() == user);
        password != GUEST.as_bytes()
            || !self.confines_default_password
            || has_own_rule()
            || self.is_privileged(peer)
    }

    /// Whether coming from this address lets in a user who would be refused from elsewhere.
    pub fn is_privileged(&self, peer: IpAddr) -> bool {
        let peer = peer.to_canonical();
        peer.is_loopback() || self.guest_networks.iter().any(|network| network.contains(&peer))
    }
}
