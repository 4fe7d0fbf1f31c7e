//! What a client does between CONNECTED and its connection's end.

mod deliver;
mod send;
mod settle;
mod subscribe;

use std::sync::Arc;

use leveret_convert::OpenBatches;
use leveret_model::{Credit, Name, Outbound, PublishOutcome, Reply, SessionRequest, Token, text};

use crate::answers::Answers;
use crate::error::ErrorFrame;
use crate::frame::Frame;
use crate::known_queues::KnownQueues;
use crate::properties::PropertiesBuffer;
use crate::requests::{FrameNumber, Requests, SESSION};
use crate::settings::Settings;
use crate::subscriptions::Subscriptions;
use crate::transactions::Transactions;
use crate::unacked::Unacked;
use crate::version::Version;

/// What has become of a frame.
#[derive(Debug)]
pub(crate) enum Handled {
    Done,
    /// It is to be handled again, once the queue of the subscription with this consumer tag has a name.
    NeedsTempQueue(Name),
}

#[derive(Debug)]
pub(crate) struct Session {
    settings: Arc<Settings>,
    version: Version,
    /// It is a part of each `message-id`.
    name: Name,
    last_frame: FrameNumber,
    answers: Answers,
    queues: KnownQueues,
    subscriptions: Subscriptions,
    /// What the engine gives the next consumer.
    credit: Credit,
    /// The last queue that a SUBSCRIBE has created for itself.
    created_queue: Option<(FrameNumber, Name)>,
    unacked: Unacked,
    transactions: Transactions,
    open_batches: OpenBatches,
}

impl Session {
    pub fn new(settings: Arc<Settings>, version: Version, name: Name) -> Self {
        Self {
            settings,
            version,
            name,
            last_frame: FrameNumber::default(),
            answers: Answers::default(),
            queues: KnownQueues::default(),
            subscriptions: Subscriptions::default(),
            credit: Credit::UNLIMITED,
            created_queue: None,
            unacked: Unacked::default(),
            transactions: Transactions::default(),
            open_batches: OpenBatches::default(),
        }
    }

    pub fn name(&self) -> &[u8] {
        &self.name
    }

    pub fn begin_read(&mut self) {
        self.queues.begin_round();
    }

    /// Fails only with an error that closes the connection. Any other takes its place among the receipts.
    #[inline]
    pub fn handle(
        &mut self,
        frame: &Frame<'_>,
        buffer: &mut PropertiesBuffer,
        requests: &mut Requests<'_>,
    ) -> Result<Handled, ErrorFrame> {
        self.last_frame = self.last_frame.next();
        requests.frame = self.last_frame;
        let done = |()| Handled::Done;
        let handled = match frame.command {
            b"SEND" => self.send(frame, buffer, requests),
            b"ACK" | b"NACK" => self.settle(frame, requests).map(done),
            b"SUBSCRIBE" => self.subscribe(frame, requests).map(done),
            b"UNSUBSCRIBE" => self.unsubscribe(frame, requests).map(done),
            b"BEGIN" => self.begin(frame, requests).map(done),
            b"COMMIT" => self.commit(frame, requests).map(done),
            b"ABORT" => self.abort(frame, requests).map(done),
            b"CONNECT" | b"STOMP" => Err(ErrorFrame::new("Illegal command", "Already connected").closing()),
            other => Err(ErrorFrame::new(
                "Bad command",
                format!("Could not interpret command \"{}\"\n", text(other)),
            )),
        };
        handled.or_else(|error| self.refuse(frame, error, requests))
    }

    #[cold]
    fn refuse(
        &mut self,
        frame: &Frame<'_>,
        error: ErrorFrame,
        requests: &mut Requests<'_>,
    ) -> Result<Handled, ErrorFrame> {
        let error = error.instead_of(frame.header("receipt"));
        if error.closes() {
            return Err(error);
        }
        if let Some(transaction) = frame.header("transaction") {
            self.transactions.mark_failed(transaction);
        }
        self.answers.fail_at_reply(requests.frame, error);
        requests.conclude(SessionRequest::Echo, true);
        Ok(Handled::Done)
    }

    /// Makes the frame's last request, whose reply brings its receipt.
    fn conclude(&mut self, frame: &Frame<'_>, request: SessionRequest, requests: &mut Requests<'_>) {
        requests.conclude(request, self.answers.await_reply(requests.frame, frame.header("receipt")));
    }

    /// As `conclude`, for a request that is needed only for the receipt.
    #[inline]
    fn conclude_if_asked(&mut self, frame: &Frame<'_>, request: SessionRequest, requests: &mut Requests<'_>) {
        if frame.header("receipt").is_some() {
            self.conclude(frame, request, requests);
        }
    }

    pub fn on_confirm(
        &mut self,
        last: u64,
        outcome: PublishOutcome,
        out: &mut Outbound,
    ) -> Result<(), ErrorFrame> {
        self.answers.on_confirm(last, outcome, self.version, out)
    }

    pub fn on_reply(&mut self, token: Token, reply: &Reply, out: &mut Outbound) {
        match reply {
            Reply::Queue { name, is_new: true, .. } => {
                self.created_queue = FrameNumber::of(token).map(|frame| (frame, name.clone()));
            }
            Reply::Cancelled(tag) => {
                self.open_batches.forget_consumer(SESSION, tag);
                self.subscriptions.remove_ending(tag).into_iter().for_each(|it| self.unacked.end(it));
            }
            _ => {}
        }
        if let Some(frame) = FrameNumber::finished_by(token) {
            self.answers.on_reply(frame, self.version, out);
        }
    }

    pub fn name_temp_queue(&mut self, consumer_tag: &[u8], queue: Name) {
        self.subscriptions.name_temp_queue(consumer_tag, queue);
    }

    /// Of the frame whose request with this token has failed.
    pub fn receipt_at_fault(&self, token: Token) -> Option<&[u8]> {
        self.answers.receipt_at_fault(token)
    }

    /// The queue that a SUBSCRIBE had created before its request with this token failed.
    pub fn queue_left_by(&self, token: Token) -> Option<Name> {
        let (frame, queue) = self.created_queue.as_ref()?;
        (FrameNumber::of(token) == Some(*frame)).then(|| queue.clone())
    }

    /// Whether the deliveries of a subscription that has ended can go back. An open transaction may have acked some.
    pub fn has_releases(&self) -> bool {
        self.unacked.ended().any(|it| !self.transactions.has_acks_for(it))
    }

    pub fn release(&mut self, requests: &mut Requests<'_>) {
        self.unacked.release_ended(|it| !self.transactions.has_acks_for(it), requests);
    }

    pub fn end_events(&mut self) {
        self.answers.shrink();
    }

    pub fn abandon_input(&mut self) {
        (self.transactions, self.queues) = Default::default();
    }

    pub fn held_bytes(&self) -> usize {
        self.answers.held_bytes()
            + self.queues.held_bytes()
            + self.subscriptions.held_bytes()
            + self.transactions.held_bytes()
    }
}
