//! The leader's end of its links to the gateways: from their messages to the engine, and from its outputs back.

use std::collections::BTreeMap;

use leveret_engine::{Engine, NotResumable};
use leveret_gateway::{FromLeader, ToLeader};
use leveret_model::{ConnectionId, GatewayId, Map};
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::Instant;

use crate::Outputs;

/// One gateway can have a new link before the end of its last has been noticed.
pub type LinkId = (GatewayId, u64);

pub enum LinkEvent {
    Opened(UnboundedSender<Vec<FromLeader>>),
    Messages(Vec<ToLeader>),
    Closed,
}

struct Link {
    number: u64,
    sender: UnboundedSender<Vec<FromLeader>>,
    unsent: Vec<FromLeader>,
    /// The engine's id for each of the gateway's.
    connections: Map<ConnectionId, ConnectionId>,
}

#[derive(Default)]
pub struct Links {
    links: BTreeMap<GatewayId, Link>,
    /// The reverse of each link's `connections`.
    origins: Map<ConnectionId, (GatewayId, ConnectionId)>,
    /// The gateways that have no link and may have connections, and since when.
    pub detached: BTreeMap<GatewayId, Instant>,
}

fn refusal(cause: NotResumable) -> String {
    match cause {
        NotResumable::Expired => {
            "this node was out of the leader's reach for longer than cluster.failover_timeout"
        }
        NotResumable::Contradicted => "the cluster's new leader lacks entries that concern this connection",
    }
    .into()
}

impl Links {
    /// Returns whether a link has opened, which is to hear a heartbeat at once.
    pub fn handle(&mut self, engine: &mut Engine, (gateway, number): LinkId, event: LinkEvent) -> bool {
        match event {
            LinkEvent::Opened(sender) => {
                self.detach(engine, gateway);
                self.detached.remove(&gateway);
                // What the node's earlier runs held must be back in its queues before their clients return.
                for (earlier, _) in self.detached.extract_if(.., |other, _| other.node == gateway.node) {
                    engine.gateways().expire(earlier, "its node has started again");
                }
                self.links.insert(
                    gateway,
                    Link { number, sender, unsent: Vec::new(), connections: Map::default() },
                );
                return true;
            }
            _ if self.links.get(&gateway).is_none_or(|link| link.number != number) => {}
            LinkEvent::Messages(messages) => {
                messages.into_iter().for_each(|it| self.take(engine, gateway, it))
            }
            LinkEvent::Closed => self.detach(engine, gateway),
        }
        false
    }

    fn detach(&mut self, engine: &mut Engine, gateway: GatewayId) {
        if let Some(link) = self.links.remove(&gateway) {
            link.connections.values().for_each(|id| _ = self.origins.remove(id));
            engine.gateways().detach(gateway);
            self.detached.insert(gateway, Instant::now());
        }
    }

    fn take(&mut self, engine: &mut Engine, gateway: GatewayId, message: ToLeader) {
        let link = self.links.get_mut(&gateway).expect("its link has just been found");
        match message {
            ToLeader::Attach(attachment) if link.connections.contains_key(&attachment.connection) => {}
            ToLeader::Attach(attachment) => match engine.gateways().attach(gateway, &attachment) {
                Ok(id) => {
                    link.connections.insert(attachment.connection, id);
                    self.origins.insert(id, (gateway, attachment.connection));
                }
                Err(cause) => link.unsent.push(FromLeader::Refused(attachment.connection, refusal(cause))),
            },
            ToLeader::AllAttached => {
                engine.gateways().expire(gateway, "it has ended while its node had no leader")
            }
            ToLeader::Requests(connection, requests) => {
                if let Some(&id) = link.connections.get(&connection)
                    && let Err(cause) = engine.gateways().submit(
                        id,
                        requests.first,
                        &mut requests.inputs(),
                        requests.wire_bytes,
                    )
                {
                    link.connections.remove(&connection);
                    self.origins.remove(&id);
                    link.unsent.push(FromLeader::Refused(connection, refusal(cause)));
                }
            }
            ToLeader::Report { connection, received, sent_bytes, wire_bytes } => {
                if let Some(&id) = link.connections.get(&connection) {
                    engine.gateways().received(id, received);
                    engine.sent(id, sent_bytes, wire_bytes);
                }
            }
            ToLeader::Disconnect(connection, cause) => {
                if let Some(id) = link.connections.remove(&connection) {
                    self.origins.remove(&id);
                    engine.disconnect(id, cause);
                }
            }
        }
    }

    /// Call it before the next `handle`, or an output could go to a later link than it was meant for.
    pub fn route(&mut self, outputs: &mut Outputs) {
        for (id, output) in outputs.drain(..) {
            if let Some((gateway, connection)) = self.origins.get(&id)
                && let Some(link) = self.links.get_mut(gateway)
            {
                link.unsent.push(FromLeader::Output(*connection, output));
            }
        }
    }

    pub fn add_heartbeats(&mut self, output_wait_ms: u64) {
        self.links.values_mut().for_each(|link| link.unsent.push(FromLeader::Heartbeat { output_wait_ms }));
    }

    pub fn flush(&mut self) {
        for link in self.links.values_mut().filter(|link| !link.unsent.is_empty()) {
            // A link that has ended says so by itself.
            drop(link.sender.send(std::mem::take(&mut link.unsent)));
        }
    }
}
