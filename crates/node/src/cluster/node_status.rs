//! What a node can tell of itself and its cluster, whether or not it has a core.

use std::net::IpAddr;
use std::sync::LazyLock;

use leveret_engine::{ApiUsers, LoginRefusal, Time, User};
use leveret_replication::{Endpoint, Health, Status};

use crate::{Handle, Listener, Protocol, Stopped};

/// Asking reads files of the control group, and a node reports its health several times a second.
static PROCESSORS: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

#[derive(Clone, Debug, Default)]
pub struct ClusterIdentity {
    pub name: String,
    pub id: String,
}

/// The state as it was last seen.
#[derive(Default)]
pub(crate) struct Recollection {
    users: ApiUsers,
    identity: ClusterIdentity,
}

impl Handle {
    /// From the core, or else from a follower's copy.
    pub(crate) fn recollect(&self) {
        let keep = |users: &mut dyn Iterator<Item = &User>, name: &str, id: &str| {
            let mut recollection = self.recollection();
            // In a cluster, the others can change the accounts without this node.
            if self.config().cluster.is_none() {
                recollection.users.replace(users, self.loopback_users());
            }
            recollection.identity = ClusterIdentity { name: name.into(), id: id.into() };
        };
        if self.read(|core| keep(&mut core.users(), core.cluster_name(), core.cluster_id())).is_err()
            && let Some(cluster) = self.cluster()
        {
            cluster.with_state(|copy| keep(&mut copy.users(), copy.cluster_name(), copy.cluster_id()));
        }
    }

    /// Checks a login to the management API. In a cluster, only a node with a core admits anyone.
    pub fn authenticate(&self, user: &[u8], password: &[u8], peer: IpAddr) -> Result<User, LoginRefusal> {
        self.read(|broker| broker.authenticate(user, password, peer).cloned()).unwrap_or_else(|Stopped| {
            self.recollect();
            let now = Time(self.uptime().as_millis() as u64);
            self.recollection().users.authenticate(user, password, peer, now).cloned()
        })
    }

    pub fn cluster_identity(&self) -> ClusterIdentity {
        self.read(|core| ClusterIdentity { name: core.cluster_name().into(), id: core.cluster_id().into() })
            .unwrap_or_else(|Stopped| {
                self.recollect();
                self.recollection().identity.clone()
            })
    }

    /// A single node is a cluster of one. Never call it inside `read` or `call`.
    pub fn cluster_status(&self) -> Status {
        let alone = || {
            Status::alone(self.node_name().split_once('@').map_or("", |(_, host)| host).into(), self.health())
        };
        self.cluster().map_or_else(alone, |cluster| cluster.status())
    }

    pub(crate) fn health(&self) -> Health {
        let (resources, alarms) = self.look();
        let endpoint = |Listener { protocol, address }| Endpoint {
            protocol: protocol.name().into(),
            address,
            has_tls: matches!(protocol, Protocol::AmqpTls | Protocol::Https | Protocol::PrometheusTls),
        };
        Health {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            processors: *PROCESSORS,
            descriptor_limit: crate::machine::descriptor_limit(),
            uptime_ms: self.uptime().as_millis() as u64,
            resident_bytes: resources.resident_bytes,
            memory_limit_bytes: resources.memory_limit_bytes,
            disk_free_bytes: resources.disk_free_bytes,
            disk_free_limit_bytes: resources.disk_floor_bytes(),
            has_memory_alarm: alarms.memory,
            has_disk_alarm: alarms.disk,
            awaits_definitions: self.awaits_definitions(),
            listeners: self.listeners().into_iter().map(endpoint).collect(),
        }
    }
}
