//! How many connections and sessions each user and virtual host has open, and the limits on those. Local
//! clients do not count.

use leveret_model::{Error, ErrorKind, MAX_CHANNELS, MAX_CONNECTIONS, Map, Name, VhostId, limit_reached};

use crate::catalog::Catalog;
use crate::catalog::vhost::Vhost;
use crate::runtime::Context;
use crate::runtime::counts::Churn;

#[derive(Clone, Copy, Debug, Default)]
struct UserUsage {
    connections: usize,
    sessions: usize,
}

#[derive(Debug, Default)]
pub(super) struct Usage {
    by_user: Map<Name, UserUsage>,
    by_vhost: Map<VhostId, usize>,
}

/// An external user has the limits of the broker's own user of that name, if there is one.
fn user_limit_reached(catalog: &Catalog, user: &Name, limit: &str, count: usize) -> Option<usize> {
    limit_reached(&catalog.users().get(user)?.limits, limit, count)
}

impl Usage {
    /// Counts one more connection, if no limit is in the way.
    pub fn add_connection(
        &mut self,
        catalog: &Catalog,
        cx: &mut Context,
        user: &Name,
        vhost: &Vhost,
    ) -> Result<(), Error> {
        let refuse = |reason: String| Err(ErrorKind::NotAllowed.because(reason));
        let refused = format!("access to vhost '{}' refused for user '{user}'", vhost.name());
        let on_node = cx.counts.churn.connections_opened - cx.counts.churn.connections_closed;
        if let Some(limit) = cx.settings.connection_max.filter(|&limit| on_node >= limit.into()) {
            return refuse(format!("connection refused: node connection limit ({limit}) is reached"));
        }
        let in_vhost = self.by_vhost.get(&vhost.id()).copied().unwrap_or(0);
        if let Some(limit) = limit_reached(&vhost.definition().limits, MAX_CONNECTIONS, in_vhost) {
            return refuse(format!("{refused}: connection limit ({limit}) is reached"));
        }
        let of_user = self.by_user.get(user).map_or(0, |usage| usage.connections);
        if let Some(limit) = user_limit_reached(catalog, user, MAX_CONNECTIONS, of_user) {
            return refuse(format!(
                "connection refused for user '{user}': user connection limit ({limit}) is reached"
            ));
        }
        self.count_connection(&mut cx.counts.churn, user, vhost.id(), 0);
        Ok(())
    }

    /// Counts one more connection with so many sessions, whatever the limits.
    pub fn count_connection(&mut self, churn: &mut Churn, user: &Name, vhost: VhostId, sessions: usize) {
        *self.by_vhost.entry(vhost).or_default() += 1;
        let usage = self.by_user.entry(user.clone()).or_default();
        (usage.connections, usage.sessions) = (usage.connections + 1, usage.sessions + sessions);
        churn.connections_opened += 1;
        churn.channels_opened += sessions as u64;
    }

    /// Its sessions have been removed.
    pub fn remove_connection(&mut self, churn: &mut Churn, user: &Name, vhost: VhostId) {
        churn.connections_closed += 1;
        self.by_user.entry(user.clone()).or_default().connections -= 1;
        *self.by_vhost.entry(vhost).or_default() -= 1;
        if self.by_user[user].connections == 0 {
            self.by_user.remove(user);
        }
        if self.by_vhost[&vhost] == 0 {
            self.by_vhost.remove(&vhost);
        }
    }

    /// Counts one more session, if the user may open it.
    pub fn add_session(&mut self, catalog: &Catalog, cx: &mut Context, user: &Name) -> Result<(), Error> {
        let (usage, churn) = (self.by_user.entry(user.clone()).or_default(), &mut cx.counts.churn);
        if let Some(limit) = user_limit_reached(catalog, user, MAX_CHANNELS, usage.sessions) {
            return Err(ErrorKind::NotAllowed.because(format!(
                "number of channels opened for user '{user}' has reached the maximum allowed user limit of ({limit})"
            )));
        }
        let (on_node, node) = (churn.channels_opened - churn.channels_closed, &cx.settings.node_name);
        if let Some(limit) = cx.settings.channel_max_per_node.filter(|&limit| on_node >= limit.into()) {
            return Err(ErrorKind::NotAllowed.because(format!(
                "number of channels opened on node '{node}' has reached the maximum allowed limit of ({limit})"
            )));
        }
        usage.sessions += 1;
        churn.channels_opened += 1;
        Ok(())
    }

    pub fn remove_session(&mut self, churn: &mut Churn, user: &Name) {
        self.by_user.entry(user.clone()).or_default().sessions -= 1;
        churn.channels_closed += 1;
    }

    pub fn has_connections(&self, user: &[u8]) -> bool {
        self.by_user.contains_key(user)
    }
}
