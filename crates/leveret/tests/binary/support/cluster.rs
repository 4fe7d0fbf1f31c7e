//! Several brokers that form a cluster.

use std::net::TcpListener;
use std::ops::{Index, IndexMut};
use std::path::Path;
use std::sync::atomic::{AtomicU16, Ordering};

use serde_json::{Value, json};

use super::{Broker, wait_until};

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

/// It lies below those that the kernel hands out, so no other test takes it while its node is down.
fn free_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let first = 27_000 + (std::process::id() % 25) as u16 * 200;
    let mut ports = std::iter::repeat_with(|| first + TAKEN.fetch_add(1, Ordering::Relaxed));
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

pub struct Cluster {
    pub nodes: Vec<Broker>,
    ports: [u16; NAMES.len()],
    shared_lines: String,
}

impl Cluster {
    /// Three nodes, of which the first leads.
    pub fn start(lines: &[&str]) -> Self {
        let mut cluster = Self::planned(lines);
        cluster.grow_to(3);
        cluster.lead_from(0);
        cluster
    }

    /// As `start`, but any node may lead. `prepare` is given each node's index and the path of its data directory.
    pub fn prepared(lines: &[&str], prepare: impl Fn(usize, &Path)) -> Self {
        let mut cluster = Self::planned(lines);
        for index in 0..3 {
            cluster
                .nodes
                .push(Broker::prepared(&[&cluster.configuration(index, 3)], |data| prepare(index, data)));
        }
        cluster.await_voters(0, 3);
        cluster
    }

    /// With no node yet.
    pub fn planned(lines: &[&str]) -> Self {
        // A busy test machine must not pass for a fault.
        let usual = ["cluster.secret = only for these tests", "cluster.election_timeout = 2000"];
        let is_replaced = |line: &&str| lines.iter().any(|it| it.split(' ').next() == line.split(' ').next());
        let lines: Vec<_> =
            usual.into_iter().filter(|line| !is_replaced(line)).chain(lines.iter().copied()).collect();
        Self { nodes: Vec::new(), ports: NAMES.map(|_| free_port()), shared_lines: lines.join("\n") }
    }

    pub fn name(index: usize) -> String {
        format!("leveret@{}", NAMES[index])
    }

    /// Of one node among `size`.
    pub fn configuration(&self, index: usize, size: usize) -> String {
        let peers = NAMES.iter().zip(self.ports).take(size);
        let peers: String =
            peers.map(|(name, port)| format!("cluster.peers.{name} = localhost:{port}\n")).collect();
        let (name, port) = (NAMES[index], self.ports[index]);
        format!("{peers}cluster.node = {name}\ncluster.listener = 127.0.0.1:{port}\n{}", self.shared_lines)
    }

    /// Starts further nodes. The configurations of the others stay as they are.
    pub fn grow_to(&mut self, size: usize) {
        for index in self.nodes.len()..size {
            self.nodes.push(Broker::configured(&[&self.configuration(index, size)]));
        }
    }

    /// Waits until the node sees a leader, and this many voters that have caught up. Returns that leader.
    pub fn await_voters(&self, seen_by: usize, count: usize) -> usize {
        let mut status = Value::Null;
        wait_until(&format!("{count} nodes vote"), || {
            status = self[seen_by].cluster_status();
            let votes = |node: &&Value| node["caught_up"] == true;
            let is_settled = status["leader"] == status["seen_by"];
            is_settled && status["nodes"].as_array().unwrap().iter().filter(votes).count() == count
        });
        (0..NAMES.len()).find(|&index| status["leader"] == Self::name(index)).unwrap()
    }

    /// Waits until all nodes vote, and makes this one the leader.
    pub fn lead_from(&self, index: usize) {
        self.await_voters(index, self.nodes.len());
        self[index].ctl(&format!("transfer_leadership {}", Self::name(index))).succeeds();
        (0..self.nodes.len())
            .for_each(|seen_by| assert_eq!(self.await_voters(seen_by, self.nodes.len()), index));
    }
}

impl Index<usize> for Cluster {
    type Output = Broker;

    fn index(&self, index: usize) -> &Broker {
        &self.nodes[index]
    }
}

impl IndexMut<usize> for Cluster {
    fn index_mut(&mut self, index: usize) -> &mut Broker {
        &mut self.nodes[index]
    }
}

impl Broker {
    pub fn cluster_status(&self) -> Value {
        serde_json::from_str(&self.ctl("cluster_status --formatter json").succeeds()).unwrap()
    }

    /// One node's part of `cluster_status`.
    pub fn view_of(&self, index: usize) -> Value {
        let nodes = self.cluster_status()["nodes"].take();
        nodes
            .as_array()
            .unwrap()
            .iter()
            .find(|node| node["name"] == Cluster::name(index))
            .cloned()
            .unwrap_or(json!({}))
    }
}
