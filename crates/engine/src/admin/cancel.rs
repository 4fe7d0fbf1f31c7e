//! Cancelling the messages that wait in a delayed exchange. Their outcome is `purged`.

use leveret_model::{Access, Actor, Error, MessageHolder, MessageState, Outcome};

use super::slice::Step;
use super::walk::{after, walk};
use crate::queue::level::Position;
use crate::queue::removal;
use crate::runtime::Context;
use crate::runtime::log_event::LogEvent;
use crate::state::State;
use crate::topology::caller::Caller;
use crate::topology::queues::purge_queue;

pub(super) struct Cancellation {
    actor: Actor,
    vhost: String,
    exchange: String,
    /// Without one, all are cancelled.
    message_id: Option<String>,
    last: Option<Position>,
    cancelled: u64,
}

impl Cancellation {
    pub fn new(actor: Actor, vhost: String, exchange: String, message_id: Option<String>) -> Self {
        Self { actor, vhost, exchange, message_id, last: None, cancelled: 0 }
    }

    pub fn log_event(&self) -> Option<LogEvent> {
        let Self { actor, vhost, exchange, cancelled, .. } = self;
        (*cancelled > 0).then(|| LogEvent::DelayedCancelled {
            actor: actor.clone(),
            vhost: vhost.clone(),
            exchange: exchange.clone(),
            cancelled: *cancelled,
        })
    }

    pub fn step(&mut self, state: &mut State, cx: &mut Context) -> Result<Step<u64>, Error> {
        let step = self.cancel_slice(state, cx).map_err(|error| after(self.cancelled, "cancelled", error))?;
        Ok(step.map(|()| self.cancelled))
    }

    fn cancel_slice(&mut self, state: &mut State, cx: &mut Context) -> Result<Step<()>, Error> {
        let caller = Caller::of(&state.catalog, &self.actor, &self.vhost)?;
        let id = caller.holder_to_read(state, &MessageHolder::Exchange(self.exchange.clone()))?;
        // Every subscriber may read the exchange, but only those who publish there may take messages back.
        caller.permit_exchange(&state.catalog, Access::Write, self.exchange.as_bytes())?;
        let Some(message_id) = &self.message_id else {
            self.cancelled = purge_queue(state, cx, id);
            return Ok(Step::Done(()));
        };
        let queue = &mut state.queues[id];
        let (found, step) = walk(queue, cx, MessageState::Waiting, self.last, usize::MAX);
        for (position, message) in found {
            let envelope = message.envelope();
            self.last = Some(position);
            if envelope.message_id() == Some(message_id.as_bytes()) {
                removal::remove(
                    queue,
                    &mut cx.storage,
                    position,
                    envelope.body.len() as u32,
                    Outcome::Purged,
                );
                self.cancelled += 1;
            }
        }
        cx.scheduler.schedule(id);
        Ok(step)
    }
}
