//! Importing definitions, wholly or not at all.
//!
//! An import is rehearsed on a copy of the definitions, so its checks are those of the single
//! operations. Only then is it repeated on the real state, within one batch.

use std::fmt::Display;

use leveret_amqp::Exception;

use crate::broker::Broker;
use crate::ids::Set;
use crate::policy;
use crate::specs::{Actor, Definitions, VhostSpec};

/// Adds to a refusal which of the definitions it concerns.
fn naming<T>(outcome: Result<T, Exception>, kind: &str, name: impl Display) -> Result<T, Exception> {
    outcome.map_err(|refusal| refusal.code.because(format!("{kind} '{name}': {}", refusal.reason)))
}

impl Broker {
    /// Queues and exchanges that exist stay as they are; anything else is overwritten. Returns a
    /// sentence for each thing that does not now hold as it was defined.
    pub fn import(&mut self, definitions: &Definitions) -> Result<Vec<String>, Exception> {
        let mut understudy = Self::new(
            self.state.outline(),
            Default::default(),
            self.settings.clone(),
            self.now,
            self.random.bytes(),
        );
        understudy.apply_definitions(definitions)?;
        Ok(self.apply_definitions(definitions).expect("the import has been rehearsed"))
    }

    fn apply_definitions(&mut self, all: &Definitions) -> Result<Vec<String>, Exception> {
        let mut remarks = Vec::new();
        self.import_accounts(all)?;
        for (name, value) in &all.global_parameters {
            naming(self.put_global_parameter(name, value), "global parameter", name)?;
        }
        for parameter in &all.parameters {
            naming(self.put_parameter(parameter), "parameter", &parameter.name)?;
        }
        let mut governed = Set::default();
        for policy in &all.policies {
            let (name, definition) = (&policy.name, policy.definition.table());
            naming(policy::check(definition, policy::is_federation_key), "policy", name)?;
            governed.insert(naming(self.store_policy(policy), "policy", name)?.0);
            if definition.entries().any(|entry| policy::is_federation_key(entry.name)) {
                remarks.push(format!(
                    "policy '{name}' in vhost '{}': its federation has no effect",
                    policy.vhost
                ));
            }
        }
        self.apply_policies(|vhost| governed.contains(&vhost));
        self.import_topology(all, &mut remarks)?;
        Ok(remarks)
    }

    fn import_accounts(&mut self, all: &Definitions) -> Result<(), Exception> {
        all.cluster_name.iter().try_for_each(|name| self.set_cluster_name(name))?;
        for vhost in &all.vhosts {
            naming(self.put_vhost(vhost), "vhost", &vhost.name)?;
        }
        for (name, limits) in &all.vhost_limits {
            let spec = VhostSpec { name: name.clone(), limits: Some(limits.clone()), ..VhostSpec::default() };
            naming(self.update_vhost(&spec), "limits of vhost", name)?;
        }
        for user in &all.users {
            naming(self.put_user(user), "user", &user.name)?;
        }
        for permission in &all.permissions {
            naming(self.put_permission(permission), "permission for", &permission.user)?;
        }
        for permission in &all.topic_permissions {
            naming(self.put_topic_permission(permission), "topic permission for", &permission.user)?;
        }
        Ok(())
    }

    fn import_topology(&mut self, all: &Definitions, remarks: &mut Vec<String>) -> Result<(), Exception> {
        let mut tolerate = |existed: bool, outcome: Result<_, Exception>| match outcome {
            Err(refusal) if existed => {
                remarks.push(format!("kept as it was: {}", refusal.reason));
                Ok(())
            }
            outcome => outcome.map(drop),
        };
        for exchange in all.exchanges.iter().filter(|exchange| !exchange.name.is_empty()) {
            let existed = self.exchange_id(&exchange.vhost, &exchange.name).is_some();
            naming(
                tolerate(existed, self.put_exchange(Actor::Operator, exchange)),
                "exchange",
                &exchange.name,
            )?;
        }
        for queue in &all.queues {
            let existed = self.queue_id(&queue.vhost, &queue.name).is_some();
            naming(tolerate(existed, self.put_queue(Actor::Operator, queue)), "queue", &queue.name)?;
            if !existed && !queue.overrides.table().is_empty() {
                let outcome =
                    self.set_overrides(Actor::Operator, &queue.vhost, &queue.name, &queue.overrides);
                naming(outcome, "queue", &queue.name)?;
            }
        }
        // Every queue has its binding to the default exchange already.
        for binding in all.bindings.iter().filter(|binding| !binding.source.is_empty()) {
            naming(self.put_binding(Actor::Operator, binding), "binding to", &binding.destination)?;
        }
        Ok(())
    }
}
