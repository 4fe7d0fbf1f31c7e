//! Detaching a link, at the wish of either end, and giving back what it holds.

use leveret_convert::amqp10::Value;
use leveret_model::{DeliveryTag, Disposition, SessionRequest, shrink};

use super::{Session, deletion};
use crate::context::Context;
use crate::fault::{Fault, RESOURCE_DELETED};
use crate::link::{Detaching, Feed, Incoming, Link, LinkId, Role, Target};
use crate::requests::{Answer, Step};
use crate::transactions::Controller;
use crate::wire::composite::Composite;

impl Session {
    pub fn on_detach(&mut self, cx: &mut Context, handle: u32, is_closed: bool) {
        if let Some(id) = self.links.by_handle.remove(&handle) {
            self.detach(cx, id, Detaching { is_closed, fault: None, is_written: false });
            self.remove_if_detached(id);
        }
    }

    pub fn on_cancelled(&mut self, cx: &mut Context, consumer_tag: &[u8]) {
        let fault = Fault::new(RESOURCE_DELETED, "the queue has been deleted, or may no longer be read");
        self.fail_link(cx, LinkId::of_consumer_tag(consumer_tag), fault);
    }

    pub(super) fn fail_link(&mut self, cx: &mut Context, id: LinkId, fault: Fault) {
        self.detach(cx, id, Detaching::because(fault));
    }

    /// The broker's `detach` waits for a reply of the engine, and so follows the outcomes of all that was published.
    fn detach(&mut self, cx: &mut Context, id: LinkId, detaching: Detaching) {
        let Some(link) = self.links.by_id.get_mut(&id).filter(|link| link.detaching.is_none()) else {
            return;
        };
        link.detaching = Some(detaching);
        if link.attaching.is_none() {
            self.release_link(cx, id, Some(Step::Detach(id)));
        }
    }

    pub(super) fn release_link(&mut self, cx: &mut Context, id: LinkId, step: Option<Step>) {
        let is_open = self.is_open();
        let Some(link) = self.links.by_id.get_mut(&id).filter(|_| is_open) else { return };
        release_outside_session(cx, (self.number, id), link);
        let mut requests = Vec::new();
        match link.outgoing().map(|outgoing| &outgoing.feed) {
            Some(Feed::Consumer { tag, .. }) => requests.push(SessionRequest::Cancel(tag.clone())),
            Some(Feed::Management(name)) => _ = self.links.for_responses.remove(name),
            _ => {}
        }
        requests.extend(link.temporary_queue.take().map(deletion));
        let has_sent = link.outgoing().is_some_and(|outgoing| outgoing.has_sent());
        let waiting = drop_messages(link, &mut self.links.held_bytes);

        let last = requests.pop().unwrap_or(SessionRequest::Echo);
        requests.into_iter().for_each(|request| self.request(cx, request, None));
        self.request(cx, last, step);
        // Only after the cancellation, or the consumer would get them again. As in RabbitMQ, no failure is counted.
        waiting.for_each(|tag| self.unsettled.settle(tag, Disposition::Released));
        self.outbox.release_link(id, &mut self.unsettled);
        if has_sent {
            self.unsettled.release_link(id);
        }
        if self.outbox.can_write_held() {
            self.answer(Answer::Window);
        }
    }

    pub(super) fn write_detach(&mut self, id: LinkId, out: &mut Vec<u8>) {
        let channel = self.outbox.channel;
        let Some(Link { handle, detaching: Some(detaching), .. }) = self.links.by_id.get_mut(&id) else {
            return;
        };
        detaching.is_written = true;
        channel.write(out, Composite::Detach, |fields| {
            fields.value(Value::UInt(*handle));
            fields.value(Value::Bool(detaching.is_closed));
            channel.write_error(fields, detaching.fault.take().as_ref());
        });
        self.remove_if_detached(id);
    }

    /// Until the client has detached it too, its frames for the link are ignored.
    fn remove_if_detached(&mut self, id: LinkId) {
        if let Some(Link {
            handle,
            detaching: Some(Detaching { is_written: true, .. }),
            temporary_queue: None,
            ..
        }) = self.links.by_id.get(&id)
            && self.links.by_handle.get(handle) != Some(&id)
        {
            self.links.remove(id);
            shrink(&mut self.links.by_id);
        }
    }
}

/// Ends what closing the engine's session would not.
pub(super) fn release_outside_session(cx: &mut Context, controller: Controller, link: &mut Link) {
    match &mut link.role {
        Role::Incoming(Incoming { target: Target::Coordinator, .. }) => {
            cx.transactions.roll_back_for_link(controller)
        }
        Role::Incoming(_) => {}
        Role::Outgoing(outgoing) => {
            if let Feed::Replies(number) = outgoing.feed {
                outgoing.feed = Feed::None;
                cx.close_reply_session(number);
            }
        }
    }
}

/// Frees the messages that the link keeps, and returns the tags of those that the engine holds.
pub(super) fn drop_messages(
    link: &mut Link,
    held_bytes: &mut usize,
) -> impl Iterator<Item = DeliveryTag> + use<> {
    let tags = match &mut link.role {
        Role::Outgoing(outgoing) => Some(outgoing.drop_waiting(held_bytes)),
        Role::Incoming(incoming) => incoming.take_partial(held_bytes).and(None),
    };
    tags.into_iter().flatten()
}
