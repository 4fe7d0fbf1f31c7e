//! Refusing a command whose preconditions no longer hold. The check is in the step that makes the change, so no
//! client and no other command comes between them.

use leveret_model::{
    Access, Actor, Command, ConnectionId, Error, ErrorKind, Expected, MessageHolder, Preconditions, Set,
    Versioned,
};

use super::risk::{self, ProposedRules};
use super::versions::version_of;
use crate::queue::Queue;
use crate::runtime::Context;
use crate::session::clients::Clients;
use crate::session::listing::ClientsReader;
use crate::state::State;
use crate::topology::caller::Caller;
use crate::topology::policies;

/// The `max_messages` of a policy or an import is left to its job, which must first go through the queues.
pub(super) fn check(
    clients: &Clients,
    state: &State,
    cx: &Context,
    actor: &Actor,
    preconditions: &Preconditions,
    command: &Command,
) -> Result<(), Error> {
    if let Some((object, expected)) = &preconditions.version {
        check_version(state, cx, object, expected)?;
    }
    match (command, preconditions.max_messages) {
        (Command::PutPolicy { .. } | Command::DeletePolicy { .. } | Command::Import(_), _) | (_, None) => {
            Ok(())
        }
        (_, Some(most)) => check_messages(messages_affected(clients, state, cx, actor, command)?, most),
    }
}

fn check_version(state: &State, cx: &Context, object: &Versioned, expected: &Expected) -> Result<(), Error> {
    let complaint = match (version_of(state, cx, object), expected) {
        (None, Expected::Absent) | (Some(_), Expected::Present) => return Ok(()),
        (Some(version), Expected::OneOf(versions)) if versions.contains(&version) => return Ok(()),
        (Some(_), Expected::OneOf(_)) => "has changed since it was read",
        (Some(_), Expected::Absent) => "exists already",
        (None, _) => "no longer exists",
    };
    Err(ErrorKind::NotAllowed.because(format!("{object} {complaint}")))
}

pub(super) fn check_messages(count: u64, most: u64) -> Result<(), Error> {
    if count <= most {
        return Ok(());
    }
    Err(ErrorKind::NotAllowed
        .because(format!("the number of messages at risk is {count}, and the request allows {most}")))
}

/// A caller who may not give the command is told that, and no count.
fn messages_affected(
    clients: &Clients,
    state: &State,
    cx: &Context,
    actor: &Actor,
    command: &Command,
) -> Result<u64, Error> {
    let (catalog, caller) = (&state.catalog, |vhost: &str| Caller::of(&state.catalog, actor, vhost));
    let delayed_in = |caller: &Caller, access, name: &str| {
        caller.permit_exchange(catalog, access, name.as_bytes())?;
        let exchange = &state.exchanges[catalog[caller.vhost].existing_exchange(name.as_bytes())?];
        Ok(exchange.delay_queue().map_or(0, |id| state.queues[id].contents().count()))
    };
    match command {
        Command::DeleteQueue { vhost, name, .. } => {
            let caller = caller(vhost)?;
            caller.permit_queue(catalog, Access::Configure, name.as_bytes())?;
            let id = caller.existing_queue(state, name.as_bytes())?;
            Ok(state.queues[id].message_count() + state.queues.held_for(id))
        }
        Command::PurgeQueue { vhost, name } => {
            let id = caller(vhost)?.queue_to_purge(state, name.as_bytes())?;
            Ok(state.queues[id].contents().idle().count + state.queues.held_for(id))
        }
        Command::DeleteExchange { vhost, name, .. } => delayed_in(&caller(vhost)?, Access::Configure, name),
        Command::DeleteBinding(spec) => delayed_in(&caller(&spec.vhost)?, Access::Read, &spec.source),
        Command::CancelDelayed { vhost, exchange } => {
            let id = caller(vhost)?.holder_to_take_from(state, &MessageHolder::Exchange(exchange.clone()))?;
            Ok(state.queues[id].contents().idle().count)
        }
        Command::DeleteVhost(name) => {
            let id = catalog.existing_vhost(name)?.id();
            Ok(messages_in(state, |queue| queue.vhost() == id))
        }
        Command::DeleteUser(name) => {
            let user = &catalog.existing_user(name.as_bytes())?.name;
            let owners = ClientsReader::new(clients, state, cx).all_connections_of(user);
            Ok(exclusive_to(state, &owners))
        }
        Command::CloseConnections { connections, .. } => Ok(exclusive_to(state, connections)),
        Command::SetOverrides { vhost, queue, overrides } => {
            let id = policies::check_overrides(state, &caller(vhost)?, queue, overrides)?;
            let (queue, policies) = (&state.queues[id], policies::with_overrides(state, id, overrides));
            let proposed = ProposedRules::new(state, cx, queue, policies.as_deref());
            Ok(risk::total(&risk::assess(state, cx, &[proposed])))
        }
        _ => Err(Error::invalid("this request takes no limit on messages")),
    }
}

fn messages_in(state: &State, is_meant: impl Fn(&Queue) -> bool) -> u64 {
    state.queues.live().filter(|queue| is_meant(queue)).map(Queue::message_count).sum()
}

/// The messages of the queues that end with these connections.
fn exclusive_to(state: &State, connections: &[ConnectionId]) -> u64 {
    let owners: Set<_> = connections.iter().copied().collect();
    messages_in(state, |queue| queue.owner().is_some_and(|owner| owners.contains(&owner)))
}
