//! Real nodes on loopback, in one process, that support different feature levels.

use std::fs;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::thread::sleep;
use std::time::{Duration, Instant};

use leveret_config::{Config, Secret};
use leveret_node::{Error, FeatureLevel, Handle};
use leveret_replication::Role;
use tempfile::TempDir;

const NAMES: [&str; 3] = ["a", "b", "c"];
const TIMEOUT: Duration = Duration::from_secs(120);
/// Several times what a leader needs to hear from all members and raise the level.
const TIME_TO_RAISE: Duration = Duration::from_millis(1500);

/// It lies below the ports that the kernel hands out, so nothing else takes it while its node is down.
fn free_address() -> SocketAddr {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let first = 23_000 + (std::process::id() % 25) as u16 * 100;
    let ports = std::iter::repeat_with(|| first + TAKEN.fetch_add(1, Ordering::Relaxed));
    ports
        .map(|port| ([127, 0, 0, 1], port).into())
        .find(|address| TcpListener::bind(address).is_ok())
        .unwrap()
}

fn wait_for<T>(what: &str, mut find: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = find() {
            return found;
        }
        assert!(began.elapsed() < TIMEOUT, "waited in vain until {what}");
        sleep(Duration::from_millis(20));
    }
}

struct Node {
    handle: Handle,
    failures: Receiver<Error>,
}

impl Node {
    fn start(config: Config, max_level: u32) -> Result<Self, Error> {
        let (failed, failures) = mpsc::channel();
        let handle = Handle::new(config, FeatureLevel(max_level), move |error| drop(failed.send(error)));
        handle.recover()?;
        Ok(Self { handle, failures })
    }

    fn level(&self) -> Option<u32> {
        self.handle.cluster_status().feature_level.map(|level| level.0)
    }

    /// `None` unless it runs the engine.
    fn engine_level(&self) -> Option<u32> {
        self.handle.read(|broker| broker.settings().feature_level.0).ok()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.handle.stop();
    }
}

struct Cluster {
    nodes: [Option<Node>; 3],
    addresses: [SocketAddr; 3],
    directory: TempDir,
}

impl Cluster {
    fn planned() -> Self {
        Self {
            nodes: Default::default(),
            addresses: NAMES.map(|_| free_address()),
            directory: TempDir::new().unwrap(),
        }
    }

    fn formed(max_levels: [u32; 3]) -> Self {
        let mut cluster = Self::planned();
        (0..3).for_each(|index| cluster.start(index, max_levels[index]));
        cluster.await_voters(3);
        cluster
    }

    fn data_dir(&self, index: usize) -> PathBuf {
        self.directory.path().join(NAMES[index])
    }

    fn standalone_config(&self, index: usize) -> Config {
        Config { data_dir: self.data_dir(index), network_threads: Some(1), ..Config::default() }
    }

    fn config(&self, index: usize) -> Config {
        let peers =
            NAMES.iter().zip(self.addresses).map(|(name, address)| (name.to_string(), address.to_string()));
        let cluster = leveret_config::Cluster {
            failover_timeout: Duration::from_secs(20),
            previous_secret: None,
            discovery: None,
            node: NAMES[index].into(),
            peers: peers.collect(),
            listener: self.addresses[index],
            secret: Secret::new("only for these tests"),
            tls: None,
            election_timeout: Duration::from_secs(2),
            log_retention_bytes: 1 << 20,
        };
        Config { cluster: Some(cluster), ..self.standalone_config(index) }
    }

    fn stop(&mut self, index: usize) {
        if let Some(node) = self.nodes[index].take()
            && let Ok(failure) = node.failures.try_recv()
        {
            panic!("{} has failed: {failure}", NAMES[index]);
        }
    }

    /// Stops the node first if it runs, as an upgrade does.
    fn start(&mut self, index: usize, max_level: u32) {
        self.stop(index);
        self.nodes[index] = Some(Node::start(self.config(index), max_level).unwrap());
    }

    fn running(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().flatten()
    }

    /// Returns the leader.
    fn await_voters(&self, count: usize) -> usize {
        let leads_all = |node: &Node| {
            let status = node.handle.cluster_status();
            node.engine_level().is_some()
                && status.nodes.iter().filter(|it| it.has_caught_up()).count() == count
        };
        wait_for("the nodes vote", || self.nodes.iter().position(|node| node.as_ref().is_some_and(leads_all)))
    }

    fn await_level(&self, level: u32) {
        wait_for(&format!("the level is {level}"), || {
            let is_in_force = self.running().any(|node| node.engine_level() == Some(level));
            (is_in_force && self.running().all(|node| node.level() == Some(level))).then_some(())
        });
    }

    fn assert_stays_at(&self, level: u32) {
        self.await_level(level);
        sleep(TIME_TO_RAISE);
        for node in self.running() {
            assert_eq!(node.level(), Some(level));
            assert!(node.engine_level().is_none_or(|in_force| in_force == level));
        }
    }

    /// Starts a node that finds out only from the others that it is too old.
    fn refusal_by_the_others(&mut self, index: usize, max_level: u32) -> String {
        self.stop(index);
        let node = Node::start(self.config(index), max_level).unwrap();
        node.failures.recv_timeout(TIMEOUT).unwrap().to_string()
    }
}

#[track_caller]
fn assert_refusal(text: &str, cluster: u32, supported: u32) {
    for words in
        [&format!("at feature level {cluster},"), &format!("up to {supported}."), "upgrade this node"]
    {
        assert!(text.contains(words), "{text}");
    }
}

#[test]
fn a_rolling_upgrade_raises_the_level_with_the_last_node_and_it_never_falls() {
    let mut cluster = Cluster::formed([1, 1, 1]);
    for index in 0..2 {
        cluster.start(index, 3);
        cluster.await_voters(3);
    }
    cluster.assert_stays_at(1);
    let status = cluster.nodes[cluster.await_voters(3)].as_ref().unwrap().handle.cluster_status();
    let announced: Vec<_> = status.nodes.iter().map(|node| node.max_feature_level.unwrap().0).collect();
    assert_eq!(announced, [3, 3, 1]);

    cluster.start(2, 2);
    cluster.await_level(2);

    // With the leader down, no successor could raise the level again.
    let leader = cluster.await_voters(3);
    cluster.stop(leader);
    let successor = cluster.await_voters(2);
    assert_eq!(cluster.nodes[successor].as_ref().unwrap().engine_level(), Some(2));

    (0..3).for_each(|index| cluster.stop(index));
    assert_refusal(&Node::start(cluster.config(successor), 1).err().unwrap().to_string(), 2, 1);
    cluster.start(successor, 3);
    assert_eq!(wait_for("it knows a level", || cluster.running().next()?.level()), 2);
    cluster.start(leader, 3);
    cluster.assert_stays_at(2);
}

#[test]
fn a_member_that_is_down_holds_the_level_back_whatever_it_announced() {
    let mut cluster = Cluster::formed([1, 2, 2]);
    cluster.stop(2);
    let misses_it = |node: &Node| node.handle.cluster_status().nodes[2].health.is_err();
    wait_for("the others miss it", || cluster.running().all(misses_it).then_some(()));
    cluster.start(0, 2);
    cluster.await_voters(2);
    cluster.assert_stays_at(1);

    // So it can still go back to the older version.
    cluster.start(2, 1);
    cluster.await_voters(3);
    cluster.assert_stays_at(1);
    cluster.start(2, 2);
    cluster.await_level(2);
}

#[test]
fn an_empty_node_joins_only_if_it_supports_the_level_and_keeps_it_from_its_whole_copy() {
    let mut cluster = Cluster::formed([2, 3, 2]);
    cluster.await_level(2);
    cluster.stop(2);
    fs::remove_dir_all(cluster.data_dir(2)).unwrap();
    assert_refusal(&cluster.refusal_by_the_others(2, 1), 2, 1);
    assert!(!leveret_replication::is_member(&cluster.data_dir(2)));
    let status = cluster.nodes[cluster.await_voters(2)].as_ref().unwrap().handle.cluster_status();
    assert!(status.nodes.iter().all(|node| node.role != Role::Learner));

    cluster.start(2, 2);
    cluster.await_voters(3);
    cluster.await_level(2);
    cluster.stop(2);
    assert_refusal(&Node::start(cluster.config(2), 1).err().unwrap().to_string(), 2, 1);
}

#[test]
fn an_old_version_on_data_from_before_the_raise_is_stopped() {
    let mut cluster = Cluster::formed([2, 2, 1]);
    cluster.stop(2);
    let before = cluster.directory.path().join("before");
    fs::create_dir(&before).unwrap();
    for file in fs::read_dir(cluster.data_dir(2)).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), before.join(file.file_name())).unwrap();
    }
    cluster.start(2, 2);
    cluster.await_level(2);

    cluster.stop(2);
    fs::remove_dir_all(cluster.data_dir(2)).unwrap();
    fs::rename(before, cluster.data_dir(2)).unwrap();
    assert_refusal(&cluster.refusal_by_the_others(2, 1), 2, 1);
    cluster.start(2, 2);
    cluster.await_voters(3);
    cluster.await_level(2);
}

#[test]
fn a_single_node_is_at_its_highest_level_and_so_is_a_cluster_that_it_founds() {
    let mut cluster = Cluster::planned();
    let single = Node::start(cluster.standalone_config(0), 2).unwrap();
    assert_eq!((single.level(), single.engine_level()), (Some(2), Some(2)));
    drop(single);

    cluster.start(0, 2);
    cluster.start(1, 2);
    assert_refusal(&cluster.refusal_by_the_others(2, 1), 2, 1);
    cluster.start(2, 2);
    cluster.await_level(2);
}
