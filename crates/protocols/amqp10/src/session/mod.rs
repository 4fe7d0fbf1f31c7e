//! One session: its links, and how it begins and ends. It is one session of the engine's, with confirms.
//!
//! The client's frames change its state at once, while the broker's are written only when the engine has answered.
//! So a link or a session lives on here after the client has let go of its handle or channel.

mod attach;
mod control;
mod deliver;
mod detach;
mod outbox;
mod publish;
mod settle;
mod subscription;
mod unconfirmed;
mod unsettled;

use std::collections::VecDeque;

use leveret_model::{
    Conditions, Credit, CreditScope, Error, Map, Name, Outbound, QueueRef, Reply, RequestHeader,
    SessionRequest,
};

pub(crate) use self::outbox::LinkFlow;
use self::outbox::Outbox;
pub(crate) use self::publish::Publisher;
use self::unconfirmed::Unconfirmed;
use self::unsettled::Unsettled;
use crate::context::Context;
use crate::fault::{Fault, UNATTACHED_HANDLE};
use crate::link::{Link, LinkId, Role, Target};
use crate::requests::{Answer, Awaited, OWN_FAULT, Step};
use crate::wire::composite::Composite;
use crate::wire::frame::Channel;
use crate::wire::performative::Begin;

/// The engine's reply to a request, or why it has refused it.
pub(crate) type Response<'a> = Result<&'a Reply, &'a Error>;

#[derive(Debug, Default)]
struct Links {
    by_id: Map<LinkId, Link>,
    /// Those that the client has not detached.
    by_handle: Map<u32, LinkId>,
    /// The links that carry the responses of the management node, by their names.
    for_responses: Map<Name, LinkId>,
    /// Attaches are answered in order. A client that attaches a receiver and then a sender thus gets no credit to send
    /// until its subscription is in place.
    attaching: VecDeque<LinkId>,
    /// Their attach frames, their parts of messages, and the messages that wait for credit.
    held_bytes: usize,
}

impl Links {
    fn remove(&mut self, id: LinkId) {
        self.held_bytes -= self.by_id.remove(&id).map_or(0, |link| link.kept_bytes);
    }

    #[inline]
    fn of_handle(&self, handle: u32) -> Result<LinkId, Fault> {
        let unattached = || Fault::new(UNATTACHED_HANDLE, format!("Unattached link handle: {handle}"));
        self.by_handle.get(&handle).copied().ok_or_else(unattached)
    }
}

/// What is gathered until the next `flush`, so that a run of frames or events costs few requests.
#[derive(Debug, Default)]
struct Gathered {
    /// The links whose credit the engine is to hear of.
    grants: Vec<LinkId>,
    answers: Vec<Answer>,
    /// The answers vouch for settlements.
    awaits_durability: bool,
}

/// How far the end of a session has got.
#[derive(Debug, Default)]
struct Ending {
    /// The error that has been found here.
    fault: Option<Fault>,
    is_close_requested: bool,
    is_closed_in_engine: bool,
    is_ended_by_client: bool,
    is_written: bool,
}

#[derive(Debug)]
pub(crate) struct Session {
    /// That of the engine's session.
    number: u16,
    client_channel: u16,
    handle_max: u32,
    /// With one, it takes no more frames, and asks nothing more of the engine but to close it.
    ending: Option<Ending>,
    links: Links,
    outbox: Outbox,
    unsettled: Unsettled,
    unconfirmed: Unconfirmed,
    gathered: Gathered,
    /// The engine has been told to deliver nothing, because the client's window is shut.
    is_paused: bool,
    /// What `Step::Keep` has kept.
    kept: Option<Box<Result<Reply, Error>>>,
}

impl Session {
    pub fn begin(cx: &mut Context, number: u16, client_channel: u16, channel: u16, begin: &Begin) -> Self {
        cx.requests.ask_session(number, SessionRequest::Open, Some(Awaited::Step(number, Step::Begin)));
        cx.requests.ask_session(number, SessionRequest::EnableConfirms, None);
        Self {
            number,
            client_channel,
            handle_max: begin.handle_max.min(cx.settings.link_max_per_session.saturating_sub(1)),
            ending: None,
            links: Links::default(),
            outbox: Outbox::new(Channel { number: channel, frame_max: cx.terms.frame_max }, begin),
            unsettled: Unsettled::default(),
            unconfirmed: Unconfirmed::default(),
            gathered: Gathered::default(),
            is_paused: false,
            kept: None,
        }
    }

    /// The broker's, until it has written its `end`.
    pub fn channel(&self) -> Option<u16> {
        self.ending.as_ref().is_none_or(|ending| !ending.is_written).then_some(self.outbox.channel.number)
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        self.ending.is_none()
    }

    pub fn is_over(&self) -> bool {
        self.ending.as_ref().is_some_and(|ending| ending.is_closed_in_engine && ending.is_ended_by_client)
    }

    pub fn links(&self) -> impl Iterator<Item = LinkId> {
        self.links.by_id.keys().copied()
    }

    pub fn held_bytes(&self) -> usize {
        self.links.held_bytes
            + self.links.by_id.len() * size_of::<Link>()
            + self.outbox.held_bytes()
            + self.unsettled.held_bytes()
            + self.unconfirmed.held_bytes()
    }

    /// It follows all that has been gathered.
    fn request(&mut self, cx: &mut Context, request: SessionRequest, step: Option<Step>) {
        if self.is_open() {
            self.flush(cx);
            cx.requests.ask_session(self.number, request, step.map(|step| Awaited::Step(self.number, step)));
        }
    }

    fn answer(&mut self, answer: Answer) {
        match (self.gathered.answers.last_mut(), answer) {
            (Some(Answer::Disposition(last)), Answer::Disposition(next)) => {
                if !last.absorb(&next) {
                    self.gathered.answers.push(Answer::Disposition(next));
                }
            }
            // One flow answers all requests for an echo that came in a row.
            (Some(Answer::SessionFlow), Answer::SessionFlow) => {}
            (Some(Answer::Link(last)), Answer::Link(next)) if *last == next => {}
            (_, answer) => self.gathered.answers.push(answer),
        }
    }

    /// Call it after a run of the session's frames or events.
    pub fn flush(&mut self, cx: &mut Context) {
        let Gathered { grants, answers, awaits_durability } = std::mem::take(&mut self.gathered);
        if !self.is_open() {
            return;
        }
        self.unsettled.flush(self.number, &mut cx.requests);
        grants.into_iter().for_each(|link| self.grant(cx, link));
        if self.is_paused != self.outbox.is_holding() {
            self.is_paused = !self.is_paused;
            let credit = if self.is_paused { Credit(0) } else { Credit::UNLIMITED };
            cx.requests.ask_session(
                self.number,
                SessionRequest::SetCredit(CreditScope::Session, credit),
                None,
            );
        }
        if !answers.is_empty() {
            let request = if awaits_durability { SessionRequest::AwaitDurable } else { SessionRequest::Echo };
            cx.requests.ask_session(
                self.number,
                request,
                Some(Awaited::Step(self.number, Step::Answers(answers))),
            );
        }
    }

    pub fn on_step(&mut self, cx: &mut Context, step: Step, response: Response<'_>, out: &mut Outbound) {
        match step {
            Step::End => self.on_closed_in_engine(cx, out.frames()),
            _ if self.channel().is_none() => {}
            Step::Begin => {
                self.outbox.write_begin(self.client_channel, self.handle_max, cx.is_blocked, out.frames())
            }
            Step::Keep => self.kept = Some(response.cloned().map_err(Error::clone).into()),
            Step::Attach(link, step) => {
                self.on_attach_step(cx, link, step, response, out);
                self.set_blocked(cx.is_blocked, out.frames());
            }
            Step::Detach(link) => self.write_detach(link, out.frames()),
            Step::Answers(answers) => {
                answers.into_iter().for_each(|answer| self.write_answer(cx, answer, out))
            }
            Step::Management(call) => self.on_management_step(cx, call, response, out),
            Step::Commit(id, link, report) => {
                self.on_committed(cx, (id, link), report, response, out.frames())
            }
        }
    }

    fn write_answer(&mut self, cx: &mut Context, answer: Answer, out: &mut Outbound) {
        match answer {
            Answer::Disposition(report) => report.write(self.outbox.channel, out.frames()),
            Answer::SessionFlow => self.outbox.write_flow(None, out.frames()),
            Answer::Link(link) => self.serve_link(link, out),
            Answer::Filter(link) => self.resume_filter(cx, link, out),
            Answer::Window => self.outbox.write_held(&mut self.unsettled, out),
        }
    }

    pub fn set_blocked(&mut self, is_blocked: bool, out: &mut Vec<u8>) {
        // Declaring and committing a transaction take transfers, without which its receivers could settle nothing.
        let has_coordinator = || {
            self.links.by_id.values().any(
                |link| matches!(&link.role, Role::Incoming(it) if matches!(it.target, Target::Coordinator)),
            )
        };
        if self.is_open() {
            self.outbox.set_blocked(is_blocked && !has_coordinator(), out);
        }
    }

    pub fn on_end(&mut self, cx: &mut Context) {
        self.flush(cx);
        self.stop(cx).is_ended_by_client = true;
        self.close_in_engine(cx);
    }

    pub fn fail(&mut self, cx: &mut Context, fault: Fault) {
        self.flush(cx);
        let header = RequestHeader { session: self.number, token: OWN_FAULT, ..RequestHeader::default() };
        cx.requests.push(header, SessionRequest::Fail(Error::invalid(fault.description.as_str())));
        self.stop(cx).fault = Some(fault);
    }

    /// The engine has closed the session, for its own error or for the one from `fail`.
    pub fn on_failed(&mut self, cx: &mut Context, error: &Error, out: &mut Vec<u8>) {
        self.stop(cx).fault.get_or_insert_with(|| error.into());
        cx.requests.forget_steps(self.number);
        self.write_end(out);
        self.close_in_engine(cx);
    }

    /// The connection is closing, which takes care of all that the session has in the engine.
    pub fn abandon(&mut self) {
        self.ending.get_or_insert_default();
        self.outbox.drop_held();
        self.unsettled = Unsettled::default();
        for link in self.links.by_id.values_mut() {
            link.temporary_queue = None;
            detach::drop_messages(link, &mut self.links.held_bytes).for_each(drop);
        }
    }

    fn stop(&mut self, cx: &mut Context) -> &mut Ending {
        if self.is_open() {
            if self.unsettled.holds_any() {
                cx.transactions.forget_deliveries_of(self.number);
            }
            for (&id, link) in &mut self.links.by_id {
                detach::release_outside_session(cx, (self.number, id), link);
                detach::drop_messages(link, &mut self.links.held_bytes).for_each(drop);
            }
            self.outbox.drop_held();
            self.unsettled = Unsettled::default();
        }
        self.ending.get_or_insert_default()
    }

    fn close_in_engine(&mut self, cx: &mut Context) {
        if !std::mem::replace(&mut self.stop(cx).is_close_requested, true) {
            cx.requests.ask_session(
                self.number,
                SessionRequest::Close,
                Some(Awaited::Step(self.number, Step::End)),
            );
        }
    }

    /// Only now is it known which temporary queues there are, and the engine may have closed the session unasked. So
    /// the session is opened once more to delete them.
    fn on_closed_in_engine(&mut self, cx: &mut Context, out: &mut Vec<u8>) {
        cx.transactions.roll_back_for_session(self.number);
        let queues: Vec<_> =
            self.links.by_id.values_mut().filter_map(|link| link.temporary_queue.take()).collect();
        if queues.is_empty() {
            self.stop(cx).is_closed_in_engine = true;
            return self.write_end(out);
        }
        for request in [SessionRequest::Open].into_iter().chain(queues.into_iter().map(deletion)) {
            cx.requests.ask_session(self.number, request, None);
        }
        self.stop(cx).is_close_requested = false;
        self.close_in_engine(cx);
    }

    fn write_end(&mut self, out: &mut Vec<u8>) {
        let channel = self.outbox.channel;
        if let Some(ending) = self.ending.as_mut().filter(|ending| !ending.is_written) {
            ending.is_written = true;
            channel.write(out, Composite::End, |fields| channel.write_error(fields, ending.fault.as_ref()));
        }
    }
}

fn deletion(queue: Name) -> SessionRequest {
    SessionRequest::DeleteQueue(QueueRef::Named(queue), Conditions::default())
}
