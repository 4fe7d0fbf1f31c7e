//! A node as a member of a cluster: it runs the engine while it leads, and otherwise proxies its clients to
//! the leader.

mod client_proxy;
mod host;
mod node_status;
mod proxied_requests;
mod readiness;
mod refusal;
mod resync;

use std::sync::Arc;

use leveret_replication::{Cluster, ClusterHandle, PeerTls};

use self::client_proxy::ClientListeners;
use self::host::NodeHost;
pub(crate) use self::node_status::CachedMetadata;
pub use self::node_status::ClusterIdentity;
pub use self::proxied_requests::ProxiedRequests;
pub use self::resync::RecoveryAction;
pub(crate) use self::resync::ResyncPolicy;
use crate::network::Ports;
use crate::{Certificates, Error, Handle, Protocol};

/// Call [`Self::start`] to take part in Raft, and then [`Self::open`] to accept clients. The listeners are
/// dropped first, so that clients who are told to go reconnect through another node.
pub(crate) struct ClusterMember {
    listeners: Option<ClientListeners>,
    cluster: Cluster,
}

impl ClusterMember {
    pub fn start(handle: &Handle, config: &leveret_config::Cluster) -> Result<Self, Error> {
        let tls = config.tls.as_ref().map(Certificates::load).transpose()?.map(|tls| tls as Arc<dyn PeerTls>);
        let host = Arc::new(NodeHost::new(handle.clone()));
        let listen = || handle.listen(Protocol::Clustering, config.listener);
        let (data_dir, max_level) = (&handle.config().data_dir, handle.context().max_feature_level);
        let cluster = Cluster::start(config.clone(), data_dir, max_level, tls, host, listen)?;
        Ok(Self { listeners: None, cluster })
    }

    pub fn cluster_handle(&self) -> ClusterHandle {
        self.cluster.handle()
    }

    pub fn open(&mut self, handle: &Handle) -> Result<(), Error> {
        if self.listeners.is_none() {
            self.listeners =
                Some(ClientListeners::open(handle.clone(), self.cluster_handle(), Ports::open(handle)?)?);
        }
        Ok(())
    }
}
