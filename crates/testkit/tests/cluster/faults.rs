//! The faults, each of which begins, lasts for a while, and ends.

use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::Duration;

use leveret_store::Disk;

use crate::node::{DATA, Node, name};
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Kill,
    /// At some disk operation, so that it tears the journal's tail.
    PowerCut,
    PowerCutOfAll,
    Stop,
    Freeze,
    HandOver,
    Drain,
    CutOff,
    CannotSend,
    CannotReceive,
    /// Only between two nodes.
    BrokenLink,
    LateMessages,
    LostConnections,
    FlippedBitOnWire,
    HangingDisk,
    FullDisk,
    FlippedBitOnDisk,
    /// The node comes back empty, and takes a whole copy.
    LostDisk,
    /// The node is removed from the cluster, and joins it again with an empty disk.
    Removal,
}

impl Kind {
    pub const ALL: [Self; 19] = [
        Self::Kill,
        Self::PowerCut,
        Self::PowerCutOfAll,
        Self::Stop,
        Self::Freeze,
        Self::HandOver,
        Self::Drain,
        Self::CutOff,
        Self::CannotSend,
        Self::CannotReceive,
        Self::BrokenLink,
        Self::LateMessages,
        Self::LostConnections,
        Self::FlippedBitOnWire,
        Self::HangingDisk,
        Self::FullDisk,
        Self::FlippedBitOnDisk,
        Self::LostDisk,
        Self::Removal,
    ];

    /// A cluster outlives the loss of one node's data only if the others have it.
    pub fn destroys_data(self) -> bool {
        matches!(self, Self::FlippedBitOnDisk | Self::LostDisk | Self::Removal)
    }
}

pub struct Fault {
    pub kind: Kind,
    pub node: usize,
    pub ends_at_ms: u64,
    /// The ways that it blocks.
    blocked: Vec<(usize, usize)>,
}

impl Fault {
    pub fn begin(world: &mut World, kind: Kind, node: usize, length_ms: u64) -> Self {
        tracing::info!(?kind, node, length_ms, now_ms = world.now_ms, "a fault begins");
        let mut fault = Self { kind, node, ends_at_ms: world.now_ms + length_ms, blocked: Vec::new() };
        let others: Vec<_> = (0..world.nodes.len()).filter(|&other| other != node).collect();
        let (outward, inward) = (others.iter().map(|&it| (node, it)), others.iter().map(|&it| (it, node)));
        let other = others[fastrand::usize(..others.len())];
        match kind {
            Kind::Kill => world.nodes[node].kill(),
            Kind::PowerCut | Kind::PowerCutOfAll => {
                cut_power(world, &fault.nodes(world));
                fault.blocked.extend(outward.chain(inward));
            }
            Kind::Stop | Kind::Drain => send_clients_away(world, kind, node),
            Kind::Freeze => {
                world.doubt_clients_of(node);
                world.nodes[node].is_frozen = world.nodes[node].process.is_some();
            }
            Kind::HandOver => {
                world.leader().inspect(|it| {
                    it.operate(|cluster| async move { drop(cluster.hand_over(Some(&name(other))).await) })
                });
            }
            Kind::CutOff => fault.blocked.extend(outward.chain(inward)),
            Kind::CannotSend => fault.blocked.extend(outward),
            Kind::CannotReceive => fault.blocked.extend(inward),
            Kind::BrokenLink => fault.blocked.extend([(node, other), (other, node)]),
            Kind::LateMessages => world.network.0.lock().delay_ms[node] = fastrand::u64(20..400),
            Kind::LostConnections => world.network.0.lock().reset(node, &mut fastrand::Rng::new()),
            Kind::FlippedBitOnWire => world.network.0.lock().flip_bit_from(node),
            Kind::HangingDisk => _ = world.nodes[node].hangs.fetch_add(1, Ordering::Relaxed),
            Kind::FullDisk => {
                world.nodes[node].expects_failure = true;
                world.nodes[node].disk.fill_for(fastrand::u64(..64 << 10), Duration::from_millis(length_ms));
            }
            Kind::FlippedBitOnDisk => flip_bit(world, node),
            Kind::LostDisk => world.nodes[node].replace_disk(),
            Kind::Removal => remove(world, node),
        }
        if matches!(kind, Kind::Kill | Kind::PowerCut | Kind::PowerCutOfAll | Kind::Stop | Kind::LostDisk) {
            fault.nodes(world).into_iter().for_each(|node| world.nodes[node].is_held_down = true);
        }
        fault.blocked.iter().for_each(|&(from, to)| world.network.0.lock().blocks[from][to] += 1);
        fault
    }

    /// The nodes whose clients may notice it.
    pub fn nodes(&self, world: &World) -> Vec<usize> {
        match self.kind {
            Kind::PowerCutOfAll => (0..world.nodes.len()).collect(),
            Kind::BrokenLink => self.blocked.iter().map(|&(from, _)| from).collect(),
            Kind::HandOver | Kind::LostConnections | Kind::FlippedBitOnWire | Kind::HangingDisk => Vec::new(),
            _ => vec![self.node],
        }
    }

    pub fn end(self, world: &mut World) {
        tracing::info!(kind = ?self.kind, node = self.node, now_ms = world.now_ms, "a fault ends");
        self.blocked.iter().for_each(|&(from, to)| world.network.0.lock().blocks[from][to] -= 1);
        self.nodes(world).into_iter().for_each(|node| world.nodes[node].is_held_down = false);
        let node = &mut world.nodes[self.node];
        match self.kind {
            Kind::Freeze => node.is_frozen = false,
            Kind::Drain => node.set_drained(false),
            Kind::LateMessages => world.network.0.lock().delay_ms[self.node] = 0,
            Kind::HangingDisk => _ = node.hangs.fetch_sub(1, Ordering::Relaxed),
            _ => {}
        }
    }
}

fn cut_power(world: &mut World, nodes: &[usize]) {
    for &node in nodes {
        world.nodes[node].is_held_down = true;
        world.nodes[node].expects_failure = true;
        world.nodes[node].disk.stop_after(fastrand::u64(..6));
    }
    world.run_for(fastrand::u64(..40));
    for &node in nodes {
        world.nodes[node].kill();
        world.nodes[node].disk.power_cut();
        world.network.0.lock().lose_sent(node);
    }
}

fn send_clients_away(world: &mut World, kind: Kind, node: usize) {
    world.doubt_clients_of(node);
    world.nodes[node].set_drained(true);
    world.nodes[node].with_gateway(|gateway| gateway.begin_closing_all("maintenance"));
    world.run_for(40);
    world.nodes[node].with_gateway(|gateway| gateway.close_all("maintenance"));
    if kind == Kind::Stop {
        world.nodes[node].stop();
    }
}

fn flip_bit(world: &mut World, node: usize) {
    let node = &mut world.nodes[node];
    node.expects_failure = true;
    let mut names = node.disk.list(Path::new(DATA)).unwrap();
    // A directory whose format cannot be read is not opened at all.
    names.retain(|name| !name.starts_with("damaged-") && !name.starts_with("snapshot-") && name != "format");
    let path = Path::new(DATA).join(&names[fastrand::usize(..names.len())]);
    let flip = |bytes: &mut Vec<u8>| {
        // Most of a segment is padding.
        let used: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at] != 0).collect();
        fastrand::choice(used).inspect(|&at| bytes[at] ^= 1 << fastrand::u8(..8));
    };
    tracing::info!(?path, "a bit is flipped");
    node.disk.alter(&path, flip).unwrap();
}

/// Alters the bodies in the segment with the oldest messages.
pub fn damage_oldest_bodies(node: &mut Node) {
    node.expects_failure = true;
    let names = node.disk.list(Path::new(DATA)).unwrap();
    let first = |prefix| names.iter().filter(|name| name.starts_with(prefix)).min();
    let path = Path::new(DATA).join(first("packed-").or(first("journal-")).unwrap());
    let alter = |bytes: &mut Vec<u8>| {
        let words = bytes.as_chunks_mut().0.iter_mut();
        words.filter(|word| *word == b"xxxxxxxx").for_each(|word| word[0] = b'y');
    };
    node.disk.alter(&path, alter).unwrap();
}

/// Three nodes must remain, and the leader cannot remove itself.
fn remove(world: &mut World, node: usize) {
    if world.nodes.len() > 3 && !world.nodes[node].leads() {
        world.doubt_clients_of(node);
        world
            .leader()
            .inspect(|it| it.operate(|cluster| async move { drop(cluster.forget(&name(node)).await) }));
        world.run_for(fastrand::u64(..400));
    }
    world.nodes[node].replace_disk();
}
