//! The addresses of the other nodes. A name is looked up for each connection, since a node may come back at a new
//! address. But an election must not depend on the name server, so the last answer serves while that is slow or down.

use std::collections::HashMap;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout;

#[derive(Default)]
struct Lookup {
    is_running: bool,
    /// The last answer that had an address.
    found: Vec<SocketAddr>,
    /// Why the latest lookup has failed.
    failure: Option<String>,
}

type Resolve = fn(&str) -> io::Result<Vec<SocketAddr>>;

/// It has an entry for each `HOST:PORT` that has been a member's, and at most one thread for each entry.
pub struct Addresses {
    lookups: Mutex<HashMap<String, watch::Sender<Lookup>>>,
    resolve: Resolve,
}

impl Default for Addresses {
    fn default() -> Self {
        Self { lookups: Mutex::default(), resolve: |address| Ok(address.to_socket_addrs()?.collect()) }
    }
}

impl Addresses {
    /// Waits for a new answer for no longer than `time_limit`.
    pub async fn of(&self, address: &str, time_limit: Duration) -> io::Result<Vec<SocketAddr>> {
        if let Ok(literal) = address.parse() {
            return Ok(vec![literal]);
        }
        let lookup = self.lookups.lock().entry(address.into()).or_default().clone();
        if lookup.send_if_modified(|lookup| !std::mem::replace(&mut lookup.is_running, true)) {
            self.start(address.into(), lookup.clone())
                .inspect_err(|_| lookup.send_modify(|lookup| lookup.is_running = false))?;
        }
        let mut answer = lookup.subscribe();
        drop(timeout(time_limit, answer.wait_for(|lookup| !lookup.is_running)).await);
        match &*answer.borrow() {
            Lookup { found, .. } if !found.is_empty() => Ok(found.clone()),
            Lookup { failure, .. } => {
                let cause = failure.as_deref().unwrap_or("the name server has not answered yet");
                Err(io::Error::other(format!("its name does not resolve: {cause}")))
            }
        }
    }

    /// A lookup cannot be cancelled, so it has a thread of its own, for which neither the disk's work nor a stop waits.
    fn start(&self, address: String, lookup: watch::Sender<Lookup>) -> io::Result<()> {
        let resolve = self.resolve;
        let run = move || {
            let answer = resolve(&address);
            lookup.send_modify(|lookup| {
                (lookup.is_running, lookup.failure) = (false, answer.as_ref().err().map(ToString::to_string));
                if let Ok(found) = answer {
                    lookup.found = found;
                }
            });
        };
        thread::Builder::new().name("resolver".into()).spawn(run).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU16, Ordering};

    use super::*;

    #[tokio::test]
    async fn a_new_address_is_taken_and_the_last_one_outlasts_the_name_server() {
        static LOOKUPS: AtomicU16 = AtomicU16::new(0);
        let resolve: Resolve = |_| match LOOKUPS.fetch_add(1, Ordering::Relaxed) {
            0 | 3 => Err(io::Error::other("no such name")),
            port @ (1 | 2) => Ok(vec![([10, 0, 0, 1], port).into()]),
            _ => loop {
                thread::park();
            },
        };
        let addresses = Addresses { resolve, ..Addresses::default() };
        let port = async |time_limit| addresses.of("mq:1", time_limit).await.map(|found| found[0].port());
        let long = Duration::from_secs(60);
        assert_eq!(port(long).await.unwrap_err().to_string(), "its name does not resolve: no such name");
        for (expected, time_limit) in
            [(1, long), (2, long), (2, long), (2, Duration::ZERO), (2, Duration::ZERO)]
        {
            assert_eq!(port(time_limit).await.unwrap(), expected);
        }
        assert!(LOOKUPS.load(Ordering::Relaxed) <= 5);
    }
}
