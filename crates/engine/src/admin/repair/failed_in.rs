//! Where a failed message came from, by its `x-death` header or by what a framework has added to it.

use leveret_model::{
    Access, DEATH_TRAIL, Envelope, NSERVICEBUS_QUEUE, Name, PUBLISHER, QueueId, SPRING_EXCHANGE, Table,
    UNTRUSTED_DEATH, Value, text,
};

use super::outgoing::SPRING_ROUTING_KEY;
use crate::enqueue::{death, targets};
use crate::queue::failures;
use crate::queue::stamp::Stamps;
use crate::routing::delay;
use crate::runtime::Context;
use crate::state::State;
use crate::topology::caller::Caller;

/// MassTransit names an error queue after the queue that it serves.
const MASSTRANSIT_SUFFIXES: [&str; 2] = ["_error", "_skipped"];

/// The queue in which a message has failed, and how it had come there.
pub(super) struct FailedIn<'a> {
    pub queue: Name,
    pub exchange: &'a [u8],
    pub routing_key: &'a [u8],
    /// The broker has dead-lettered it there, and no framework has given it up since.
    pub has_died: bool,
}

/// A message in the queue `holder`.
#[derive(Clone, Copy)]
pub(super) struct Failed<'s, 'a> {
    pub state: &'s State,
    pub holder: QueueId,
    pub message: &'s Envelope<'a>,
}

fn short_text(value: Option<Value<'_>>) -> Option<&[u8]> {
    match value? {
        Value::Text(name) | Value::Bytes(name) if name.len() <= u8::MAX.into() => Some(name),
        _ => None,
    }
}

impl<'a> Failed<'_, 'a> {
    /// `None` if nothing says that it has failed anywhere. An error says why its queue is not known.
    pub fn origin(self, cx: &mut Context) -> Option<Result<FailedIn<'a>, String>> {
        // A consumer's copy carries the deaths that it had before, so its error headers are the later news.
        let has_died_since = self.message.array_annotation(DEATH_TRAIL).is_some()
            && failures::died_in(self.message).next().is_some();
        let by_framework =
            if has_died_since { None } else { self.by_spring(cx).or_else(|| self.by_nservicebus()) };
        let untrusted = || {
            let reason = "its x-death header is from a publisher who may not write to amq.default";
            self.message.annotations.get(UNTRUSTED_DEATH).map(|_| Err(reason.into()))
        };
        let is_from_masstransit = self.message.headers().get("MT-Reason").is_some() && !has_died_since;
        (by_framework.or_else(|| self.by_holder_name().filter(|_| is_from_masstransit).map(Ok)))
            .or_else(|| self.by_deaths(cx).map(Ok))
            .or_else(|| self.by_holder_name().map(Ok))
            .or_else(untrusted)
    }

    /// The exchange and the routing key that it had before it failed, for when the operator names its queue.
    pub fn address(self) -> (&'a [u8], &'a [u8]) {
        let failed = || death::trusted_deaths(self.message).find(|it| failures::failed_queue(*it).is_some());
        let died = || failed().and_then(|death| self.at_death(death)).or_else(|| self.at_latest_death());
        (self.spring_address().or_else(|| died().map(|it| (it.exchange, it.routing_key))))
            .unwrap_or((self.message.exchange, self.message.routing_key))
    }

    pub fn at_latest_death(self) -> Option<FailedIn<'a>> {
        self.at_death(death::trusted_deaths(self.message).next()?)
    }

    fn in_queue(self, queue: &[u8]) -> FailedIn<'a> {
        FailedIn {
            has_died: false,
            queue: queue.into(),
            exchange: self.message.exchange,
            routing_key: self.message.routing_key,
        }
    }

    fn at_death(self, death: Table<'a>) -> Option<FailedIn<'a>> {
        let keys = death.get("routing-keys").and_then(Value::as_array);
        Some(FailedIn {
            has_died: self.message.array_annotation(DEATH_TRAIL).is_some(),
            queue: short_text(death.get("queue"))?.into(),
            exchange: short_text(death.get("exchange")).unwrap_or(self.message.exchange),
            routing_key: short_text(keys.and_then(|keys| keys.values().next()))
                .unwrap_or(self.message.routing_key),
        })
    }

    /// In a loop of rejections and waits, the latest death is the end of a wait. The message belongs where the
    /// work is done.
    fn by_deaths(self, cx: &mut Context) -> Option<FailedIn<'a>> {
        let latest_death = death::trusted_deaths(self.message).next()?;
        let latest = self.at_death(latest_death)?;
        let queue = self.state.vhost_of(self.holder).queue(&latest.queue);
        let has_consumers = queue.is_some_and(|id| !self.state.queues[id].consumers().members().is_empty());
        if failures::failed_queue(latest_death).is_some() || has_consumers {
            return Some(latest);
        }
        let failure =
            death::trusted_deaths(self.message).find(|death| failures::failed_queue(*death).is_some());
        let is_consumers_copy = self.message.array_annotation(DEATH_TRAIL).is_none();
        (failure.and_then(|death| self.at_death(death)))
            .or_else(|| self.after_wait(cx, queue.filter(|_| is_consumers_copy)?, &latest))
            .or(Some(latest))
    }

    /// The one queue that the message has gone on to when it expired in `waited_in`.
    fn after_wait(self, cx: &mut Context, waited_in: QueueId, wait: &FailedIn<'a>) -> Option<FailedIn<'a>> {
        let onward = self.state.queues[waited_in].rules().dead_letters.as_ref()?;
        let routing_key = onward.routing_key.as_deref().unwrap_or(wait.routing_key);
        match self.reached_by(cx, &onward.exchange, routing_key)?[..] {
            [only] if only != self.holder => Some(self.in_queue(self.state.queues[only].name())),
            _ => None,
        }
    }

    fn reached_by(self, cx: &mut Context, exchange: &[u8], routing_key: &[u8]) -> Option<Vec<QueueId>> {
        let id = self.state.vhost_of(self.holder).exchange(exchange)?;
        // A delay has been served before the message could fail.
        let properties = delay::served(self.message);
        let probe = Envelope { exchange, routing_key, properties: &properties, ..Envelope::default() };
        Some(targets::route(self.state, cx, id, &probe).unwrap_or_default().queues.to_vec())
    }

    fn spring_address(self) -> Option<(&'a [u8], &'a [u8])> {
        let headers = self.message.headers();
        Some((
            short_text(headers.get(SPRING_EXCHANGE))?,
            short_text(headers.get(SPRING_ROUTING_KEY)).unwrap_or_default(),
        ))
    }

    /// Spring names the exchange, but only one of its queues has failed. The others must not get the message twice.
    fn by_spring(self, cx: &mut Context) -> Option<Result<FailedIn<'a>, String>> {
        let (exchange, routing_key) = self.spring_address()?;
        let (name, key) = (text(exchange), text(routing_key));
        let delivered_by = Stamps::of(self.message, cx.storage.salt).latest().map(|stamp| stamp.queue);
        let is_beside = |id: &QueueId| {
            *id != self.holder
                && self
                    .state
                    .queues
                    .get(*id)
                    .is_some_and(|it| it.vhost() == self.state.queues[self.holder].vhost())
        };
        let mut reached = self.reached_by(cx, exchange, routing_key);
        reached.iter_mut().for_each(|queues| queues.retain(is_beside));
        let queue = match reached.as_deref() {
            None => Err(format!("exchange '{name}' does not exist")),
            Some([]) if name.is_empty() => Err(format!("queue '{key}' does not exist")),
            Some([]) => Err(format!("exchange '{name}' has no route for '{key}'")),
            Some(&[only]) => Ok(only),
            Some(several) => (delivered_by
                .filter(|id| several.contains(id))
                .or_else(|| self.likely_among(several)))
            .ok_or_else(|| {
                format!("exchange '{name}' has several queues for '{key}'; say which one it is to go to")
            }),
        };
        let failed_in = queue.map(|id| FailedIn {
            has_died: false,
            queue: self.state.queues[id].name().clone(),
            exchange,
            routing_key,
        });
        Some(failed_in.and_then(|it| self.if_trusted(it, Some(exchange))))
    }

    /// The one that `x-death` names, or the message's key here, as in Spring Cloud Stream. Else the one whose name
    /// the error queue has with a suffix.
    fn likely_among(self, queues: &[QueueId]) -> Option<QueueId> {
        let (name, holder) =
            (|id: &QueueId| &**self.state.queues[*id].name(), self.state.queues[self.holder].name());
        let named = |wanted: &[u8]| queues.iter().copied().find(|id| name(id) == wanted);
        let is_served = |id: &QueueId| {
            let suffix = holder.strip_prefix(name(id)).and_then(<[u8]>::split_first);
            suffix
                .is_some_and(|(mark, word)| b"._-".contains(mark) && word.iter().all(u8::is_ascii_alphabetic))
        };
        (failures::died_in(self.message).find_map(named).or_else(|| named(self.message.routing_key)))
            .or_else(|| queues.iter().copied().find(is_served))
    }

    fn by_nservicebus(self) -> Option<Result<FailedIn<'a>, String>> {
        let queue = short_text(self.message.headers().get(NSERVICEBUS_QUEUE))?;
        Some(self.if_trusted(self.in_queue(queue), None))
    }

    fn by_holder_name(self) -> Option<FailedIn<'a>> {
        let name = self.state.queues[self.holder].name();
        MASSTRANSIT_SUFFIXES
            .iter()
            .find_map(|suffix| name.strip_suffix(suffix.as_bytes()))
            .map(|it| self.in_queue(it))
    }

    /// Anyone can write error headers. So they count only from a publisher who may consume from the queue, or
    /// publish to the exchange. Otherwise a replay would let it reach any queue.
    fn if_trusted(self, failed_in: FailedIn<'a>, exchange: Option<&[u8]>) -> Result<FailedIn<'a>, String> {
        let Some(user) = self.message.annotations.get(PUBLISHER).and_then(Value::as_text) else {
            return Ok(failed_in);
        };
        let publisher = Caller::account(self.state.queues[self.holder].vhost(), user.into());
        let may_publish = |name| publisher.permit_publish(self.state, name, failed_in.routing_key).is_ok();
        if publisher.permit_queue(&self.state.catalog, Access::Read, &failed_in.queue).is_ok()
            || exchange.is_some_and(may_publish)
        {
            return Ok(failed_in);
        }
        Err(format!(
            "its error headers are from user '{}', who may not reach queue '{}'",
            text(user),
            failed_in.queue
        ))
    }
}
