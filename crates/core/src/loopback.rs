//! The users who may log in only from the broker's own machine.

use std::net::IpAddr;

use ipnet::IpNet;

const GUEST: &str = "guest";

#[derive(Clone, Debug)]
pub struct LoopbackUsers {
    pub names: Vec<String>,
    /// Where else `guest` may come from. In a container, no client comes from loopback.
    pub guest_networks: Vec<IpNet>,
    /// A first user that was given a name and no password, and so has `guest`'s.
    pub default_password_user: Option<String>,
}

impl Default for LoopbackUsers {
    fn default() -> Self {
        Self { names: vec![GUEST.into()], guest_networks: Vec::new(), default_password_user: None }
    }
}

impl LoopbackUsers {
    pub fn admit(&self, user: &[u8], peer: IpAddr) -> bool {
        peer.to_canonical().is_loopback()
            || self.names.iter().all(|name| name.as_bytes() != user)
            || (user == GUEST.as_bytes() && self.is_privileged(peer))
    }

    /// Everyone knows the password `guest`, so it is good only where that user would be.
    pub(crate) fn admit_password(&self, user: &[u8], password: &[u8], peer: IpAddr) -> bool {
        let is_first_user = self.default_password_user.as_ref().is_some_and(|name| name.as_bytes() == user);
        !is_first_user || password != GUEST.as_bytes() || self.is_privileged(peer)
    }

    /// Whether coming from this address lets in a user who would be refused from elsewhere.
    pub fn is_privileged(&self, peer: IpAddr) -> bool {
        let peer = peer.to_canonical();
        peer.is_loopback() || self.guest_networks.iter().any(|network| network.contains(&peer))
    }
}
