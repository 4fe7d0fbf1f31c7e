//! The server as one node of several: it runs the core while it leads, and else passes its clients on.

mod doors;
mod healing;
mod host;
mod outlook;
mod readiness;
mod refusal;
mod requests;

use std::sync::Arc;

use leveret_replication::{Cluster, ClusterHandle, PeerTls};

use self::doors::Doors;
pub(crate) use self::healing::Healing;
pub use self::healing::Remedy;
use self::host::Host;
pub use self::outlook::ClusterIdentity;
pub(crate) use self::outlook::Recollection;
pub use self::requests::RelayedRequests;
use crate::network::Ports;
use crate::{Certificates, Error, Handle, Protocol};

/// Dropping it first closes the doors, so that the clients who are then told to go come back through another node.
pub(crate) struct Member {
    doors: Option<Doors>,
    cluster: Cluster,
}

impl Member {
    pub fn start(handle: &Handle, config: &leveret_config::Cluster) -> Result<Self, Error> {
        let tls = config.tls.as_ref().map(Certificates::load).transpose()?.map(|tls| tls as Arc<dyn PeerTls>);
        let host = Arc::new(Host::new(handle.clone()));
        let listen = || handle.listen(Protocol::Clustering, config.listener);
        let cluster = Cluster::start(config.clone(), &handle.config().data_dir, tls, host, listen)?;
        Ok(Self { doors: None, cluster })
    }

    pub fn cluster_handle(&self) -> ClusterHandle {
        self.cluster.handle()
    }

    pub fn open(&mut self, handle: &Handle) -> Result<(), Error> {
        if self.doors.is_none() {
            self.doors = Some(Doors::open(handle.clone(), self.cluster_handle(), Ports::open(handle)?)?);
        }
        Ok(())
    }
}
