//! Taking one step of an import. The dry run and the real one use the same code, which is that of the single
//! commands.

use std::fmt::Display;

use leveret_model::{
    Actor, BindingSpec, Definitions, Error, ErrorKind, GUEST, ImportOutcome, Permission, Policy, Put,
    QueueSpec, Role, Set, User, VhostId, VhostSpec,
};

use super::policy_change::store_policy;
use super::{parameters, permissions, resources, users, vhosts};
use crate::catalog::{Catalog, policy};
use crate::journal::import_step::ImportStep;
use crate::journal::record::Change;
use crate::runtime::Context;
use crate::session::clients::Clients;
use crate::state::State;
use crate::topology::caller::Caller;
use crate::topology::queues::DeclareAs;
use crate::topology::{bindings, policies};

/// In the order in which they must be taken. Topic permissions come before the permissions that they narrow,
/// because clients go on between two steps.
pub(super) fn steps_of(all: Definitions) -> impl Iterator<Item = ImportStep> + Send {
    let importer = all.importer;
    (all.replaces_guest.then_some(ImportStep::ReplaceGuest).into_iter())
        .chain(all.cluster_name.map(ImportStep::ClusterName))
        .chain(all.vhosts.into_iter().map(move |vhost| ImportStep::Vhost(vhost, importer.clone())))
        .chain(all.vhost_limits.into_iter().map(|(vhost, limits)| ImportStep::VhostLimits(vhost, limits)))
        .chain(all.users.into_iter().map(ImportStep::User))
        .chain(all.topic_permissions.into_iter().map(ImportStep::TopicPermission))
        .chain(all.permissions.into_iter().map(ImportStep::Permission))
        .chain(
            all.global_parameters.into_iter().map(|(name, value)| ImportStep::GlobalParameter(name, value)),
        )
        .chain(all.parameters.into_iter().map(ImportStep::Parameter))
        .chain(all.policies.into_iter().map(ImportStep::Policy))
        .chain(all.exchanges.into_iter().map(ImportStep::Exchange))
        .chain(all.queues.into_iter().map(ImportStep::Queue))
        .chain(all.bindings.into_iter().map(ImportStep::Binding))
        .chain(all.files.map(|(node, digests)| ImportStep::Files(node, digests)))
}

/// What the steps so far have come to.
#[derive(Default)]
pub(super) struct ImportProgress {
    /// True for the dry run. The real run must not fail for queues that clients have declared since.
    pub checks_queue_limit: bool,
    pub outcome: ImportOutcome,
    pub vhosts_with_policies: Set<VhostId>,
    pub vhosts_with_queues: Set<VhostId>,
}

/// Adds to an error which of the definitions it concerns.
fn naming<T>(outcome: Result<T, Error>, kind: &str, name: impl Display) -> Result<T, Error> {
    outcome.map_err(|error| error.kind.because(format!("{kind} '{name}': {error}")))
}

/// The plugin that gives a policy's key its meaning in RabbitMQ.
fn plugin_of(key: &[u8]) -> Option<&'static str> {
    match key {
        b"shards-per-node" | b"routing-key" => Some("sharding"),
        _ => None,
    }
}

/// Whether `guest` has its well-known password, and nobody has changed what it may do.
fn is_guest_untouched(catalog: &Catalog) -> bool {
    let guest = GUEST.as_bytes();
    let is_as_made = |user: &User| {
        user.password.matches(guest) && user.tags == ["administrator"] && user.limits.is_empty()
    };
    let own: Vec<_> =
        catalog.vhosts_within(None).filter_map(|vhost| vhost.permissions().get(guest)).collect();
    let is_full =
        |it: &&Permission| [&it.configure, &it.write, &it.read].iter().all(|it| it.as_str() == ".*");
    let has_topic_permission =
        catalog.vhosts_within(None).any(|vhost| vhost.topic_permissions().contains_key(guest));
    catalog.users().get(guest).is_some_and(is_as_made)
        && own.len() <= 1
        && own.iter().all(is_full)
        && !has_topic_permission
}

impl ImportProgress {
    pub fn take(
        &mut self,
        clients: &mut Clients,
        state: &mut State,
        cx: &mut Context,
        step: &ImportStep,
    ) -> Result<(), Error> {
        match step {
            ImportStep::ReplaceGuest if is_guest_untouched(&state.catalog) => {
                users::delete(clients, state, cx, GUEST)?;
                self.outcome
                    .remarks
                    .push(format!("user '{GUEST}' is deleted: the definitions have users, and not that one"));
            }
            ImportStep::ReplaceGuest => {}
            ImportStep::ClusterName(name) => parameters::set_cluster_name(state, cx, name)?,
            ImportStep::Vhost(vhost, importer) => {
                let put = naming(vhosts::put(clients, state, cx, vhost), "vhost", &vhost.name)?;
                if let Some(importer) = importer.as_ref().filter(|_| put == Put::Created) {
                    permissions::put(
                        clients,
                        state,
                        cx,
                        &Permission::new(&vhost.name, importer, ".*", ".*", ".*")?,
                    )?;
                }
            }
            ImportStep::VhostLimits(name, limits) => {
                let spec =
                    VhostSpec { name: name.clone(), limits: Some(limits.clone()), ..VhostSpec::default() };
                naming(vhosts::update(clients, state, cx, &spec), "limits of vhost", name)?;
            }
            ImportStep::User(user) => _ = naming(users::put(clients, state, cx, user), "user", &user.name)?,
            ImportStep::TopicPermission(it) => {
                _ = naming(permissions::put_for_topics(state, cx, it), "topic permission for", &it.user)?
            }
            ImportStep::Permission(it) => {
                _ = naming(permissions::put(clients, state, cx, it), "permission for", &it.user)?
            }
            ImportStep::GlobalParameter(name, value) => {
                _ = naming(parameters::put_global(state, cx, name, value), "global parameter", name)?
            }
            ImportStep::Parameter(it) => _ = naming(parameters::put(state, cx, it), "parameter", &it.name)?,
            ImportStep::Policy(policy) => naming(self.put_policy(state, cx, policy), "policy", &policy.name)?,
            ImportStep::Exchange(exchange) if exchange.name.is_empty() => {}
            ImportStep::Exchange(exchange) => {
                let vhost = state.catalog.vhost_named(exchange.vhost.as_bytes());
                let existed = vhost.is_some_and(|vhost| vhost.exchange(exchange.name.as_bytes()).is_some());
                let put = resources::put_exchange(state, cx, &Actor::Operator, exchange);
                naming(self.tolerate(existed, put), "exchange", &exchange.name)?;
            }
            ImportStep::Queue(queue) => naming(self.put_queue(state, cx, queue), "queue", &queue.name)?,
            // Every queue has its binding to the default exchange already.
            ImportStep::Binding(binding) if binding.source.is_empty() => {}
            ImportStep::Binding(binding) => {
                naming(self.put_binding(state, cx, binding), "binding to", &binding.destination)?
            }
            ImportStep::Files(node, digests) => {
                let mut cluster = state.catalog.cluster().clone();
                cluster.imported_files.note(node, digests.clone());
                if cluster != *state.catalog.cluster() {
                    state.commit(cx, Change::ClusterSet(cluster));
                }
            }
        }
        Ok(())
    }

    fn put_policy(&mut self, state: &mut State, cx: &mut Context, policy: &Policy) -> Result<(), Error> {
        let (name, definition) = (&policy.name, policy.definition.table());
        policy::check(definition, |key| plugin_of(key).is_some())?;
        self.vhosts_with_policies.insert(store_policy(state, cx, policy)?.0);
        if let Some(plugin) = definition.entries().find_map(|entry| plugin_of(entry.name)) {
            self.outcome
                .remarks
                .push(format!("policy '{name}' in vhost '{}': its {plugin} has no effect", policy.vhost));
        }
        Ok(())
    }

    /// A queue or an exchange that exists stays as it is.
    fn tolerate<T>(&mut self, existed: bool, outcome: Result<T, Error>) -> Result<Option<T>, Error> {
        match outcome {
            Err(error) if existed => {
                self.outcome.remarks.push(format!("kept as it was: {error}"));
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    fn put_queue(&mut self, state: &mut State, cx: &mut Context, queue: &QueueSpec) -> Result<(), Error> {
        let vhost = state.catalog.existing_vhost(&queue.vhost)?;
        self.vhosts_with_queues.insert(vhost.id());
        let existed = vhost.queue(queue.name.as_bytes()).is_some();
        let role = if queue.ignores_policies { Role::Fallback } else { Role::Ordinary };
        let declare_as = DeclareAs { role, checks_queue_limit: self.checks_queue_limit };
        let put =
            self.tolerate(existed, resources::put_queue(state, cx, &Actor::Operator, queue, declare_as))?;
        if let Some((id, Put::Created)) = put.filter(|_| !queue.overrides.is_empty()) {
            policy::check_overrides(state.queues[id].definition().kind, queue.overrides.table())?;
            state.commit(cx, Change::OverridesSet(id, queue.overrides.clone()));
            // A new queue has no consumer and no delivery that its overrides could concern.
            _ = policies::apply_to_queue(state, cx, id);
        }
        Ok(())
    }

    /// One that lacks an end is skipped. RabbitMQ's export leaves out exclusive queues and internal exchanges, but
    /// not their bindings.
    fn put_binding(
        &mut self,
        state: &mut State,
        cx: &mut Context,
        binding: &BindingSpec,
    ) -> Result<(), Error> {
        let caller = Caller::of(&state.catalog, &Actor::Operator, &binding.vhost)?;
        match bindings::bind(state, cx, &caller, &resources::binding_request(binding)) {
            Err(error) if error.kind == ErrorKind::NotFound => {
                self.outcome
                    .skipped
                    .push(format!("binding from '{}' to '{}': {error}", binding.source, binding.destination));
                Ok(())
            }
            outcome => outcome.map(drop),
        }
    }
}
