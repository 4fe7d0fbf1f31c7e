//! Importing definitions, wholly or not at all.
//!
//! An import is rehearsed on a copy of the definitions, so its checks are those of the single
//! operations. Only then is it repeated on the real state, within one batch.

use std::collections::BTreeSet;
use std::fmt::Display;

use leveret_amqp091::{Exception, ReplyCode};

use crate::accounts::{GUEST, Permission};
use crate::broker::Broker;
use crate::definitions::Role;
use crate::ids::Set;
use crate::imported_files::ImportedFiles;
use crate::policy;
use crate::record::Change;
use crate::specs::{Actor, BindingSpec, Definitions, ImportOutcome, Put, VhostSpec};

/// Adds to a refusal which of the definitions it concerns.
fn naming<T>(outcome: Result<T, Exception>, kind: &str, name: impl Display) -> Result<T, Exception> {
    outcome.map_err(|refusal| refusal.code.because(format!("{kind} '{name}': {}", refusal.reason)))
}

/// The plugin that gives a policy's key its meaning in RabbitMQ.
fn plugin_of(key: &[u8]) -> Option<&'static str> {
    match key {
        b"federation-upstream" | b"federation-upstream-set" | b"federation-upstream-pattern" => {
            Some("federation")
        }
        b"shards-per-node" | b"routing-key" => Some("sharding"),
        _ => None,
    }
}

impl Broker {
    /// Queues and exchanges that exist stay as they are; anything else is overwritten.
    pub fn import(&mut self, definitions: &Definitions) -> Result<ImportOutcome, Exception> {
        let mut understudy = Self::new(
            self.state.outline(),
            Default::default(),
            self.settings.clone(),
            self.now,
            self.random.bytes(),
        );
        understudy.apply_definitions(definitions)?;
        if let Some(complaint) = self.lack_of_room(self.state.missing_from(&understudy.state)) {
            return Err(super::invalid(format!("cannot import the definitions: {complaint}")));
        }
        let had_dead_letter_exchange = self.queues_with_dead_letter_exchange();
        let mut outcome = self.apply_definitions(definitions).expect("the import has been rehearsed");
        let names = definitions.policies.iter().map(|it| &*it.vhost);
        let names = names.chain(definitions.queues.iter().map(|it| it.vhost.as_bytes()));
        let vhosts = names.filter_map(|name| self.state.vhost_names.get(name).copied()).collect();
        outcome.remarks.extend(self.policy_remarks(&vhosts, &had_dead_letter_exchange));
        Ok(outcome)
    }

    pub fn imported_files(&self) -> &ImportedFiles {
        &self.state.cluster.imported_files
    }

    /// It belongs in the same step as the import of those files, so that a crash keeps both or neither.
    pub fn note_imported_files(&mut self, node: &str, digests: BTreeSet<String>) {
        let mut cluster = self.state.cluster.clone();
        cluster.imported_files.note(node, digests);
        if cluster != self.state.cluster {
            self.commit(Change::ClusterSet(cluster));
        }
    }

    fn apply_definitions(&mut self, all: &Definitions) -> Result<ImportOutcome, Exception> {
        let mut remarks = Vec::new();
        if all.replaces_guest && self.is_guest_untouched() {
            self.remove_user(GUEST)?;
            remarks.push(format!("user '{GUEST}' is deleted: the definitions have users, and not that one"));
        }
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
            naming(policy::check(definition, |key| plugin_of(key).is_some()), "policy", name)?;
            governed.insert(naming(self.store_policy(policy), "policy", name)?.0);
            if let Some(plugin) = definition.entries().find_map(|entry| plugin_of(entry.name)) {
                remarks
                    .push(format!("policy '{name}' in vhost '{}': its {plugin} has no effect", policy.vhost));
            }
        }
        self.apply_policies(|vhost| governed.contains(&vhost));
        self.import_topology(all, &mut remarks)?;
        Ok(ImportOutcome { skipped: self.import_bindings(&all.bindings)?, remarks })
    }

    /// Whether it has its well-known password, and nobody has changed what it may do.
    fn is_guest_untouched(&self) -> bool {
        let is_as_made = self.user(GUEST).is_some_and(|user| {
            user.password.matches(GUEST.as_bytes())
                && user.tags == ["administrator"]
                && user.limits.is_empty()
        });
        let own: Vec<_> = self.permissions(None).filter(|it| *it.user == *GUEST.as_bytes()).collect();
        let is_full =
            |it: &&Permission| [&it.configure, &it.write, &it.read].iter().all(|it| it.as_str() == ".*");
        let has_topic_permission = self.topic_permissions(None).any(|it| *it.user == *GUEST.as_bytes());
        is_as_made && own.len() <= 1 && own.iter().all(is_full) && !has_topic_permission
    }

    fn import_accounts(&mut self, all: &Definitions) -> Result<(), Exception> {
        all.cluster_name.iter().try_for_each(|name| self.set_cluster_name(name))?;
        for vhost in &all.vhosts {
            let put = naming(self.put_vhost(vhost), "vhost", &vhost.name)?;
            if let Some(importer) = all.importer.as_ref().filter(|_| put == Put::Created) {
                self.put_permission(&Permission::new(&vhost.name, importer, ".*", ".*", ".*")?)?;
            }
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
            let role = if queue.ignores_policies { Role::Refuge } else { Role::Ordinary };
            naming(tolerate(existed, self.put_queue_as(Actor::Operator, queue, role)), "queue", &queue.name)?;
            if !existed && !queue.overrides.table().is_empty() {
                let outcome =
                    self.set_overrides(Actor::Operator, &queue.vhost, &queue.name, &queue.overrides);
                naming(outcome, "queue", &queue.name)?;
            }
        }
        Ok(())
    }

    /// Returns a sentence for each that lacks an end. RabbitMQ's export leaves out exclusive queues and
    /// internal exchanges, but not their bindings.
    fn import_bindings(&mut self, bindings: &[BindingSpec]) -> Result<Vec<String>, Exception> {
        let mut skipped = Vec::new();
        // Every queue has its binding to the default exchange already.
        for binding in bindings.iter().filter(|binding| !binding.source.is_empty()) {
            let BindingSpec { vhost, source, destination, .. } = binding;
            match self.put_binding(Actor::Operator, binding) {
                Err(refusal) if refusal.code == ReplyCode::NotFound && self.vhost(vhost).is_some() => {
                    skipped.push(format!("binding from '{source}' to '{destination}': {}", refusal.reason));
                }
                outcome => drop(naming(outcome, "binding to", destination)?),
            }
        }
        Ok(skipped)
    }
}
