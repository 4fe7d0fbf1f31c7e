//! Starting and stopping a node's part in a cluster.

use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use leveret_model::FeatureLevel;
use leveret_store::Options;
use tokio::runtime::Builder;

use crate::net::{self, Authenticator};
use crate::node::RaftNode;
use crate::replica::Replica;
use crate::{
    ClusterHandle, ClusterHost, Error, LeaderRoute, PeerTls, formation, leadership, peer_monitor, rollback,
};

/// How long a leader's engine or journal may make no progress before the node steps down.
pub fn stall_limit(config: &leveret_config::Cluster) -> Duration {
    (10 * config.election_timeout).max(Duration::from_secs(8))
}

/// This node's part in a cluster, which runs on a thread of its own.
///
/// [`Self::start`] it, and use it through [`Self::handle`]. From then on it forms or joins the cluster by
/// itself, and asks its [`ClusterHost`] to start an engine whenever the node leads. Dropping it hands over if
/// the node leads, and closes the store. That blocks.
pub struct Cluster {
    node: Arc<RaftNode>,
    thread: Option<JoinHandle<()>>,
}

impl Cluster {
    /// Opens the data directory, and returns without waiting for other nodes. `listen` is called once the
    /// directory is locked. `max_feature_level` is the highest level whose records this node can read.
    pub fn start<E: From<Error>>(
        config: leveret_config::Cluster,
        data_dir: &Path,
        max_feature_level: FeatureLevel,
        tls: Option<Arc<dyn PeerTls>>,
        host: Arc<dyn ClusterHost>,
        listen: impl FnOnce() -> Result<TcpListener, E>,
    ) -> Result<Self, E> {
        let failing = Arc::clone(&host);
        let replica =
            Replica::open(data_dir, Options::default(), &config.node, max_feature_level, move |error| {
                failing.fail(error)
            })?;
        let authenticator =
            Authenticator::new(config.secret.expose(), tls).inspect_err(|_| replica.close())?;
        let cluster =
            Self { node: Arc::new(RaftNode::new(config, host, replica, authenticator)), thread: None };
        Ok(cluster.spawn(listen()?)?)
    }

    /// Not generic, or all of Raft would be compiled again in the caller's crate.
    fn spawn(mut self, listener: TcpListener) -> Result<Self, Error> {
        let node = Arc::clone(&self.node);
        let runtime =
            Builder::new_current_thread().enable_all().build().map_err(Error::system("start a runtime"))?;
        let thread = thread::Builder::new().name("raft".into()).spawn(move || {
            runtime.block_on(async {
                run(&node, listener).await.unwrap_or_else(|error| node.host.fail(error));
                node.route.send_replace(LeaderRoute::Unavailable("this node is stopping".into()));
                // An engine that is still running needs this runtime in order to abort its commit.
                let replica = Arc::clone(&node.replica);
                drop(tokio::task::spawn_blocking(move || replica.abort_engine()).await);
                if let Some(raft) = node.raft.get() {
                    // Raft may be waiting for a journal that has failed.
                    drop(tokio::time::timeout(node.leader_timeout(), raft.shutdown()).await);
                }
            });
        });
        self.thread = Some(thread.map_err(Error::system("start a thread"))?);
        Ok(self)
    }

    pub fn handle(&self) -> ClusterHandle {
        ClusterHandle(Arc::clone(&self.node))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.node.is_stopping.send_replace(true);
        self.node.replica.is_stopping.store(true, Ordering::Relaxed);
        self.thread.take().into_iter().for_each(|thread| thread.join().expect("a panic ends the process"));
        self.node.replica.close();
    }
}

async fn run(node: &Arc<RaftNode>, listener: TcpListener) -> Result<(), Error> {
    let listener = tokio::net::TcpListener::from_std(listener).map_err(Error::system("watch a listener"))?;
    tokio::spawn(net::serve(Arc::clone(node), listener));
    let take_part = async {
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
        result = take_part => result,
        result = peer_monitor::run(node) => result,
        result = rollback::save_periodically(node) => result,
    }
}
