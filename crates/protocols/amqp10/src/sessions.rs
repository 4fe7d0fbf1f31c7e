//! A connection's sessions: which one a frame or an event is for, and when each is forgotten.

use leveret_convert::Amqp10Encoder;
use leveret_model::{Event, Map, Outbound, Set, shrink};

use crate::context::Context;
use crate::fault::{FRAMING_ERROR, Fault, ILLEGAL_STATE, RESOURCE_LIMIT_EXCEEDED};
use crate::link::LinkId;
use crate::requests::Step;
use crate::session::{Publisher, Response, Session};
use crate::wire::performative::{Begin, Performative};

#[derive(Debug, Default)]
pub(crate) struct Sessions {
    by_number: Map<u16, Box<Session>>,
    /// The numbers of those that the client has not ended, by its channels.
    by_channel: Map<u16, u16>,
    /// The broker's channels on which it has not written an `end`.
    own_channels: Set<u16>,
    /// The only one that may have gathered requests.
    current: Option<u16>,
    /// That of the last delivery.
    consumer: LinkId,
    encoder: Amqp10Encoder,
}

impl Sessions {
    /// An error is the connection's.
    #[inline]
    pub fn on_frame(
        &mut self,
        cx: &mut Context,
        channel: u16,
        performative: Performative<'_>,
        publisher: &mut Publisher<'_>,
    ) -> Result<(), Fault> {
        let number = match (self.by_channel.get(&channel), &performative) {
            (None, Performative::Begin(begin)) => return self.begin(cx, channel, begin),
            (None, _) => return check_channel(cx, channel),
            (Some(&number), _) => number,
        };
        let Some(session) = self.switch_to(cx, number) else { return Ok(()) };
        let result = match performative {
            Performative::End => {
                session.on_end(cx);
                self.by_channel.remove(&channel);
                self.remove_if_over(cx, number);
                Ok(())
            }
            ignored if !session.is_open() => {
                cx.transactions.fail_for_ignored(ignored.transaction());
                Ok(())
            }
            Performative::Transfer(transfer) => session.on_transfer(cx, &transfer, publisher),
            Performative::Disposition(disposition) => session.on_disposition(cx, disposition),
            Performative::Flow(flow) => session.on_flow(cx, &flow),
            Performative::Attach(attach) => session.on_attach(cx, &attach),
            Performative::Detach { handle, is_closed } => {
                session.on_detach(cx, handle, is_closed);
                Ok(())
            }
            _ => {
                Err(Fault::new(ILLEGAL_STATE, format!("the session on channel {channel} has begun already")))
            }
        };
        if let Err(fault) = result
            && let Some(session) = self.by_number.get_mut(&number)
        {
            session.fail(cx, fault);
        }
        self.end_transactions(cx);
        Ok(())
    }

    /// The broker uses the client's channel too, unless a session that is ending still has it.
    fn begin(&mut self, cx: &mut Context, channel: u16, begin: &Begin) -> Result<(), Fault> {
        check_channel(cx, channel)?;
        if begin.is_answer {
            return Err(Fault::new(ILLEGAL_STATE, "the broker has begun no session"));
        }
        let own =
            [channel].into_iter().chain(0..=cx.terms.channel_max).find(|it| !self.own_channels.contains(it));
        let own = own.ok_or_else(|| Fault::new(RESOURCE_LIMIT_EXCEEDED, "all channels have sessions"))?;
        let number = cx.numbers.take_for_channel(channel)?;
        self.own_channels.insert(own);
        self.by_channel.insert(channel, number);
        self.by_number.insert(number, Session::begin(cx, number, channel, own, begin).into());
        Ok(())
    }

    #[inline]
    fn switch_to(&mut self, cx: &mut Context, number: u16) -> Option<&mut Session> {
        if self.current != Some(number) {
            self.flush(cx);
            self.current = Some(number);
        }
        self.by_number.get_mut(&number).map(|session| &mut **session)
    }

    /// Call it after a run of frames or events.
    pub fn flush(&mut self, cx: &mut Context) {
        if let Some(session) = self.current.take().and_then(|number| self.by_number.get_mut(&number)) {
            session.flush(cx);
        }
    }

    pub fn release_buffers(&mut self) {
        self.encoder.release_buffers();
    }

    /// Tells the sessions what has become of the deliveries in the transactions that have just ended.
    #[inline]
    fn end_transactions(&mut self, cx: &mut Context) {
        if cx.transactions.has_ended() {
            for (retirement, ending) in cx.transactions.take_ended() {
                if let Some(session) = self.switch_to(cx, retirement.session).filter(|it| it.is_open()) {
                    session.on_transaction_ended(retirement, ending);
                }
            }
        }
    }

    fn remove_if_over(&mut self, cx: &mut Context, number: u16) {
        if self.by_number.get(&number).is_some_and(|session| session.is_over()) {
            for link in self.by_number.remove(&number).iter().flat_map(|session| session.links()) {
                self.encoder.forget_consumer(&link.consumer_tag());
            }
            shrink(&mut self.by_number);
            cx.requests.forget_steps(number);
            cx.numbers.free(number);
        }
    }

    /// For anything that may make the session write its `end`.
    fn act(&mut self, cx: &mut Context, number: u16, action: impl FnOnce(&mut Session, &mut Context)) {
        let Some(session) = self.switch_to(cx, number) else { return };
        let channel = session.channel();
        action(session, cx);
        if let (Some(channel), None) = (channel, session.channel()) {
            self.own_channels.remove(&channel);
        }
        self.remove_if_over(cx, number);
        self.end_transactions(cx);
    }

    pub fn on_step(
        &mut self,
        cx: &mut Context,
        number: u16,
        step: Step,
        response: Response<'_>,
        out: &mut Outbound,
    ) {
        if let Step::Detach(link) = step {
            self.encoder.forget_consumer(&link.consumer_tag());
        }
        self.act(cx, number, |session, cx| session.on_step(cx, step, response, out));
    }

    /// For an event that answers no awaited request.
    #[inline]
    pub fn on_event(&mut self, cx: &mut Context, event: &Event, out: &mut Outbound) {
        match *event {
            Event::Deliver { session: number, ref consumer_tag, ref delivery } => {
                self.consumer = consumer_tag.as_deref().map_or(self.consumer, LinkId::of_consumer_tag);
                let Some(owner) = cx.numbers.owner(number) else { return };
                self.switch_to(cx, owner);
                if let Some(session) = self.by_number.get_mut(&owner) {
                    session.on_delivery(
                        cx,
                        (self.consumer, owner == number),
                        delivery,
                        &mut self.encoder,
                        out,
                    );
                }
            }
            Event::StreamDelivery { session: number, ref delivery } => {
                self.switch_to(cx, number);
                if let Some(session) = self.by_number.get_mut(&number) {
                    session.on_stream_delivery(cx, delivery, &mut self.encoder, out);
                }
            }
            Event::Confirm { session, count, outcome, .. } => {
                self.act(cx, session, |session, cx| session.on_confirm(cx, count, outcome, out.frames()));
            }
            Event::Refused { session, ref error, .. } => {
                self.act(cx, session, |it, _| it.on_publish_refused(error))
            }
            Event::Credit { session, ref consumer_tag, used, available, is_drained } => {
                self.act(cx, session, |it, _| {
                    it.on_credit(consumer_tag, is_drained.then_some(used), available, out)
                });
            }
            Event::Cancelled { session, ref consumer_tag } => {
                self.act(cx, session, |session, cx| session.on_cancelled(cx, consumer_tag));
            }
            Event::SessionClosed { session, ref error, .. } => {
                self.act(cx, session, |session, cx| session.on_failed(cx, error, out.frames()));
            }
            Event::Blocked(_) | Event::Unblocked => {
                cx.is_blocked = matches!(event, Event::Blocked(_));
                self.by_number
                    .values_mut()
                    .for_each(|session| session.set_blocked(cx.is_blocked, out.frames()));
            }
            // A confirm tells of a returned message.
            _ => {}
        }
    }

    /// The connection is closing.
    pub fn abandon(&mut self, cx: &mut Context) {
        self.flush(cx);
        self.by_number.values_mut().for_each(|session| session.abandon());
        cx.transactions = Default::default();
    }

    pub fn held_bytes(&self) -> usize {
        self.by_number.values().map(|session| session.held_bytes()).sum()
    }
}

/// A frame on a channel that has no session is ignored, as in RabbitMQ.
fn check_channel(cx: &Context, channel: u16) -> Result<(), Fault> {
    let max = cx.terms.channel_max;
    if channel > max {
        let description = format!("channel number ({channel}) exceeds maximum channel number ({max})");
        return Err(Fault::new(FRAMING_ERROR, description));
    }
    Ok(())
}
