//! What a node can tell of itself and its cluster, whether or not it has an engine.

use std::sync::LazyLock;
use std::time::SystemTime;

use leveret_engine::{ApiLogins, ApiUsers};
use leveret_model::{Time, User};
use leveret_replication::{Endpoint, Health, Status};

use crate::{Handle, Listener, Stopped};

/// Cached, because finding it out reads the control group's files, and a node reports its health several
/// times a second.
static PROCESSORS: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

#[derive(Clone, Debug, Default)]
pub struct ClusterIdentity {
    pub name: String,
    pub id: String,
}

/// The users and the cluster's identity as last seen, for requests that arrive while there is no engine.
#[derive(Default)]
pub(crate) struct CachedMetadata {
    users: ApiUsers,
    identity: ClusterIdentity,
}

impl Handle {
    /// Refreshes the cache from the engine, or on a follower from its copy of the state.
    pub(crate) fn refresh_cached_metadata(&self) {
        let keep = |users: &mut dyn Iterator<Item = &User>, name: &str, id: &str| {
            let mut cached_metadata = self.cached_metadata();
            // Users are not cached in a cluster, since the other nodes can change them without this one.
            if self.config().cluster.is_none() {
                cached_metadata.users.replace(users, self.loopback_users());
            }
            cached_metadata.identity = ClusterIdentity { name: name.into(), id: id.into() };
        };
        if self
            .read(|engine| {
                keep(
                    &mut engine.catalog().users(),
                    engine.catalog().cluster_name(),
                    engine.catalog().cluster_id(),
                )
            })
            .is_err()
            && let Some(cluster) = self.cluster()
        {
            cluster.with_state(|copy| keep(&mut copy.users(), copy.cluster_name(), copy.cluster_id()));
        }
    }

    /// With the engine's accounts, or while there is none with those that were last seen.
    pub(crate) fn with_api_logins<T>(&self, check: impl FnOnce(ApiLogins<'_>) -> T) -> T {
        if let Ok(shard) = self.shard() {
            return check(shard.lock().engine.catalog().logins());
        }
        self.refresh_cached_metadata();
        // Tokens expire by the system's clock.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        check(self.cached_metadata().users.logins(Time(now.as_millis() as u64)))
    }

    pub fn cluster_identity(&self) -> ClusterIdentity {
        self.read(|engine| ClusterIdentity {
            name: engine.catalog().cluster_name().into(),
            id: engine.catalog().cluster_id().into(),
        })
        .unwrap_or_else(|Stopped| {
            self.refresh_cached_metadata();
            self.cached_metadata().identity.clone()
        })
    }

    /// A single node is a cluster of one. Never call it inside `read` or `call`.
    pub fn cluster_status(&self) -> Status {
        let alone = || {
            let name = self.node_name().split_once('@').map_or("", |(_, host)| host);
            Status::alone(name.into(), self.context().max_feature_level, self.health())
        };
        self.cluster().map_or_else(alone, |cluster| cluster.status())
    }

    pub(crate) fn health(&self) -> Health {
        let (resources, alarms) = self.check_alarms();
        let endpoint = |Listener { protocol, address }| Endpoint {
            protocol: protocol.name().into(),
            address,
            has_tls: protocol.has_tls(),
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
            is_drained: self.is_drained(),
            listeners: self.listeners().into_iter().map(endpoint).collect(),
        }
    }
}
