//! Creating and changing virtual hosts.

use leveret_model::{
    Actor, Error, ExchangeId, Limits, MAX_CONNECTIONS, MAX_QUEUES, Permission, Put, VhostDefinition, VhostId,
    VhostSpec, text,
};

use super::limits::{check_limits, with_limit};
use super::policy_change::store_policy;
use super::{permissions, users};
use crate::catalog::quotas::quota_reached;
use crate::catalog::resource::check_name;
use crate::enqueue::{events, undelivered};
use crate::journal::record::Change;
use crate::routing::built_in::missing_exchange;
use crate::runtime::Context;
use crate::session::clients::Clients;
use crate::state::State;

/// In a new one, only the configuration's default users have a permission.
pub(crate) fn put(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    spec: &VhostSpec,
) -> Result<Put, Error> {
    let name = &spec.name;
    check_name("vhost", name.as_bytes())?;
    let current = state.catalog.vhost_named(name.as_bytes()).map(|vhost| vhost.definition().clone());
    let is_new = current.is_none();
    if let Some(limit) = quota_reached(cx.settings.vhost_max, state.catalog.vhost_count()).filter(|_| is_new)
    {
        return Err(Error::invalid(format!(
            "cannot create vhost '{name}': vhost limit of {limit} is reached"
        )));
    }
    let (id, spec) = (current.as_ref().map_or(VhostId(state.next_object()), |it| it.id), spec.clone());
    let current = current.unwrap_or_default();
    let mut definition = VhostDefinition {
        id,
        name: name.as_str().into(),
        description: spec.description.unwrap_or(current.description),
        tags: spec.tags.unwrap_or(current.tags),
        default_queue_type: spec.default_queue_type.or(current.default_queue_type),
        tracing: spec.tracing.unwrap_or(current.tracing),
        protected_from_deletion: spec.protected_from_deletion.unwrap_or(current.protected_from_deletion),
        limits: spec.limits.unwrap_or(current.limits),
        is_deleted: false,
    };
    if is_new && definition.limits.is_empty() {
        definition.limits = cx.settings.vhost_defaults.limits_of(name);
    }
    check_limits(&definition.limits, [MAX_CONNECTIONS, MAX_QUEUES])?;
    state.commit(cx, Change::VhostSet(definition));
    if is_new {
        while let Some(exchange) = missing_exchange(&state.catalog[id], ExchangeId(state.next_object())) {
            state.commit(cx, Change::ExchangeDeclared(exchange));
        }
        events::provide(state, cx);
        add_defaults(clients, state, cx, name).expect("the defaults are checked with the configuration");
    }
    undelivered::provide(state, cx, id);
    Ok(Put::given(!is_new))
}

pub(super) fn put_as(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    actor: &Actor,
    spec: &VhostSpec,
) -> Result<Put, Error> {
    let put = put(clients, state, cx, spec)?;
    if let Some(creator) = actor.account().filter(|_| put == Put::Created) {
        permissions::put(
            clients,
            state,
            cx,
            &Permission::new(&spec.name, &text(creator), ".*", ".*", ".*")?,
        )?;
    }
    Ok(put)
}

pub(super) fn put_limits(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    name: String,
    limits: Limits,
) -> Result<Put, Error> {
    let had_some = !state.catalog.existing_vhost(&name)?.definition().limits.is_empty();
    update(clients, state, cx, &VhostSpec { name, limits: Some(limits), ..VhostSpec::default() })?;
    Ok(Put::given(had_some))
}

/// A user that exists keeps its password and its tags.
fn add_defaults(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    vhost: &str,
) -> Result<(), Error> {
    // An operator policy's keys are for queues, of which there are none yet to apply it to.
    for policy in cx.settings.vhost_defaults.policies_of(vhost) {
        store_policy(state, cx, &policy)?;
    }
    for (user, permission) in cx.settings.vhost_defaults.users_of(vhost) {
        if !state.catalog.users().contains_key(user.name.as_bytes()) {
            users::store(clients, state, cx, &user)?;
        }
        permissions::put(clients, state, cx, &permission)?;
    }
    Ok(())
}

pub(super) fn update(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    spec: &VhostSpec,
) -> Result<(), Error> {
    state.catalog.existing_vhost(&spec.name)?;
    put(clients, state, cx, spec).map(drop)
}

pub(super) fn set_limit(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    name: String,
    limit: &str,
    value: Option<i64>,
) -> Result<(), Error> {
    let limits =
        Some(with_limit(state.catalog.existing_vhost(&name)?.definition().limits.clone(), limit, value));
    update(clients, state, cx, &VhostSpec { name, limits, ..VhostSpec::default() })
}
