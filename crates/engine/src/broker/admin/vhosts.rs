//! Virtual hosts.

use std::ops::Bound;

use leveret_amqp091::{Exception, ReplyCode};

use super::{check_limits, check_name, invalid, missing, update, with_limit};
use crate::accounts::{MAX_CONNECTIONS, MAX_QUEUES};
use crate::broker::Broker;
use crate::definitions::VhostDefinition;
use crate::ids::{ExchangeId, QueueId, VhostId};
use crate::record::Change;
use crate::specs::{Put, VhostSpec};
use crate::state::Vhost;

impl Broker {
    pub(crate) fn existing_vhost(&self, name: &[u8]) -> Result<&Vhost, Exception> {
        self.state.vhost_named(name).ok_or_else(|| missing("vhost", name))
    }

    /// One virtual host, or all in the order of their names.
    pub(super) fn vhosts_within(&self, name: Option<&str>) -> impl Iterator<Item = &Vhost> {
        let bound = name.map_or(Bound::Unbounded, |name| Bound::Included(name.as_bytes()));
        self.state.vhost_names.range::<[u8], _>((bound, bound)).map(|(_, id)| &self.state.vhosts[id])
    }

    pub fn vhosts(&self) -> impl Iterator<Item = &VhostDefinition> {
        self.vhosts_within(None).map(|vhost| &vhost.definition)
    }

    pub fn vhost(&self, name: &str) -> Option<&VhostDefinition> {
        self.state.vhost_named(name.as_bytes()).map(|vhost| &vhost.definition)
    }

    /// In a new one, only the configuration's default users have a permission.
    pub fn put_vhost(&mut self, spec: &VhostSpec) -> Result<Put, Exception> {
        check_name("vhost", spec.name.as_bytes())?;
        let current = self.vhost(&spec.name).cloned();
        let put = Put::given(current.is_some());
        let is_reached = |&limit: &u32| put == Put::Created && self.state.vhosts.len() >= limit as usize;
        if let Some(limit) = self.settings.vhost_max.filter(is_reached) {
            return Err(invalid(format!(
                "cannot create vhost '{}': vhost limit of {limit} is reached",
                spec.name
            )));
        }
        let mut definition = current.unwrap_or_else(|| VhostDefinition {
            id: VhostId(self.state.next_object()),
            name: spec.name.as_str().into(),
            ..VhostDefinition::default()
        });
        update(&mut definition.description, &spec.description);
        update(&mut definition.tags, &spec.tags);
        update(&mut definition.tracing, &spec.tracing);
        update(&mut definition.protected_from_deletion, &spec.protected_from_deletion);
        update(&mut definition.limits, &spec.limits);
        if put == Put::Created && definition.limits.is_empty() {
            definition.limits = self.settings.vhost_defaults.limits_of(&spec.name);
        }
        definition.default_queue_type = spec.default_queue_type.or(definition.default_queue_type);
        check_limits(&definition.limits, [MAX_CONNECTIONS, MAX_QUEUES])?;
        let vhost = definition.id;
        self.commit(Change::VhostSet(definition));
        while put == Put::Created
            && let Some(exchange) = self.state.lacking_exchange(vhost)
        {
            self.commit(Change::ExchangeDeclared(exchange));
        }
        if put == Put::Created {
            self.add_vhost_defaults(&spec.name).expect("the defaults are checked with the configuration");
        }
        self.provide_undelivered(vhost);
        Ok(put)
    }

    /// A user that exists keeps its password and its tags.
    fn add_vhost_defaults(&mut self, vhost: &str) -> Result<(), Exception> {
        let defaults = &self.settings.vhost_defaults;
        let (policies, users) = (defaults.policies_of(vhost), defaults.users_of(vhost));
        // An operator policy's keys are for queues, of which there are none yet to apply it to.
        policies.iter().try_for_each(|policy| self.store_policy(policy).map(drop))?;
        for (user, permission) in users {
            if self.user(&user.name).is_none() {
                self.store_user(&user)?;
            }
            self.put_permission(&permission)?;
        }
        Ok(())
    }

    /// As `put_vhost`, for one that must exist.
    pub fn update_vhost(&mut self, spec: &VhostSpec) -> Result<(), Exception> {
        self.existing_vhost(spec.name.as_bytes())?;
        self.put_vhost(spec).map(drop)
    }

    /// `None` clears the limit.
    pub fn set_vhost_limit(&mut self, vhost: &str, limit: &str, value: Option<i64>) -> Result<(), Exception> {
        let limits =
            with_limit(self.existing_vhost(vhost.as_bytes())?.definition.limits.clone(), limit, value);
        self.update_vhost(&VhostSpec { name: vhost.into(), limits, ..VhostSpec::default() })
    }

    /// Closes its connections, and removes all that is in it.
    pub fn remove_vhost(&mut self, name: &str) -> Result<(), Exception> {
        let definition = &self.existing_vhost(name.as_bytes())?.definition;
        if definition.protected_from_deletion {
            return Err(ReplyCode::NotAllowed.because(format!("vhost '{name}' is protected from deletion")));
        }
        let id = definition.id;
        self.close_connections_where(
            |connection| connection.vhost == id,
            &format!("vhost '{name}' is deleted"),
        );
        let mut queues: Vec<QueueId> = self.state.vhosts[&id].queues.values().copied().collect();
        queues.sort_unstable();
        for queue in queues {
            // A `.dead` queue may have gone with its temporary queue.
            if self.state.queues.contains_key(&queue) {
                self.delete_queue(queue);
            }
        }
        let mut exchanges: Vec<ExchangeId> = self.state.vhosts[&id].exchanges.values().copied().collect();
        exchanges.sort_unstable();
        exchanges.into_iter().for_each(|exchange| self.remove_holder(exchange));
        self.counts.deleted_vhosts += self.state.vhosts[&id].past_traffic;
        self.commit(Change::VhostDeleted(id));
        Ok(())
    }
}
