//! The queues that a repair sends one message to, and the form in which it sends it.

use leveret_model::{
    Access, Actor, Envelope, Error, ErrorKind, ExchangeId, Name, QueueId, RepairAction, Target, TargetPlace,
    Undelivered, UndeliveredOrigin, text,
};

use super::failed_in::Failed;
use super::outgoing::Outgoing;
use crate::enqueue::targets::{self, Targets};
use crate::runtime::Context;
use crate::state::State;
use crate::topology::caller::Caller;
use crate::topology::exchanges::publishable_exchange;

/// A message on its way, or why it stays.
pub(super) type Routed<'a> = Result<(Outgoing<'a>, Targets), String>;

#[derive(Clone, Copy)]
enum Place<'a> {
    Queue(QueueId),
    Exchange { id: ExchangeId, name: &'a [u8], routing_key: Option<&'a [u8]> },
}

/// Where a repair's messages go. It is found anew for each slice, as anything may be deleted between two.
pub(super) struct Destination<'a> {
    action: &'a RepairAction,
    /// In the virtual host of the target.
    caller: Caller,
    from: QueueId,
    /// Without one, each message goes back to where it came from.
    place: Option<Place<'a>>,
}

impl<'a> Destination<'a> {
    /// Fails unless the target exists, and the actor may publish to it.
    pub fn find(
        state: &State,
        actor: &Actor,
        vhost: &str,
        from: QueueId,
        action: &'a RepairAction,
    ) -> Result<Self, Error> {
        let of_target = |error: Error| match error.kind {
            ErrorKind::NotFound => Error::invalid(format!("the target does not exist: {error}")),
            _ => error,
        };
        let vhost = action.target().and_then(|target| target.vhost.as_deref()).unwrap_or(vhost);
        let caller = Caller::of(&state.catalog, actor, vhost).map_err(of_target)?;
        let place = match action.target().map(|Target { place, .. }| place) {
            Some(TargetPlace::Exchange { name, routing_key }) => {
                let (name, routing_key) = (name.as_bytes(), routing_key.as_deref().map(str::as_bytes));
                if routing_key.is_some_and(|key| key.len() > u8::MAX.into()) {
                    return Err(Error::invalid("the routing key is longer than 255 bytes"));
                }
                caller.permit_exchange(&state.catalog, Access::Write, name)?;
                let id = publishable_exchange(state, caller.vhost, name).map_err(of_target)?;
                Some(Place::Exchange { id, name, routing_key })
            }
            // The same right that publishing to a queue by its name takes.
            Some(TargetPlace::Queue(name)) => {
                caller.permit_publish(state, b"", b"")?;
                Some(Place::Queue(caller.existing_queue(state, name.as_bytes()).map_err(of_target)?))
            }
            None => caller.permit_publish(state, b"", b"").map(|()| None)?,
        };
        Ok(Self { action, caller, from, place })
    }

    pub fn is_own_queue(&self) -> bool {
        matches!(self.place, Some(Place::Queue(id)) if id == self.from)
    }

    pub fn route<'m>(&self, state: &State, cx: &mut Context, kept: &Envelope<'m>) -> Routed<'m>
    where
        'a: 'm,
    {
        let failed = Failed { state, holder: self.from, message: kept };
        let Some(place) = self.place else { return self.route_back(state, cx, failed) };
        let outgoing = match self.action {
            RepairAction::Move(_) => Outgoing::moved(kept),
            RepairAction::Copy(_) => Outgoing::copied(kept),
            _ => {
                let home = if let Place::Queue(id) = place { &**state.queues[id].name() } else { &[] };
                let (exchange, routing_key) = failed.address();
                Outgoing::before_failure(kept, home).addressed(exchange, routing_key)
            }
        };
        match place {
            Place::Exchange { id, name, routing_key } => {
                self.through_exchange(state, cx, id, outgoing.published_to(name, routing_key))
            }
            Place::Queue(id) => Ok((outgoing, Targets::only(id))),
        }
    }

    fn route_back<'m>(&self, state: &State, cx: &mut Context, failed: Failed<'_, 'm>) -> Routed<'m> {
        let (kept, is_edit) = (failed.message, matches!(self.action, RepairAction::Edit(..)));
        if let Some(Undelivered { reason, origin }) = Undelivered::of(kept) {
            let outgoing = match failed.at_latest_death().filter(|_| reason.is_dead_letter()) {
                Some(died) => {
                    Outgoing::before_death(kept, &died.queue).addressed(died.exchange, died.routing_key)
                }
                None => Outgoing::moved(kept),
            };
            return match origin {
                UndeliveredOrigin::Queues(names) => Ok((outgoing, self.queues_named(state, &names)?)),
                UndeliveredOrigin::Exchange(name) => {
                    let id = state.catalog[self.caller.vhost].exchange(&name);
                    self.through_exchange(
                        state,
                        cx,
                        id.ok_or_else(|| format!("exchange '{name}' does not exist"))?,
                        outgoing,
                    )
                }
            };
        }
        let is_home = |queue: &Name| queue == state.queues[self.from].name();
        match failed.origin(cx) {
            None if is_edit => Ok((Outgoing::moved(kept), Targets::only(self.from))),
            Some(Ok(origin)) if is_edit && is_home(&origin.queue) => {
                Ok((Outgoing::moved(kept), Targets::only(self.from)))
            }
            None => Err("it has no x-death header".into()),
            Some(origin) => {
                let origin = origin?;
                let targets = self.queues_named(state, std::slice::from_ref(&origin.queue))?;
                let restore = if origin.has_died { Outgoing::before_death } else { Outgoing::before_failure };
                Ok((restore(kept, &origin.queue).addressed(origin.exchange, origin.routing_key), targets))
            }
        }
    }

    /// Those of them that exist, if any does.
    fn queues_named(&self, state: &State, names: &[Name]) -> Result<Targets, String> {
        let find = |name: &Name| match self.caller.find_queue(state, name) {
            Ok(Some(target)) if target == self.from => Err("it is in the queue that it died in".into()),
            Ok(Some(target)) => Ok(target),
            Ok(None) => Err(format!("queue '{name}' does not exist")),
            Err(_) => Err(format!("queue '{name}' is exclusive to a connection")),
        };
        let (found, mut absent): (Vec<_>, Vec<Result<_, String>>) =
            names.iter().map(find).partition(Result::is_ok);
        absent.pop().filter(|_| found.is_empty()).transpose()?;
        Ok(Targets { queues: found.into_iter().flatten().collect(), ..Targets::default() })
    }

    fn through_exchange<'m>(
        &self,
        state: &State,
        cx: &mut Context,
        id: ExchangeId,
        outgoing: Outgoing<'m>,
    ) -> Routed<'m> {
        let (message, name) = (outgoing.envelope(), &state.exchanges[id].definition().name);
        // Its receipt goes to a queue of the virtual host in which it ends.
        let takes_receipt_along =
            message.owes_receipt && self.caller.vhost != state.queues[self.from].vhost();
        (self.caller.permit_publish(state, name, message.routing_key))
            .and_then(|()| self.caller.permit_more_keys(state, name, message.annotations))
            .and_then(
                |()| if takes_receipt_along { self.caller.permit_publish(state, b"", b"") } else { Ok(()) },
            )
            .map_err(|error| error.reason)?;
        let (targets, key) =
            (targets::route(state, cx, id, &message).unwrap_or_default(), text(message.routing_key));
        match targets.is_unroutable() {
            false => Ok((outgoing, targets)),
            true if name.is_empty() => Err(format!("queue '{key}' does not exist")),
            true => Err(format!("exchange '{name}' has no route for '{key}'")),
        }
    }
}
