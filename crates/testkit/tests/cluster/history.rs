//! One seed's history: a cluster forms, its clients work through faults, and then everything is read and checked.

use std::collections::{BTreeMap, BTreeSet};

use leveret_persistence::EngineAccess;

use crate::faults::{Fault, Kind, damage_oldest_bodies};
use crate::links::LinkRole;
use crate::node::{FAILOVER_TIMEOUT_MS, Sabotage};
use crate::roles::{CONSUMED, Client, KEPT, Role};
use crate::streams::{LOG, StreamRole};
use crate::world::World;

const FAULTS: usize = 25;
/// For all that was lost with a node to be requeued.
const EXPIRY_MS: u64 = FAILOVER_TIMEOUT_MS + 2000;
const ROLES: [Role; 18] = [
    Role::Publisher,
    Role::Publisher,
    Role::Worker,
    Role::Worker,
    Role::Transactor,
    Role::Listener,
    Role::Requester,
    Role::Requester,
    Role::Server,
    Role::Passer,
    Role::Link(LinkRole::Device),
    Role::Link(LinkRole::Receiver),
    Role::Stream(StreamRole::Appender),
    Role::Stream(StreamRole::Replayer),
    Role::Stream(StreamRole::Member),
    Role::Stream(StreamRole::Member),
    Role::Stream(StreamRole::Named),
    Role::Stream(StreamRole::Named),
];

#[derive(Debug, Default)]
pub struct Tally {
    pub faults: BTreeMap<Kind, u64>,
    pub confirms: u64,
    pub resyncs: u64,
    pub closed_connections: u64,
    pub simulated_ms: u64,
    pub digest: u64,
}

impl Tally {
    pub fn fault_count(&self) -> u64 {
        self.faults.values().sum()
    }
}

fn length_ms() -> u64 {
    match fastrand::u8(..16) {
        0 => fastrand::u64(FAILOVER_TIMEOUT_MS - 1000..EXPIRY_MS + 1000),
        1..=5 => fastrand::u64(800..2000),
        _ => fastrand::u64(..800),
    }
}

fn victim(world: &World) -> usize {
    let leader = world.leader().filter(|_| fastrand::u8(..3) > 0);
    leader.map_or_else(|| fastrand::usize(..world.nodes.len()), |leader| leader.index)
}

fn await_whole(world: &mut World) {
    world.run_until("all nodes vote", World::is_whole);
}

/// A fault comes only once the cluster has got over the last. So only the clients of the nodes that it hits may
/// be closed.
fn one_at_a_time(world: &mut World, kind: Kind) {
    await_whole(world);
    world.promises.closures.clear();
    let (node, length_ms) = (victim(world), length_ms());
    let fault = Fault::begin(world, kind, node, length_ms);
    let hit: BTreeSet<_> = fault.nodes(world).into_iter().collect();
    world.run_for(length_ms);
    fault.end(world);
    world.run_for(100);
    await_whole(world);
    // Each gateway must have heard the leader again, or the next fault would add to this one.
    world.run_for(100);
    let noticed = world.promises.closures.iter().find(|(node, _)| !hit.contains(node));
    assert_eq!(noticed, None, "a client of a sound node has noticed {kind:?} of node {node}");
}

/// The fault comes whatever else is going on, so the cluster may lose its majority.
fn overlapping(world: &mut World, kind: Kind, lasting: &mut Vec<Fault>) {
    let node = victim(world);
    lasting.push(Fault::begin(world, kind, node, length_ms()));
    let until_ms = world.now_ms + fastrand::u64(..1200);
    while world.now_ms < until_ms {
        world.run_for(20);
        let now_ms = world.now_ms;
        lasting.extract_if(.., |fault| fault.ends_at_ms <= now_ms).for_each(|fault| fault.end(world));
    }
}

fn connect(world: &mut World, roles: &[Role]) {
    world.unconnected.extend(roles);
    world.run_until("all clients have finished", |world| {
        world.unconnected.is_empty() && world.clients.iter().all(Client::is_done)
    });
}

fn start(seed: u64, sabotage: Sabotage) -> World {
    fastrand::seed(seed);
    let mut world = World::new(if seed % 4 == 3 { 5 } else { 3 }, sabotage);
    await_whole(&mut world);
    connect(&mut world, &[Role::Installer]);
    world.unconnected.extend(ROLES);
    world
}

/// The leader has to send again what the others have committed, and its own journal lacks. Random faults seldom
/// meet like this.
pub fn resend_while_the_disk_hangs(seed: u64) {
    let mut world = start(seed, Sabotage::None);
    world.unconnected.extend([Role::Passer; 6]);
    world.run_for(1500);
    let leader = world.leader().expect("there has been no fault").index;
    let hanging = Fault::begin(&mut world, Kind::HangingDisk, leader, 0);
    for _ in 0..8 {
        world.run_for(100);
        Fault::begin(&mut world, Kind::LostConnections, leader, 0).end(&mut world);
    }
    hanging.end(&mut world);
    finish(&mut world);
    assert_eq!(world.closed_count, 0);
}

/// Each follower in turn takes a whole copy from a leader with damaged messages, which then loses its disk.
pub fn copy_from_a_damaged_leader(seed: u64) {
    let mut world = start(seed, Sabotage::None);
    world.run_for(8000);
    let leader = world.leader().expect("there has been no fault").index;
    damage_oldest_bodies(&mut world.nodes[leader]);
    for follower in (0..world.nodes.len()).filter(|&node| node != leader) {
        let killed = Fault::begin(&mut world, Kind::Kill, follower, 0);
        world.run_for(EXPIRY_MS);
        killed.end(&mut world);
        await_whole(&mut world);
    }
    Fault::begin(&mut world, Kind::LostDisk, leader, 0).end(&mut world);
    finish(&mut world);
}

/// Each node in turn is cut off until the leader has requeued what its clients held.
pub fn cut_off_past_the_timeout(seed: u64, sabotage: Sabotage) {
    let mut world = start(seed, sabotage);
    for node in 0..world.nodes.len() {
        world.run_for(1500);
        let cut_off = Fault::begin(&mut world, Kind::CutOff, node, 0);
        world.run_for(EXPIRY_MS + 1000);
        cut_off.end(&mut world);
        await_whole(&mut world);
    }
    finish(&mut world);
}

pub fn run(seed: u64, sabotage: Sabotage, tally: &mut Tally) {
    let mut world = start(seed, sabotage);
    let (mut lasting, mut has_flipped) = (Vec::<Fault>::new(), false);
    for _ in 0..FAULTS {
        // Damage can lie unnoticed, and a second could hit the only other copy.
        let kinds = Kind::ALL.into_iter().filter(|&kind| !(has_flipped && kind.destroys_data()));
        let kind = fastrand::choice(kinds.collect::<Vec<_>>()).unwrap();
        has_flipped |= kind == Kind::FlippedBitOnDisk;
        if seed.is_multiple_of(3) || kind.destroys_data() {
            lasting.drain(..).for_each(|fault| fault.end(&mut world));
            await_whole(&mut world);
            world.run_for(if seed.is_multiple_of(3) { 0 } else { 300 });
            one_at_a_time(&mut world, kind);
        } else {
            overlapping(&mut world, kind, &mut lasting);
        }
        *tally.faults.entry(kind).or_default() += 1;
    }
    lasting.drain(..).for_each(|fault| fault.end(&mut world));
    finish(&mut world);

    tally.confirms += world.promises.confirm_count() as u64;
    tally.resyncs += world.resyncs;
    tally.closed_connections += world.closed_count;
    tally.simulated_ms += world.now_ms;
    tally.digest ^= world.digest();
}

fn finish(world: &mut World) {
    await_whole(world);
    world.is_ending = true;
    connect(world, &[]);
    world.run_until("the queues are empty", |world| {
        CONSUMED.iter().all(|queue| message_count(world, queue) == Some(0))
            && world.clients.iter().all(Client::is_done)
    });
    world.unconnected.push(Role::Reader);
    let kept = |world: &World| {
        let read = &world.clients.iter().find(|client| client.role == Role::Reader)?.read;
        (message_count(world, KEPT) == Some(read.len() as u64))
            .then(|| read.values().copied().collect::<Vec<_>>())
    };
    world.run_until("all that is kept has been read", |world| kept(world).is_some());
    let kept = kept(world).unwrap();
    world.promises.check_end(&kept);
    world.run_until("the stream has been read", |world| {
        message_count(world, LOG).is_some_and(|count| world.promises.streams.is_read_through(count))
    });
    world.promises.streams.check_end(&kept);
}

/// `None` while there is no leader.
fn message_count(world: &World, queue: &str) -> Option<u64> {
    let leader = world.leader()?.process.as_ref()?.host.leader.lock().clone()?;
    leader.with_engine(|engine| {
        let view = engine.topology().queue_id("/", queue).and_then(|id| engine.topology().queue_view(id));
        view.map(|view| view.ready.count + view.unacked.count).or_else(|| panic!("the queue {queue} is lost"))
    })
}
