//! From a client's transfers to publishes, and from the engine's confirms to their outcomes.

use bytes::Bytes;
use leveret_convert::Amqp10Decoder;
use leveret_model::{DIRECT_REPLY_TO, Error, InputList, PublishOutcome, RequestHeader, text};

use super::Session;
use crate::address;
use crate::context::Context;
use crate::fault::{
    Fault, ILLEGAL_STATE, INVALID_FIELD, NOT_FOUND, PRECONDITION_FAILED, RESOURCE_DELETED,
    RESOURCE_LIMIT_EXCEEDED, ROLLED_BACK, UNKNOWN_TRANSACTION,
};
use crate::link::{Head, Link, LinkId, Received, Role, Target};
use crate::requests::{Answer, PUBLISH};
use crate::wire::performative::Transfer;
use crate::wire::state::{Outcome, Report, TransactionId};

/// Where the publishes of one read go.
#[derive(Debug)]
pub(crate) struct Publisher<'a> {
    pub decoder: Amqp10Decoder,
    pub inputs: &'a mut InputList,
}

/// What a sender is told of a message: an outcome, an error that detaches its link, both or neither.
#[derive(Debug, Default)]
struct Consequence {
    outcome: Option<Outcome>,
    link_error: Option<Fault>,
}

impl Consequence {
    /// A message that was sent settled has no outcome, so only its link can tell of the error. Where the link's address
    /// is at fault, the next message would fare no better.
    #[cold]
    fn of_refusal(fault: Fault, target: &Target, is_settled: bool, tag: &[u8]) -> Self {
        let is_anonymous = matches!(target, Target::Anonymous);
        let is_about_message = is_anonymous
            || matches!(target, Target::Coordinator)
            || matches!(fault.condition, PRECONDITION_FAILED | ROLLED_BACK | UNKNOWN_TRANSACTION);
        if is_about_message && !is_settled {
            return Self { outcome: Some(Outcome::Rejected(Some(fault))), link_error: None };
        }
        let outcome = matches!(fault.condition, NOT_FOUND | INVALID_FIELD).then_some(Outcome::Released);
        Self { outcome, link_error: Some(if is_anonymous { fault.about_delivery(tag) } else { fault }) }
    }

    #[inline]
    fn of_confirm(
        confirm: PublishOutcome,
        refusal: &Option<Fault>,
        target: &Target,
        is_settled: bool,
        tag: &[u8],
    ) -> Self {
        let only = |outcome| Self { outcome: Some(outcome), link_error: None };
        let fault = match (confirm, target) {
            (PublishOutcome::Routed | PublishOutcome::Duplicate { .. }, _) => return only(Outcome::Accepted),
            (PublishOutcome::Unroutable | PublishOutcome::RefusedAsUnroutable, Target::Queue(name))
                if !name.starts_with(DIRECT_REPLY_TO.as_bytes()) =>
            {
                let fault = Fault::new(RESOURCE_DELETED, format!("queue '{name}' has been deleted"));
                return Self { outcome: None, link_error: Some(fault) };
            }
            (PublishOutcome::Unroutable, _) => return only(Outcome::Released),
            (PublishOutcome::QueueFull, _) => {
                let fault = Fault::new(RESOURCE_LIMIT_EXCEEDED, "a queue is full, and rejects publishes");
                return only(Outcome::Rejected(Some(fault)));
            }
            (PublishOutcome::RefusedAsUnroutable, _) => Fault::new(
                PRECONDITION_FAILED,
                "the message reached no queue, and its exchange refuses such messages",
            ),
            (PublishOutcome::NoReceiptQueue, _) => {
                Fault::new(PRECONDITION_FAILED, "the queue for the message's receipt does not exist")
            }
            (PublishOutcome::Refused | PublishOutcome::NoPublisher, _) => {
                refusal.clone().unwrap_or_else(|| Fault::new(PRECONDITION_FAILED, "the message was refused"))
            }
        };
        Self::of_refusal(fault, target, is_settled, tag)
    }
}

/// The disposition for a message, unless it was sent settled.
pub(super) fn report(head: &Head, outcome: Outcome) -> Option<Report> {
    let (first, last, is_settled) = (head.delivery_id, head.delivery_id, !head.settles_second);
    (!head.is_settled).then_some(Report {
        is_receiver: true,
        first,
        last,
        is_settled,
        outcome,
        transaction: None,
    })
}

impl Session {
    /// An error is the session's.
    #[inline]
    pub fn on_transfer(
        &mut self,
        cx: &mut Context,
        transfer: &Transfer<'_>,
        publisher: &mut Publisher<'_>,
    ) -> Result<(), Fault> {
        self.outbox.count_incoming_transfer();
        let id = self.links.of_handle(transfer.handle)?;
        let incoming = match self.links.by_id.get_mut(&id) {
            Some(Link { detaching: None, role: Role::Incoming(incoming), .. }) => incoming,
            Some(Link { detaching: None, .. }) => {
                return Err(Fault::new(
                    ILLEGAL_STATE,
                    "a transfer has come on a link on which the client receives",
                ));
            }
            _ => {
                cx.transactions.fail_for_ignored(transfer.transaction);
                return Ok(());
            }
        };
        let earlier_transaction = incoming.partial_transaction();
        let received = incoming.receive(transfer, cx.settings.max_message_size, &mut self.links.held_bytes);
        if let Some(transaction) = incoming.partial_transaction().or(earlier_transaction) {
            cx.transactions.set_unfinished(transaction, id, matches!(received, Ok(Received::Part)));
        }
        let (head, joined) = match received {
            Ok(Received::Message(head, joined)) => (head, joined),
            Ok(Received::Part) => return Ok(()),
            Ok(Received::Aborted) => {
                self.finish_here(id);
                return Ok(());
            }
            Err(fault) => {
                let transaction = transfer.transaction.map(TransactionId::of).or(earlier_transaction);
                transaction.into_iter().for_each(|transaction| cx.transactions.fail(transaction, &fault));
                self.fail_link(cx, id, fault);
                return Ok(());
            }
        };
        let payload = joined.as_deref().unwrap_or(transfer.payload);
        let result = match &incoming.target {
            Target::Coordinator => self.on_control(cx, id, &head, payload),
            Target::Management(name) => {
                let name = name.clone();
                self.on_management_request(cx, &name, &head, payload)
            }
            target => {
                // Whether a publish is a consumer's copy depends on which deliveries are still unsettled.
                self.unsettled.flush(self.number, &mut cx.requests);
                let result = publish(cx, self.number, target, &head, (payload, joined.as_ref()), publisher);
                match (result, head.transaction) {
                    (Ok(()), None) => {
                        self.unconfirmed.push(
                            id,
                            &head,
                            head.is_settled && matches!(target, Target::Anonymous),
                        );
                        return Ok(());
                    }
                    (Ok(()), transaction) => {
                        self.report(report(&head, Outcome::Accepted).map(|it| Report { transaction, ..it }));
                        Ok(())
                    }
                    (Err(fault), _) => Err(fault),
                }
            }
        };
        if let Err(fault) = result {
            self.refuse(cx, id, &head, fault);
        }
        self.finish_here(id);
        Ok(())
    }

    pub(super) fn report(&mut self, report: Option<Report>) {
        report.into_iter().for_each(|report| self.answer(Answer::Disposition(report)));
    }

    #[cold]
    fn refuse(&mut self, cx: &mut Context, id: LinkId, head: &Head, fault: Fault) {
        let Some(Link { role: Role::Incoming(incoming), .. }) = self.links.by_id.get(&id) else { return };
        let transaction = head.transaction.filter(|&transaction| cx.transactions.check(transaction).is_ok());
        transaction.into_iter().for_each(|transaction| cx.transactions.fail(transaction, &fault));
        let consequence = Consequence::of_refusal(fault, &incoming.target, head.is_settled, head.tag());
        self.report(
            consequence.outcome.and_then(|it| report(head, it)).map(|it| Report { transaction, ..it }),
        );
        consequence.link_error.into_iter().for_each(|fault| self.fail_link(cx, id, fault));
    }

    /// For a message that gets no confirm from the engine.
    fn finish_here(&mut self, id: LinkId) {
        if let Some(Link { role: Role::Incoming(incoming), .. }) = self.links.by_id.get_mut(&id)
            && incoming.finish()
        {
            self.answer(Answer::Link(id));
        }
    }

    pub fn on_publish_refused(&mut self, error: &Error) {
        self.unconfirmed.refusal = Some(error.into());
    }

    pub fn on_confirm(&mut self, cx: &mut Context, count: u64, confirm: PublishOutcome, out: &mut Vec<u8>) {
        let (channel, refusal) = (self.outbox.channel, self.unconfirmed.refusal.take());
        let (mut range, mut tag) = (None::<Report>, Vec::new());
        for _ in 0..count {
            let Some(published) = self.unconfirmed.pop(&mut tag) else { break };
            let Some(link) = self.links.by_id.get_mut(&published.link) else { continue };
            let is_live = link.is_live();
            let is_told = !published.is_settled && link.detaching.as_ref().is_none_or(|it| !it.is_written);
            let Role::Incoming(incoming) = &mut link.role else { continue };
            if incoming.finish() && is_live {
                self.outbox.write_flow(Some(incoming.replenish(link.handle)), out);
            }
            let Consequence { outcome, link_error } =
                Consequence::of_confirm(confirm, &refusal, &incoming.target, published.is_settled, &tag);
            if let Some(outcome) = outcome.filter(|_| is_told) {
                let (first, last, is_settled) =
                    (published.delivery_id, published.delivery_id, !published.settles_second);
                let next = Report { is_receiver: true, first, last, is_settled, outcome, transaction: None };
                if !range.as_mut().is_some_and(|range| range.absorb(&next)) {
                    range.replace(next).into_iter().for_each(|full| full.write(channel, out));
                }
            }
            link_error.into_iter().for_each(|fault| self.fail_link(cx, published.link, fault));
        }
        range.into_iter().for_each(|last| last.write(channel, out));
    }
}

/// Gives the message to the engine, or to its transaction. `joined` has the payload, if that may be kept.
#[inline]
fn publish(
    cx: &mut Context,
    session: u16,
    target: &Target,
    head: &Head,
    (payload, joined): (&[u8], Option<&Bytes>),
    Publisher { decoder, inputs }: &mut Publisher<'_>,
) -> Result<(), Fault> {
    let message = decoder.decode(payload, cx.settings.max_properties_bytes)?;
    let route;
    let (exchange, routing_key): (&[u8], &[u8]) = match target {
        Target::Queue(name) => (b"", name),
        Target::Exchange { name, key } => (name, key.as_deref().or(message.subject).unwrap_or_default()),
        _ => {
            let refusal = |description| Fault::new(PRECONDITION_FAILED, description);
            let to = message
                .to
                .ok_or_else(|| refusal("anonymous terminus requires 'to' address to be set".into()))?;
            route = address::route(to)
                .ok_or_else(|| refusal(format!("bad 'to' address string: {}", text(to))))?;
            (&route.0, &route.1)
        }
    };
    let mut publish = message.publish(exchange, routing_key);
    publish.envelope.body_owner = joined.filter(|_| message.is_body_in_payload());
    if let Some(transaction) = head.transaction {
        return cx.transactions.add_publish(transaction, &publish);
    }
    // Where nobody would hear that a message is unroutable, the broker keeps it as undelivered.
    publish.mandatory = !head.is_settled;
    cx.requests.move_to(inputs);
    inputs.publish(
        RequestHeader { session, token: PUBLISH, wants_reply: false, fails_alone: true },
        &publish,
        cx.now,
    );
    Ok(())
}
