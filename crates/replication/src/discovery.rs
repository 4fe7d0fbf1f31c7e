//! Finds the other nodes by DNS: the addresses of one name, each looked up in reverse.
//!
//! Only a node that is not yet a voter needs this. The log has the members' names from then on.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use leveret_config::DnsDiscovery;
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::node::RaftNode;
use crate::types::Member;

const INTERVAL: Duration = Duration::from_millis(500);
/// No more addresses than this are looked up in reverse.
const MAX_ADDRESSES: usize = 32;

/// What the latest lookup has found.
#[derive(Default)]
pub(crate) struct Discovered {
    /// Without this node.
    pub others: Vec<Member>,
    /// Whether these and this node are all the nodes, or else why not. `None` before the first answer.
    verdict: Option<Result<(), String>>,
}

impl Discovered {
    /// `hosts` has the name of each address, or why it has none.
    fn new(dns: &DnsDiscovery, own: &str, hosts: Result<Vec<Result<String, String>>, String>) -> Self {
        let shortened = |host: &String| {
            let host = host.trim_end_matches('.');
            host.split('.').next().filter(|_| !dns.has_long_names).unwrap_or(host).to_ascii_lowercase()
        };
        let names: BTreeSet<_> = hosts.iter().flatten().flatten().map(shortened).collect();
        let (name, size, listing) = (&dns.name, dns.size, Vec::from_iter(names.iter().cloned()).join(", "));
        let verdict = match hosts.as_ref().map(|hosts| hosts.iter().find_map(|host| host.as_ref().err())) {
            _ if names.len() == size && names.contains(own) => Ok(()),
            Err(cause) | Ok(Some(cause)) => Err(cause.clone()),
            _ if !names.contains(own) => Err(format!("{name} has {listing}, but not this node, {own}")),
            _ => Err(format!("{name} has {}: {listing}", names.len())),
        };
        let others = names.iter().filter(|host| *host != own);
        Self {
            others: others.map(|host| Member::new(host, &format!("{host}:{}", dns.port))).collect(),
            verdict: Some(
                verdict
                    .map_err(|cause| format!("the cluster forms once DNS names {size} nodes, and {cause}")),
            ),
        }
    }
}

impl RaftNode {
    /// Why the listed members may not be all, so that this node must not found a cluster.
    pub fn incomplete_listing(&self) -> Option<String> {
        self.config.discovery.as_ref()?;
        let verdict = self.discovered.lock().verdict.clone();
        verdict.unwrap_or_else(|| Err("the name server has not answered yet".into())).err()
    }
}

pub async fn run(node: Arc<RaftNode>) {
    let Some(dns) = &node.config.discovery else { return };
    while !node.replica.identity().was_admitted {
        let (name, (answer, answered)) = (dns.name.clone(), oneshot::channel());
        // A lookup cannot be cancelled, and a stop must not wait for it.
        drop(thread::Builder::new().name("resolver".into()).spawn(move || drop(answer.send(look_up(&name)))));
        let hosts = answered.await.unwrap_or_else(|_| Err("no thread could be started to ask it".into()));
        *node.discovered.lock() = Discovered::new(dns, &node.config.node, hosts);
        sleep(INTERVAL).await;
    }
    node.discovered.lock().others.clear();
}

fn look_up(name: &str) -> Result<Vec<Result<String, String>>, String> {
    let addresses: BTreeSet<IpAddr> = dns_lookup::lookup_host(name)
        .map_err(|cause| format!("{name} does not resolve: {}", io::Error::from(cause)))?
        .collect();
    if addresses.len() > MAX_ADDRESSES {
        return Err(format!("{name} has {} addresses", addresses.len()));
    }
    let host = |address: &IpAddr| {
        let host = dns_lookup::lookup_addr(address).ok().filter(|host| host.parse::<IpAddr>().is_err());
        host.ok_or_else(|| format!("{address} has no name in reverse"))
    };
    Ok(addresses.iter().map(host).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn discover(own: &str, hosts: &[Result<&str, &str>]) -> (Vec<String>, Result<(), String>) {
        let dns = DnsDiscovery { name: "mq".into(), size: 3, has_long_names: own.contains('.'), port: 1 };
        let hosts = hosts.iter().map(|host| host.map(String::from).map_err(String::from)).collect();
        let Discovered { others, verdict } = Discovered::new(&dns, own, Ok(hosts));
        (others.into_iter().map(|member| member.address).collect(), verdict.unwrap())
    }

    #[test]
    fn names_keep_their_domain_if_this_nodes_has_one() {
        let hosts = [Ok("A.x."), Ok("b.x"), Ok("c.x"), Ok("c.x")];
        assert_eq!(discover("a.x", &hosts), (vec!["b.x:1".into(), "c.x:1".into()], Ok(())));
        assert_eq!(discover("a", &hosts), (vec!["b:1".into(), "c:1".into()], Ok(())));
    }

    #[test]
    fn any_other_answer_than_all_nodes_is_a_reason_to_wait() {
        for (hosts, reason) in [
            (&[Ok("a"), Ok("b")][..], "mq has 2: a, b"),
            (&[Ok("a"), Ok("b"), Ok("c"), Ok("d")], "mq has 4"),
            (&[Ok("b"), Ok("c"), Ok("d")], "but not this node, a"),
            (&[Ok("a"), Ok("b"), Err("10.0.0.3 has no name")], "10.0.0.3 has no name"),
        ] {
            assert!(discover("a", hosts).1.unwrap_err().contains(reason), "{reason}");
        }
    }
}
