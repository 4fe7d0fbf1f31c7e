//! The settings of a node that is one of several. A [`Cluster`] is complete.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use crate::address::{EVERY_INTERFACE, parse_ip};
use crate::environment::Environment;
use crate::formation::{self, FormationDraft, Members};
use crate::tls::TlsDraft;
use crate::value::Value;
use crate::{Error, InvalidValue, Secret, Tls};

/// The smallest cluster. With two nodes, the loss of either would stop the other.
pub const FEWEST_NODES: usize = 3;
pub(crate) const MOST_NODES: usize = 9;
pub(crate) const USUAL_PORT: u16 = 25672;
pub(crate) const MIN_SECRET_BYTES: usize = 16;
const MAX_NAME_BYTES: usize = 63;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cluster {
    /// This node's name, which is among the peers'.
    pub node: String,
    /// Each name's `HOST:PORT`. Hosts are resolved at each connection.
    pub peers: BTreeMap<String, String>,
    /// With it, `peers` has only this node.
    pub discovery: Option<DnsDiscovery>,
    pub listener: SocketAddr,
    pub secret: Secret,
    /// It is accepted too, and offered, so that the secret can change node by node.
    pub previous_secret: Option<Secret>,
    pub tls: Option<Tls>,
    pub election_timeout: Duration,
    /// How long a node keeps its clients connected without a leader.
    pub failover_timeout: Duration,
    /// How much journal is kept for a node that is away.
    pub log_retention_bytes: u64,
}

/// The nodes are the hosts that the addresses of one name belong to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DnsDiscovery {
    pub name: String,
    /// The number of nodes.
    pub size: usize,
    /// Without it, a node's name is only the first label of its host.
    pub has_long_names: bool,
    pub port: u16,
}

impl Cluster {
    /// The number of nodes that the configuration asks for.
    pub fn size(&self) -> usize {
        self.discovery.as_ref().map_or(self.peers.len(), |dns| dns.size)
    }
}

#[derive(Default)]
pub(crate) struct ClusterDraft {
    pub formation: FormationDraft,
    /// The file and line of a key that only a cluster has, for error messages.
    place: Option<String>,
    node: Option<String>,
    peers: BTreeMap<String, (String, u16)>,
    secret: Option<Secret>,
    previous_secret: Option<Secret>,
    tls: Option<TlsDraft>,
    pub listener: Option<SocketAddr>,
    pub election_timeout_ms: Option<u64>,
    pub failover_timeout_ms: Option<u64>,
    pub log_retention_bytes: Option<u64>,
}

pub(crate) fn is_host_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

fn node_name(text: &str) -> Result<String, InvalidValue> {
    let is_valid = is_host_name(text) && !text.contains('.') && text.len() <= MAX_NAME_BYTES;
    let expected =
        || InvalidValue::expected(format!("a name of up to {MAX_NAME_BYTES} letters, digits, - and _"));
    is_valid.then(|| text.to_ascii_lowercase()).ok_or_else(expected)
}

fn host_and_port(text: &str) -> Option<(String, u16)> {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => (host, port.parse().ok().filter(|&port| port > 0)?),
        _ => (text, USUAL_PORT),
    };
    let is_bracketed = host.starts_with('[') && parse_ip(host).is_ok();
    (is_bracketed || is_host_name(host)).then(|| (host.to_ascii_lowercase(), port))
}

fn secret(value: &Value) -> Result<Secret, InvalidValue> {
    if value.text.len() < MIN_SECRET_BYTES {
        return Err(InvalidValue::expected(format!(
            "at least {MIN_SECRET_BYTES} characters; `openssl rand -hex 16` makes a good secret"
        )));
    }
    value.secret()
}

impl ClusterDraft {
    pub fn at(&mut self, value: &Value) -> &mut Self {
        self.place.get_or_insert_with(|| value.place.to_owned());
        self
    }

    pub fn tls(&mut self, value: &Value) -> &mut TlsDraft {
        self.at(value).tls.get_or_insert_default()
    }

    pub fn set_node(&mut self, value: &Value) -> Result<(), InvalidValue> {
        node_name(value.text.trim()).map(|name| self.at(value).node = Some(name))
    }

    pub fn add_peer(&mut self, value: &Value) -> Result<(), InvalidValue> {
        let address = host_and_port(value.text.trim()).ok_or_else(|| {
            InvalidValue::expected(
                "a host, or a host and a port, such as mq-1.example:25672 or [fd00::1]:25672",
            )
        })?;
        let name = node_name(value.name)?;
        if let Some((other, _)) =
            self.peers.iter().find(|&(other, found)| *found == address && *other != name)
        {
            return Err(InvalidValue::because(format!("the peer {other} has this address too")));
        }
        self.at(value).peers.insert(name, address);
        Ok(())
    }

    pub fn set_secret(&mut self, value: &Value) -> Result<(), InvalidValue> {
        secret(value).map(|secret| self.at(value).secret = Some(secret))
    }

    pub fn set_previous_secret(&mut self, value: &Value) -> Result<(), InvalidValue> {
        secret(value).map(|secret| self.at(value).previous_secret = Some(secret))
    }

    /// Takes the members, and unless it is set the secret, from RabbitMQ's keys.
    fn adopt(&mut self, members: Members, environment: Environment) -> Result<Option<DnsDiscovery>, Error> {
        let Members { place, own, hosts, port, discovery } = members;
        if self.secret.is_none() {
            self.secret = Some(formation::cookie(&place, environment)?);
        }
        if self.tls.is_none() {
            formation::refuse_erlang_tls(environment)?;
        }
        self.peers = hosts.into_iter().map(|host| (host.clone(), (host, port))).collect();
        (self.place, self.node) = (Some(place), Some(own));
        Ok(discovery)
    }

    pub fn finish(
        mut self,
        environment: Environment,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Cluster>, Error> {
        let (formation, mut discovery) = (std::mem::take(&mut self.formation), None);
        let interface = formation.interface.unwrap_or(EVERY_INTERFACE);
        match formation.place() {
            Some(place) if self.node.is_some() || !self.peers.is_empty() => {
                warnings.push(format!("{place}: ignored: cluster.node and cluster.peers name the nodes"));
            }
            Some(_) => match formation.finish(self.listener.map(|it| it.port()), environment, warnings)? {
                Some(members) => discovery = self.adopt(members, environment)?,
                None => return Ok(None),
            },
            None => {}
        }
        let Some(place) = &self.place else { return Ok(None) };
        let needs = |what: &str| Error::new(place, format!("a cluster needs {what}"));
        if discovery.is_none() && !(FEWEST_NODES..=MOST_NODES).contains(&self.peers.len()) {
            return Err(needs(&format!(
                "{FEWEST_NODES} to {MOST_NODES} lines cluster.peers.NAME, this node's included"
            )));
        }
        let node = self.node.ok_or_else(|| needs("cluster.node, the name of this node"))?;
        let (_, port) = self
            .peers
            .get(&node)
            .ok_or_else(|| needs(&format!("cluster.peers.{node}, as that is this node")))?;
        let election_timeout = Duration::from_millis(self.election_timeout_ms.unwrap_or(500));
        let usual = (10 * election_timeout).max(Duration::from_secs(5));
        let failover_timeout = self.failover_timeout_ms.map_or(usual, Duration::from_millis);
        if failover_timeout < 4 * election_timeout {
            return Err(needs("a cluster.failover_timeout of at least four times cluster.election_timeout"));
        }
        let mut tls = self.tls;
        tls.iter_mut().for_each(|tls| tls.verify_peer = true);
        Ok(Some(Cluster {
            node,
            listener: self.listener.unwrap_or(SocketAddr::new(interface, *port)),
            discovery,
            peers: self
                .peers
                .into_iter()
                .map(|(name, (host, port))| (name, format!("{host}:{port}")))
                .collect(),
            secret: self.secret.ok_or_else(|| needs("cluster.secret, the same on all nodes"))?,
            tls: tls.map(|tls| tls.finish(place, "cluster.ssl")).transpose()?,
            previous_secret: self.previous_secret,
            election_timeout,
            failover_timeout,
            log_retention_bytes: self.log_retention_bytes.unwrap_or(256 << 20),
        }))
    }
}
