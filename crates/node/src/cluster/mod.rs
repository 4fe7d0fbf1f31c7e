//! A node as a member of a cluster. Its clients come through its gateway, whoever leads, and it runs the engine
//! while it does itself.

mod gateway;
mod host;
mod node_status;
mod proxied_requests;
mod readiness;
mod resync;

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use leveret_model::SHUTDOWN_REASON;
use leveret_replication::{Cluster, ClusterHandle, PeerTls};

use self::gateway::SharedGateway;
use self::host::NodeHost;
pub(crate) use self::node_status::CachedMetadata;
pub use self::node_status::ClusterIdentity;
pub use self::proxied_requests::ProxiedRequests;
pub use self::resync::RecoveryAction;
pub(crate) use self::resync::ResyncPolicy;
use crate::network::{self, Network, Ports};
use crate::{Error, Handle, Protocol, settings};

/// Call [`Self::start`] to take part in Raft, and then [`Self::listen`] to accept clients. Dropping it closes
/// the clients first, while there is still a leader to answer them, and then hands over.
pub(crate) struct ClusterMember {
    gateway: Arc<SharedGateway>,
    network_threads: Vec<JoinHandle<()>>,
    cluster: Cluster,
}

impl ClusterMember {
    pub fn start(handle: &Handle, config: &leveret_config::Cluster) -> Result<Self, Error> {
        let (context, tls) =
            (handle.context(), config.tls.as_ref().map(|tls| handle.load_certificates(tls)).transpose()?);
        let (polls, wakers) = network::polls_and_wakers(&context.config)?;
        let settings = settings::gateway(&context.config, config);
        let gateway = Arc::new(SharedGateway::new(settings, wakers, Arc::clone(&context.on_failure)));
        let (host, tls) = (
            Arc::new(NodeHost::new(handle.clone(), Arc::clone(&gateway))),
            tls.map(|it| it as Arc<dyn PeerTls>),
        );
        let listen = || handle.listen(Protocol::Clustering, config.listener);
        let cluster = Cluster::start(
            config.clone(),
            &context.config.data_dir,
            context.max_feature_level,
            tls,
            host,
            listen,
        )?;

        let mut member = Self { gateway, network_threads: Vec::new(), cluster };
        for (index, poll) in polls.into_iter().enumerate() {
            let (gateway, on_failure) = (Arc::clone(&member.gateway), Arc::clone(&context.on_failure));
            let run =
                move || Network::new(&*gateway, index, poll).run().unwrap_or_else(|error| on_failure(error));
            let thread = thread::Builder::new().name(format!("network-{index}")).spawn(run);
            member.network_threads.push(thread.map_err(Error::system("start a thread"))?);
        }
        Ok(member)
    }

    pub fn cluster_handle(&self) -> ClusterHandle {
        self.cluster.handle()
    }

    /// Accepts clients on these ports, and no others.
    pub fn listen(&self, ports: Ports) {
        self.gateway.listen(ports);
    }

    pub fn close_clients(&self, reason: &str) {
        self.gateway.close_clients(reason);
    }
}

impl Drop for ClusterMember {
    fn drop(&mut self) {
        // First, so that clients who are told to go reconnect through another node.
        self.listen(Ports::default());
        self.close_clients(SHUTDOWN_REASON);
        self.gateway.stop(SHUTDOWN_REASON);
        self.network_threads.drain(..).for_each(|thread| thread.join().expect("a panic ends the process"));
    }
}
