//! `-n NAME@HOST` chooses no broker. But a script that says `-n rabbit@other stop_app` must not stop this one.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs, UdpSocket};

use crate::failure::{Failure, Outcome};
use crate::{Client, Route};

const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

pub(crate) fn check(node: &str, client: &Client) -> Outcome {
    let Some(given) = host_in(node) else { return Ok(()) };
    let mut hosts = vec![client.host().to_lowercase()];
    let machine = rustix::system::uname().nodename().to_string_lossy().to_lowercase();
    let is_here = LOOPBACK.contains(&&*hosts[0]) || is_short_for(&machine, &hosts[0]) || machine == hosts[0];
    if is_here {
        hosts.extend(LOOPBACK.map(String::from).into_iter().chain([machine]));
    }
    let is_named = |hosts: &[String]| hosts.iter().any(|host| *host == given || is_short_for(&given, host));
    // Another machine may be a load balancer, whose next answer comes from another node. So it is not asked.
    if is_named(&hosts) || (is_here && is_named(&own_hosts(client))) {
        return Ok(());
    }
    // A host without a domain fits that name in any domain, so the address decides.
    let is_brokers = |address: &IpAddr| {
        if is_here { UdpSocket::bind((*address, 0)).is_ok() } else { addresses(&hosts[0]).contains(address) }
    };
    if hosts.iter().any(|host| is_short_for(host, &given)) && addresses(&given).iter().any(is_brokers) {
        return Ok(());
    }
    Err(Failure::usage(format!(
        "the node {node} is not on {}. To reach another machine, set LEVERET_URL=http://USER:PASSWORD@HOST:15672",
        client.host()
    )))
}

fn host_in(node: &str) -> Option<String> {
    Some(node.split_once('@')?.1.trim_end_matches('.').to_lowercase())
}

/// What the broker calls its host. While none answers, as before `await_startup`, the environment tells.
fn own_hosts(client: &Client) -> Vec<String> {
    match client.get(&Route::new(["control", "status"].map(String::from))) {
        Ok(status) => {
            let given = status["node_host"].as_str().map(String::from);
            status["node"].as_str().and_then(host_in).into_iter().chain(given).collect()
        }
        Err(error) if error.is_absent() => {
            std::env::var("RABBITMQ_NODENAME").ok().and_then(|node| host_in(&node)).into_iter().collect()
        }
        Err(_) => Vec::new(),
    }
}

fn is_short_for(short: &str, long: &str) -> bool {
    long.parse::<IpAddr>().is_err() && long.split_once('.').is_some_and(|(label, _)| label == short)
}

fn addresses(host: &str) -> Vec<IpAddr> {
    (host, 0).to_socket_addrs().into_iter().flatten().map(|address: SocketAddr| address.ip()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Target;

    #[test]
    fn a_node_on_another_host_is_refused() {
        for (node, broker, is_accepted) in [
            ("rabbit", "mq1", true),
            ("rabbit@localhost", "127.0.0.1", true),
            ("r@mq1", "MQ1.example", true),
            ("r@mq1.example.", "mq1.example", true),
            ("r@mq1.staging.example", "mq1.prod.example", false),
            ("r@localhost", "no-such-mq", false),
            ("r@10.0.0.1", "10.0.0.2", false),
            ("r@10", "10.0.0.2", false),
        ] {
            let client = Target::at(format!("http://{broker}"), None, None, None).client(None).unwrap();
            assert_eq!(check(node, &client).is_ok(), is_accepted, "{node}");
        }
    }
}
