//! Starting and stopping a node's part in a cluster.

use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::JoinHandle;
use std::time::Duration;

use futures_lite::FutureExt;
use leveret_model::FeatureLevel;
use leveret_store::Options;
use tokio::sync::{mpsc, oneshot};

use crate::machine::{RealMachine, spawn_thread};
use crate::net::{self, Authenticator, TlsTransport};
use crate::node::RaftNode;
use crate::replica::{Replica, is_member, make_private};
use crate::{
    ClusterHandle, ClusterHost, Error, LeaderRoute, Machine, PeerTls, Task, Transport, discovery, formation,
    forwarding, leadership, peer_monitor, rollback, scrubbing,
};

/// How long a leader's engine may make no progress before the process ends.
pub fn stall_limit(config: &leveret_config::Cluster) -> Duration {
    (10 * config.election_timeout).max(Duration::from_secs(8))
}

/// Where a node keeps its data, and what it can read.
pub struct Storage<'a> {
    pub path: &'a Path,
    pub options: Options,
    /// The highest level whose records this node can read.
    pub max_feature_level: FeatureLevel,
}

/// A node's part in a cluster, on any machine.
///
/// While [`Self::run`] is polled, it forms or joins the cluster by itself, keeps the host's gateway linked to the
/// leader, and asks the host for an engine whenever it leads. After [`Self::stop`] it hands over, and `run` ends.
/// Then drop its runtime, and [`Self::close`] it.
pub struct Participant {
    node: Arc<RaftNode>,
    gateway_tasks: Option<mpsc::UnboundedReceiver<Task<'static>>>,
}

impl Participant {
    /// Opens the data directory. `transport` is called once that is locked.
    pub fn open<E: From<Error>>(
        config: leveret_config::Cluster,
        (machine, Storage { path, options, max_feature_level }): (Arc<dyn Machine>, Storage<'_>),
        host: Arc<dyn ClusterHost>,
        transport: impl FnOnce() -> Result<Arc<dyn Transport>, E>,
    ) -> Result<Self, E> {
        let failing = Arc::clone(&host);
        let replica = Replica::open(machine, path, options, &config.node, max_feature_level, move |it| {
            failing.fail(it)
        })?;
        let (transport, (sender, tasks)) =
            (transport().inspect_err(|_| replica.close())?, mpsc::unbounded_channel());
        Ok(Self {
            node: Arc::new(RaftNode::new(config, host, replica, transport, sender)),
            gateway_tasks: Some(tasks),
        })
    }

    pub fn handle(&self) -> ClusterHandle {
        ClusterHandle(Arc::clone(&self.node))
    }

    /// Call it once. A failure goes to the host.
    pub fn run(&mut self) -> Task<'static> {
        let (node, tasks) = (Arc::clone(&self.node), self.gateway_tasks.take().expect("it runs once"));
        Box::pin(async move {
            let ((keeps_forwarding, stop), (ends, has_ended)) =
                (oneshot::channel::<()>(), oneshot::channel::<()>());
            let forwarding = Box::pin(run_gateway(Arc::clone(&node), tasks, stop, ends));
            let started = node
                .replica
                .machine
                .run_apart("gateway", forwarding)
                .map_err(Error::system("start a thread"));
            let work = async { Err(node.replica.run().await) };
            let result = async {
                started?;
                take_part(&node).await
            };
            result.or(work).await.unwrap_or_else(|error| node.host.fail(error));

            node.engine.send_replace(None);
            node.route.send_replace(LeaderRoute::Unavailable("this node is stopping".into()));
            drop(keeps_forwarding);
            drop(has_ended.await);
            _ = node
                .replica
                .block(|replica| {
                    replica.stop_engine();
                    Ok(())
                })
                .await;
            if let Some(raft) = node.raft.get() {
                // Raft may be waiting for the journal, which writes no more.
                drop(tokio::time::timeout(node.heartbeat_interval(), raft.shutdown()).await);
            }
        })
    }

    pub fn stop(&self) {
        self.node.is_stopping.send_replace(true);
        self.node.replica.is_stopping.store(true, Ordering::Relaxed);
    }

    /// After `close`, has the next start set the files aside, and fetch the data from the others.
    pub fn schedule_resync(&self) -> Result<(), Error> {
        self.node.replica.schedule_resync()
    }

    /// Releases the data directory. It blocks.
    pub fn close(&self) {
        self.node.replica.close();
    }
}

/// Ends at `stop`, with all tasks that it has taken on, and then drops `_ends`.
async fn run_gateway(
    node: Arc<RaftNode>,
    mut tasks: mpsc::UnboundedReceiver<Task<'static>>,
    stop: oneshot::Receiver<()>,
    _ends: oneshot::Sender<()>,
) {
    let mut running = tokio::task::JoinSet::new();
    let spawning = async {
        while let Some(task) = tasks.recv().await {
            while running.try_join_next().is_some() {}
            running.spawn(task);
        }
    };
    async { drop(stop.await) }.or(spawning).or(async { match forwarding::run(&node).await {} }).await;
    running.shutdown().await;
}

async fn take_part(node: &Arc<RaftNode>) -> Result<(), Error> {
    if node.config.discovery.is_some() {
        tokio::spawn(discovery::run(Arc::clone(node)));
    }
    let lead_or_follow = async {
        let mut is_stopping = node.is_stopping.subscribe();
        let has_founded = tokio::select! {
            has_founded = formation::find_cluster(node) => has_founded?,
            _ = is_stopping.wait_for(|&is_stopping| is_stopping) => return Ok(()),
        };
        let raft = node.start_raft().await?;
        if has_founded {
            raft.trigger().elect(false).await.map_err(Error::raft)?;
        }
        tokio::select! {
            Err(error) = formation::join(node) => Err(error),
            result = leadership::run_leadership(node, raft) => result,
        }
    };
    tokio::select! {
           result = lead_or_follow => result,
           error = net::serve(node) => Err(error),
           result = peer_monitor::run(node) => result,
           result = rollback::save_periodically(node) => result,
    Err(error) = scrubbing::run(node) => Err(error),
       }
}

/// A [`Participant`] on this machine, with a thread of its own. Dropping it hands over if the node leads, and
/// closes the store. That blocks.
pub struct Cluster {
    participant: Participant,
    thread: Option<JoinHandle<()>>,
}

impl Cluster {
    /// Opens the data directory, and returns without waiting for other nodes. `listen` is called once the
    /// directory is locked.
    pub fn start<E: From<Error>>(
        config: leveret_config::Cluster,
        path: &Path,
        max_feature_level: FeatureLevel,
        tls: Option<Arc<dyn PeerTls>>,
        host: Arc<dyn ClusterHost>,
        listen: impl FnOnce() -> Result<TcpListener, E>,
    ) -> Result<Self, E> {
        let secrets =
            [&config.secret].into_iter().chain(&config.previous_secret).map(|secret| secret.expose());
        let authenticator = Arc::new(Authenticator::new(secrets, tls)?);
        let transport = || {
            Ok::<_, E>(Arc::new(TlsTransport { authenticator, listener: Some(listen()?).into() })
                as Arc<dyn Transport>)
        };
        let storage = Storage { path, options: Options::default(), max_feature_level };
        let participant = Participant::open(config, (Arc::new(RealMachine), storage), host, transport)?;
        let mut cluster = Self { participant, thread: None };
        if is_member(path) {
            make_private(path)?;
        }
        let thread = spawn_thread("raft", cluster.participant.run());
        cluster.thread = Some(thread.map_err(Error::system("start a thread"))?);
        Ok(cluster)
    }

    pub fn handle(&self) -> ClusterHandle {
        self.participant.handle()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.participant.stop();
        self.thread.take().into_iter().for_each(|thread| thread.join().expect("a panic ends the process"));
        self.participant.close();
    }
}
