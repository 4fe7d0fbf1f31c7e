//! Pausing a queue, forgetting one of its deduplication keys, and emptying a delayed exchange.

use leveret_model::{Access, Actor, Error, ErrorKind, MessageHolder, Name, TableBuf, Value};

use super::slice::Step;
use crate::journal::record::Change;
use crate::queue::deduplication::{IndexAsked, KeyHolder};
use crate::queue::expiry;
use crate::runtime::Context;
use crate::runtime::log_event::LogEvent;
use crate::state::State;
use crate::topology::caller::Caller;
use crate::topology::queues::purge_queue;

pub(super) fn set_paused(
    state: &mut State,
    cx: &mut Context,
    caller: &Caller,
    queue: &str,
    is_paused: bool,
) -> Result<(), Error> {
    caller.permit_queue(&state.catalog, Access::Configure, queue.as_bytes())?;
    let id = caller.existing_queue(state, queue.as_bytes())?;
    if state.queues[id].definition().is_paused != is_paused {
        state.commit(cx, Change::PauseSet(id, is_paused));
        expiry::touch(&mut state.queues[id], cx);
        cx.scheduler.schedule(id);
        cx.scheduler.retry_gets();
    }
    Ok(())
}

/// Returns how many messages went. Their outcome is `purged`.
pub(super) fn cancel_delayed(
    state: &mut State,
    cx: &mut Context,
    caller: &Caller,
    exchange: String,
) -> Result<u64, Error> {
    let holder = MessageHolder::Exchange(exchange);
    let done = purge_queue(state, cx, caller.holder_to_take_from(state, &holder)?);
    let (user, vhost) = (Name::from(cx.audit.origin.who()), state.catalog[caller.vhost].name().to_string());
    cx.log.push(LogEvent::Repaired {
        user,
        vhost,
        holder,
        action: "deleted",
        done,
        duplicates: 0,
        skipped: 0,
    });
    Ok(done)
}

/// It is a job because the index on disk must say who holds the key.
pub(super) struct ForgetKey {
    pub actor: Actor,
    pub vhost: String,
    pub queue: String,
    pub key: String,
}

impl ForgetKey {
    pub fn step(&self, state: &mut State, cx: &mut Context) -> Result<Step<()>, Error> {
        let (caller, name, key) =
            (Caller::of(&state.catalog, &self.actor, &self.vhost)?, self.queue.as_bytes(), &self.key);
        caller.permit_queue(&state.catalog, Access::Configure, name)?;
        let id = caller.existing_queue(state, name)?;
        let (queue, resource) = (&state.queues[id], state.catalog[caller.vhost].queue_resource(name));
        if queue.rules().deduplication.is_none() {
            return Err(resource.unmet("does not deduplicate"));
        }
        match queue.deduplicator().forget(&mut cx.storage, key.as_bytes(), cx.now) {
            Err(IndexAsked) | Ok(KeyHolder::FinalizingAck) => Ok(Step::Wait),
            Ok(KeyHolder::Nothing) => {
                Err(ErrorKind::NotFound.because(format!("{resource} does not hold the key '{key}'")))
            }
            Ok(KeyHolder::Message) => Err(resource.unmet(&format!(
                "still has the message with the key '{key}'; the key is free once that is deleted or moved"
            ))),
            Ok(KeyHolder::Window) => {
                let details =
                    TableBuf::of([("key", Value::text(&key[..key.floor_char_boundary(u8::MAX.into())]))]);
                state.audit(cx, true, |before| {
                    [before
                        .about_queue("queue.key.forgotten", before.queues[id].definition())
                        .with_details(&details)]
                });
                Ok(Step::Done(()))
            }
        }
    }
}
