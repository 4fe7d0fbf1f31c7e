//! The nodes, their network and their clients, advanced together in ticks.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use fastrand::Rng;
use leveret_model::Output;

use crate::client::Connection;
use crate::network::Network;
use crate::node::{EPOCH, Node, Sabotage};
use crate::promises::Promises;
use crate::roles::{Client, Role, Turn};

const TICK_MS: u64 = 4;
/// No wait for a cluster without faults takes this long.
const PATIENCE_MS: u64 = 120_000;

#[derive(Default)]
pub struct World {
    pub now_ms: u64,
    pub nodes: Vec<Node>,
    pub network: Network,
    pub promises: Promises,
    pub clients: Vec<Client>,
    /// The roles that have no connection.
    pub unconnected: Vec<Role>,
    pub is_ending: bool,
    pub resyncs: u64,
    pub closed_count: u64,
    /// Of all that the clients have heard, and when.
    digest: DefaultHasher,
    connection_count: u64,
    random: Rng,
}

impl World {
    pub fn new(count: usize, sabotage: Sabotage) -> Self {
        Self { nodes: (0..count).map(|index| Node::new(index, sabotage)).collect(), ..Self::default() }
    }

    pub fn digest(&self) -> u64 {
        self.digest.finish()
    }

    pub fn leader(&self) -> Option<&Node> {
        self.nodes.iter().find(|node| node.leads())
    }

    /// Whether every node runs, votes and has caught up.
    pub fn is_whole(&self) -> bool {
        self.nodes.iter().all(Node::takes_clients)
            && self.leader().is_some_and(|it| it.voters_caught_up() == self.nodes.len())
    }

    pub fn run_for(&mut self, ms: u64) {
        (0..ms.div_ceil(TICK_MS)).for_each(|_| self.tick());
    }

    pub fn run_until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        let deadline = self.now_ms + PATIENCE_MS;
        while !holds(self) {
            assert!(self.now_ms < deadline, "the cluster is stuck: waiting until {what}");
            self.run_for(10 * TICK_MS);
        }
    }

    /// Its clients may be closed from now on, or be unable to hear that they are.
    pub fn doubt_clients_of(&mut self, node: usize) {
        self.clients
            .iter()
            .filter(|it| it.connection.node == node)
            .for_each(|it| it.doubt(&mut self.promises));
    }

    fn tick(&mut self) {
        self.now_ms += TICK_MS;
        let count = self.nodes.len();
        for node in &mut self.nodes {
            if node.process.is_none() && !node.is_held_down && self.now_ms.is_multiple_of(100) {
                node.start(&self.network, count, self.now_ms - TICK_MS);
            }
            self.resyncs += u64::from(node.run_until(self.now_ms, Duration::from_millis(TICK_MS)));
        }
        self.network.0.lock().advance(self.now_ms, &mut self.random);
        self.drop_closed();
        (0..count).for_each(|node| self.pass_on_outputs(node));
        self.drop_closed();
        self.connect();
        for client in &mut self.clients {
            let (promises, now, is_ending) = (&mut self.promises, EPOCH.plus_ms(self.now_ms), self.is_ending);
            self.nodes[client.connection.node]
                .with_gateway(|gateway| client.act(&mut Turn { gateway, promises, now, is_ending }));
        }
    }

    fn pass_on_outputs(&mut self, node: usize) {
        self.nodes[node].with_gateway(|gateway| {
            let mut outputs = Vec::new();
            gateway.take_outputs(|id, output| outputs.push((id, output)));
            for (id, output) in outputs {
                let Some(client) =
                    self.clients.iter_mut().find(|it| (it.connection.node, it.connection.id) == (node, id))
                else {
                    continue;
                };
                match output {
                    Output::Events(group) => {
                        (self.now_ms, client.connection.number, group.events.len(), group.bytes)
                            .hash(&mut self.digest);
                        for event in group.events {
                            client
                                .connection
                                .hear(event)
                                .into_iter()
                                .for_each(|heard| client.hear(heard, &mut self.promises));
                        }
                        gateway.sent(id, group.bytes, group.bytes);
                    }
                    Output::Flow(flow) => client.connection.flow = flow,
                    Output::Shed => {}
                    Output::Close => {
                        assert!(client.connection.closure.is_some(), "a connection is closed without a cause")
                    }
                }
            }
        });
    }

    fn drop_closed(&mut self) {
        self.clients.retain(|client| {
            let (Connection { id, run, closure, .. }, node) =
                (&client.connection, &self.nodes[client.connection.node]);
            if let Some(reason) = closure {
                self.promises.closures.push((node.index, reason.clone()));
                self.closed_count += 1;
                node.with_gateway(|gateway| gateway.disconnect(*id, None));
            } else if node.process.is_some() && node.run == *run {
                return true;
            }
            client.doubt(&mut self.promises);
            self.unconnected.push(client.role);
            false
        });
    }

    fn connect(&mut self) {
        let node = &self.nodes[self.random.usize(..self.nodes.len())];
        if !node.takes_clients() || self.random.u8(..10) > 0 {
            return;
        }
        let Some(role) = self.unconnected.pop() else { return };
        self.connection_count += 1;
        self.promises.connected(self.connection_count);
        let connection = node
            .with_gateway(|gateway| Connection::open(gateway, self.connection_count, node.index, node.run));
        self.clients.push(Client::new(role, connection.expect("the node takes clients")));
    }
}
