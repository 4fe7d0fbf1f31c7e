//! A receiver's credit, and the messages that go out on it.

use leveret_convert::{Amqp10Encoder, Payload};
use leveret_model::{
    Delivery, DeliveryTag, Disposition, Outbound, RequestHeader, SessionRequest, StreamDelivery,
    StreamRecipient,
};

use super::Session;
use super::outbox::Sending;
use crate::context::Context;
use crate::fault::{Fault, NOT_IMPLEMENTED, RESOURCE_LIMIT_EXCEEDED};
use crate::link::{Feed, Link, LinkId, Role};
use crate::requests::Answer;
use crate::wire::performative::Flow;

/// Direct replies and the responses of the management node have no queue to wait in. A link for them is detached when
/// this much waits for its client's credit or window.
const MAX_UNREAD_BYTES: usize = 64 << 20;

impl Session {
    /// An error is the session's.
    pub fn on_flow(&mut self, cx: &mut Context, flow: &Flow) -> Result<(), Fault> {
        self.outbox.on_flow(flow)?;
        if self.outbox.can_write_held() {
            self.answer(Answer::Window);
        }
        let Some(handle) = flow.handle else {
            if flow.wants_echo {
                self.answer(Answer::SessionFlow);
            }
            return Ok(());
        };
        let id = self.links.of_handle(handle)?;
        let Some(link) = self.links.by_id.get_mut(&id) else { return Ok(()) };
        let is_live = link.is_live();
        let Some(outgoing) = link.outgoing() else {
            if flow.wants_echo {
                self.answer(Answer::Link(id));
            }
            return Ok(());
        };
        let only_adds = outgoing.on_flow(flow);
        let is_served_here =
            !outgoing.waiting.is_empty() || !(only_adds || matches!(outgoing.feed, Feed::Consumer { .. }));
        if flow.is_transactional {
            self.fail_link(cx, id, Fault::new(NOT_IMPLEMENTED, "transactional acquisition is not supported"));
        } else if is_live {
            if is_served_here {
                self.answer(Answer::Link(id));
            }
            self.make_grant_due(id);
            // Less credit must be in force before a message that the client releases next is delivered again.
            if !only_adds {
                self.flush(cx);
            }
        }
        Ok(())
    }

    pub(super) fn make_grant_due(&mut self, id: LinkId) {
        if let Some(outgoing) = self.links.by_id.get_mut(&id).and_then(Link::outgoing)
            && !std::mem::replace(&mut outgoing.is_grant_due, true)
        {
            self.gathered.grants.push(id);
        }
    }

    pub(super) fn grant(&mut self, cx: &mut Context, id: LinkId) {
        let link = self.links.by_id.get_mut(&id).filter(|link| link.is_live());
        let Some(outgoing) = link.and_then(Link::outgoing) else { return };
        outgoing.is_grant_due = false;
        if let Feed::Consumer { tag, .. } = &outgoing.feed {
            let wants_reply = std::mem::take(&mut outgoing.wants_echo);
            let header = RequestHeader { session: self.number, wants_reply, ..RequestHeader::default() };
            cx.requests.push(header, SessionRequest::Grant(tag.clone(), outgoing.grant()));
        }
    }

    /// Writes what the link has to say without the engine.
    pub(super) fn serve_link(&mut self, id: LinkId, out: &mut Outbound) {
        let Some(link) = self.links.by_id.get_mut(&id).filter(|link| link.is_live()) else { return };
        let outgoing = match &mut link.role {
            Role::Outgoing(outgoing) => outgoing,
            Role::Incoming(incoming) => {
                return self.outbox.write_flow(Some(incoming.replenish(link.handle)), out.frames());
            }
        };
        while let Some((tag, kept)) = outgoing.send_waiting(&mut self.links.held_bytes) {
            let sending = Sending::new(id, link.handle, tag, outgoing.sends_settled);
            self.outbox.send(sending, kept.payload(), &mut self.unsettled, out);
        }
        if !matches!(outgoing.feed, Feed::Consumer { .. }) {
            let is_drained = outgoing.drain_alone();
            if std::mem::take(&mut outgoing.wants_echo) || is_drained {
                self.outbox.send_flow(id, outgoing.flow(link.handle, 0, is_drained), out);
            }
        }
    }

    /// `drained` is the credit that the engine has used, if this ends a drain.
    pub fn on_credit(
        &mut self,
        consumer_tag: &[u8],
        drained: Option<u64>,
        available: u64,
        out: &mut Outbound,
    ) {
        let id = LinkId::of_consumer_tag(consumer_tag);
        self.serve_link(id, out);
        let Some(link) = self.links.by_id.get_mut(&id).filter(|link| link.is_live()) else { return };
        let Role::Outgoing(outgoing) = &mut link.role else { return };
        if drained.is_none_or(|used| outgoing.on_drained(used)) {
            self.outbox.send_flow(id, outgoing.flow(link.handle, available, drained.is_some()), out);
        }
        if drained.is_some() && outgoing.filter().is_some() {
            self.make_grant_due(id);
        }
    }

    /// `is_held` is false for a direct reply, which the engine has settled.
    #[inline]
    pub fn on_delivery(
        &mut self,
        cx: &mut Context,
        (id, is_held): (LinkId, bool),
        delivery: &Delivery,
        encoder: &mut Amqp10Encoder,
        out: &mut Outbound,
    ) {
        self.deliver(cx, id, is_held.then_some(delivery.tag), encoder.delivery(delivery), out);
    }

    pub fn on_stream_delivery(
        &mut self,
        cx: &mut Context,
        delivery: &StreamDelivery,
        encoder: &mut Amqp10Encoder,
        out: &mut Outbound,
    ) {
        let StreamRecipient::Consumer { tag: consumer_tag, first_tag, .. } = &delivery.recipient else {
            return;
        };
        let (id, mut tags) = (LinkId::of_consumer_tag(consumer_tag), first_tag.0..);
        encoder.stream_delivery(delivery, |payload| {
            self.deliver(cx, id, tags.next().map(DeliveryTag), payload, out)
        });
        if self.links.by_id.get_mut(&id).and_then(Link::outgoing).is_some_and(|it| it.filter().is_some()) {
            self.make_grant_due(id);
        }
    }

    /// A message that the client does not get goes back to its queue, unless the link's filter has left it out.
    #[inline]
    pub(super) fn deliver(
        &mut self,
        cx: &mut Context,
        id: LinkId,
        tag: Option<DeliveryTag>,
        payload: Payload<'_>,
        out: &mut Outbound,
    ) {
        if !self.is_open() {
            return;
        }
        tag.into_iter().for_each(|tag| self.unsettled.hold(tag));
        let Some(link @ Link { detaching: None, .. }) = self.links.by_id.get_mut(&id) else {
            return self.settle_unsent(tag, Disposition::Released);
        };
        let Role::Outgoing(outgoing) = &mut link.role else { return };
        outgoing.count_from_engine();
        let is_first = outgoing.unfiltered.is_empty();
        if outgoing.filter().is_none() || (is_first && cx.filter_bytes_left > 0) {
            return self.offer(cx, id, tag, payload, out);
        }
        outgoing.unfiltered.push((tag, payload.keep()), &mut self.links.held_bytes);
        if is_first {
            self.answer(Answer::Filter(id));
        }
    }

    /// Tries the link's filter on the messages that wait for that, until the turn is over.
    pub(super) fn resume_filter(&mut self, cx: &mut Context, id: LinkId, out: &mut Outbound) {
        while let Some(link) = self.links.by_id.get_mut(&id).filter(|link| link.is_live())
            && let Some(outgoing) = link.outgoing().filter(|it| !it.unfiltered.is_empty())
        {
            if cx.filter_bytes_left == 0 {
                return self.answer(Answer::Filter(id));
            }
            if let Some((tag, kept)) = outgoing.unfiltered.pop(&mut self.links.held_bytes) {
                self.offer(cx, id, tag, kept.payload(), out);
            }
        }
        self.make_grant_due(id);
    }

    /// Sends the message, or has it wait for credit, unless the link's filter leaves it out.
    #[inline]
    fn offer(
        &mut self,
        cx: &mut Context,
        id: LinkId,
        tag: Option<DeliveryTag>,
        payload: Payload<'_>,
        out: &mut Outbound,
    ) {
        let Some(link) = self.links.by_id.get_mut(&id) else { return };
        let Role::Outgoing(outgoing) = &mut link.role else { return };
        if let Some(filter) = outgoing.filter() {
            cx.filter_bytes_left =
                cx.filter_bytes_left.saturating_sub(filter.passes() * payload.leading_bytes());
            if !filter.matches(&payload.sections(), cx.now.0) {
                return self.settle_unsent(tag, Disposition::Accepted);
            }
        }
        let fault = if payload.len() as u64 > outgoing.max_message_size {
            Fault::message_too_large(payload.len(), outgoing.max_message_size)
        } else if tag.is_none() && outgoing.waiting.bytes() + self.outbox.held_bytes() > MAX_UNREAD_BYTES {
            Fault::new(RESOURCE_LIMIT_EXCEEDED, "too many replies wait for the client")
        } else if link.attaching.is_none() && outgoing.try_send() {
            let sending = Sending::new(id, link.handle, tag, outgoing.sends_settled);
            return self.outbox.send(sending, payload, &mut self.unsettled, out);
        } else {
            return outgoing.waiting.push((tag, payload.keep()), &mut self.links.held_bytes);
        };
        self.fail_link(cx, id, fault);
        self.settle_unsent(tag, Disposition::Released);
    }

    fn settle_unsent(&mut self, tag: Option<DeliveryTag>, disposition: Disposition) {
        tag.into_iter().for_each(|tag| self.unsettled.settle(tag, disposition));
    }
}
