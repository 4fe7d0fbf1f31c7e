//! Moving messages for as long as the source stays connected.
//!
//! A message is acked only once the destination has taken it. A Leveret remembers its id from then until the source
//! has the ack on disk, and so recognises a redelivery. If both ends are local, the engine acks it as it takes it.
//!
//! The messages stay held while the destination reconnects, since each requeue counts towards RabbitMQ's delivery limit.

use std::pin::{Pin, pin};
use std::time::Duration;

use leveret_client::Event;
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep_until, timeout};

use crate::destination::{Destination, Impersonation};
use crate::link::Link;
use crate::peer::Failure;
use crate::reading::{self, Reading};
use crate::registry::Signal;
use crate::route::{End, Route};
use crate::source::Source;
use crate::window::{Held, Window};
use crate::{State, stored_offset};

/// Nothing is sent while the source has not synced so many acks, as the destination keeps only so many ids.
const MAX_IN_DOUBT: usize = 1 << 16;
const BACKLOG_INTERVAL: Duration = Duration::from_secs(2);
/// Without a destination for this long, the link gives back what it holds, so that other consumers can have it.
const MAX_HOLDING_TIME: Duration = Duration::from_secs(60);
/// How long a link that is stopped waits for the answers to what it has sent.
const FINISH_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) enum Interruption {
    Failed(Failure),
    Signal(Signal),
    HeldTooLong,
    Finished,
}

/// What a link keeps from one connection to its source to the next.
pub(crate) struct Progress {
    /// How many more messages it is to move, if it has an end.
    pub remaining: Option<u64>,
    /// Where a stream is to go on.
    pub next_offset: Option<i64>,
    /// It is less than the link's own once so many messages have not fitted its memory.
    pub prefetch: u16,
}

enum DestinationState<'a> {
    Connecting(Pin<Box<dyn Future<Output = Result<Destination, Failure>> + Send + 'a>>),
    Open(Box<Destination>),
}

enum DestinationEvent {
    Connected(Box<Destination>),
    Answers(Vec<Event>),
}

impl<'a> DestinationState<'a> {
    fn connect(link: &'a Link<'a, impl Route>, impersonation: Impersonation, waits: bool) -> Self {
        Self::Connecting(Box::pin(async move {
            if waits {
                link.await_reconnect().await;
            }
            Destination::open(link, impersonation).await
        }))
    }

    fn open(&mut self) -> Option<&mut Destination> {
        if let Self::Open(destination) = self { Some(destination) } else { None }
    }

    /// After an error it must be replaced.
    async fn next(&mut self) -> Result<DestinationEvent, Failure> {
        match self {
            Self::Connecting(opening) => opening.await.map(|it| DestinationEvent::Connected(it.into())),
            Self::Open(destination) => destination.next_events().await.map(DestinationEvent::Answers),
        }
    }
}

pub(crate) struct Forwarder<'a, R> {
    link: &'a Link<'a, R>,
    source: Source,
    destination: DestinationState<'a>,
    window: Window,
    has_demand: Option<watch::Receiver<bool>>,
    progress: &'a mut Progress,
    /// How many of the remaining messages it has still to receive.
    unreceived: Option<u64>,
    reading: Reading,
    /// The last check has found the queue empty, and nothing has come since.
    was_empty: bool,
    /// Since when it has had no destination.
    down_since: Option<Instant>,
}

impl<'a, R: Route> Forwarder<'a, R> {
    pub fn new(link: &'a Link<'a, R>, source: Source, progress: &'a mut Progress) -> Self {
        link.registration.update(|status| status.source_uri = source.peer.location.uri.to_string());
        let (destination, has_demand) =
            (DestinationState::connect(link, Impersonation::Unknown, false), link.has_demand.clone());
        let (unreceived, (window, reading, was_empty, down_since)) = (progress.remaining, Default::default());
        Self {
            link,
            source,
            destination,
            window,
            has_demand,
            progress,
            unreceived,
            reading,
            was_empty,
            down_since,
        }
    }

    pub async fn run(mut self) -> Interruption {
        let interruption = self.forward().await.unwrap_or_else(Interruption::Failed);
        let has_source = !matches!(interruption, Interruption::Failed(_));
        if has_source {
            _ = timeout(FINISH_TIMEOUT, self.finish()).await;
        }
        self.store_offset();
        if self.window.bytes() >= reading::MAX_BYTES {
            self.progress.prefetch = (self.window.len() / 2).clamp(1, self.progress.prefetch.into()) as u16;
        }
        let Self { source, destination, .. } = self;
        let close_destination = async {
            if let DestinationState::Open(destination) = destination {
                destination.peer.close().await;
            }
        };
        tokio::join!(source.peer.close(), close_destination);
        interruption
    }

    /// An error is the source's.
    async fn forward(&mut self) -> Result<Interruption, Failure> {
        let (mut signal, mut backlog_timer) =
            (pin!(self.link.registration.signal()), interval(BACKLOG_INTERVAL));
        backlog_timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            self.follow_demand()?;
            self.send()?;
            self.forget_done();
            self.report();
            if self.progress.remaining == Some(0) {
                return Ok(Interruption::Finished);
            }
            self.source.peer.flush();
            let retry_at = self.destination.open().and_then(|it| it.retry_at(&self.window));
            let retry_at = retry_at.filter(|_| self.source.in_doubt() < MAX_IN_DOUBT);
            let give_back_at =
                self.down_since.filter(|_| self.window.len() > 0).map(|it| it + MAX_HOLDING_TIME);
            let must_read =
                self.reading.goes_on(self.window.bytes()) || self.source.in_doubt() >= MAX_IN_DOUBT;
            tokio::select! {
                signal = &mut signal => return Ok(Interruption::Signal(signal)),
                deliveries = self.source.receive(), if must_read => self.hold(deliveries?),
                event = self.destination.next() => self.on_destination(event)?,
                _ = backlog_timer.tick() => {
                    self.store_offset();
                    if self.has_emptied_queue() {
                        return Ok(Interruption::Finished);
                    }
                    self.source.check()?;
                }
                () = demand_changed(&mut self.has_demand) => {}
                () = sleep_until_given(retry_at) => {}
                () = sleep_until_given(give_back_at) => return Ok(Interruption::HeldTooLong),
            }
        }
    }

    /// A purge, an expiry or another consumer may have taken some of the messages that it was to move.
    fn has_emptied_queue(&mut self) -> bool {
        let is_empty = self.source.backlog == Some(0) && self.window.len() == 0 && self.source.is_idle();
        std::mem::replace(&mut self.was_empty, is_empty)
            && is_empty
            && self.link.settings.end == End::AfterQueueLength
    }

    fn store_offset(&mut self) {
        if std::mem::replace(&mut self.progress.next_offset, self.source.next_offset)
            != self.progress.next_offset
        {
            stored_offset::store(self.link, self.progress.next_offset);
        }
    }

    /// Sends no more, and waits until what has been sent is acked for good.
    async fn finish(&mut self) -> Result<(), Failure> {
        while self.window.unconfirmed() > 0 || !self.source.is_idle() {
            tokio::select! {
                deliveries = self.source.receive() => self.hold(deliveries?),
                event = self.destination.next(), if self.window.unconfirmed() > 0 => self.on_destination(event)?,
            }
            self.forget_done();
        }
        Ok(())
    }

    /// It begins to consume only when it has a destination.
    fn follow_demand(&mut self) -> Result<(), Failure> {
        let is_wanted =
            self.has_demand.as_mut().is_none_or(|it| *it.borrow_and_update()) && self.unreceived != Some(0);
        let prefetch = self.progress.prefetch;
        match (is_wanted, self.source.is_consuming()) {
            // What an earlier consumer has left does not count towards a new one's prefetch.
            (true, false) if self.destination.open().is_some() && self.window.len() < prefetch.into() => {
                self.source.consume(self.unreceived.map_or(prefetch, |left| left.min(prefetch.into()) as u16))
            }
            // At its end, a cancel would delete an auto-delete queue whose last messages it still holds.
            (false, true) if self.unreceived != Some(0) => self.source.cancel(),
            _ => Ok(()),
        }
    }

    /// What comes beyond the link's end goes back when it closes.
    fn hold(&mut self, mut deliveries: Vec<Held>) {
        self.was_empty &= deliveries.is_empty();
        if let Some(left) = &mut self.unreceived {
            deliveries.truncate((*left).try_into().unwrap_or(usize::MAX));
            *left -= deliveries.len() as u64;
        }
        deliveries.into_iter().for_each(|held| self.window.add(held));
    }

    fn send(&mut self) -> Result<(), Failure> {
        let Some(destination) = self.destination.open().filter(|_| self.source.in_doubt() < MAX_IN_DOUBT)
        else {
            return Ok(());
        };
        match destination.send(self.link, &mut self.window, &self.source.peer) {
            Ok(dropped) => self.ack(&dropped),
            Err(failure) => {
                self.reconnect(&failure);
                Ok(())
            }
        }
    }

    fn ack(&mut self, messages: &[Held]) -> Result<(), Failure> {
        if messages.is_empty() {
            return Ok(());
        }
        messages.iter().for_each(|held| self.window.finish(held));
        self.source.ack(messages, self.window.oldest())
    }

    fn on_destination(&mut self, event: Result<DestinationEvent, Failure>) -> Result<(), Failure> {
        match (event, self.destination.open()) {
            (Ok(DestinationEvent::Connected(destination)), _) => {
                let uri = destination.peer.location.uri.to_string();
                self.link.registration.update(|status| status.destination_uri = uri);
                (self.destination, self.down_since) = (DestinationState::Open(destination), None);
            }
            (Ok(DestinationEvent::Answers(events)), Some(destination)) => {
                let (mut taken, parts) = (Vec::new(), (&mut self.window, &self.source.peer));
                let outcome = destination.take_answers(self.link, parts, events, &mut taken);
                self.link.registration.update(|status| status.forwarded += taken.len() as u64);
                if destination.peer.local_id().and(self.source.peer.local_id()).is_some() {
                    taken.iter().for_each(|held| self.window.finish(held));
                    self.source.advance_offset(self.window.oldest());
                    self.count_done(taken.len());
                } else {
                    self.ack(&taken)?;
                }
                outcome.unwrap_or_else(|failure| self.reconnect(&failure));
            }
            (Ok(DestinationEvent::Answers(_)), None) => unreachable!("only an open destination answers"),
            (Err(failure), _) => self.reconnect(&failure),
        }
        Ok(())
    }

    fn reconnect(&mut self, failure: &Failure) {
        self.window.resend_all();
        self.down_since.get_or_insert_with(Instant::now);
        self.destination = if self.destination.open().is_some_and(|it| it.has_refused_user_id(failure)) {
            DestinationState::connect(self.link, Impersonation::Refused, false)
        } else {
            self.link.registration.set_state(State::Terminated, Some(&failure.to_string()));
            DestinationState::connect(self.link, Impersonation::Unknown, true)
        };
    }

    fn forget_done(&mut self) {
        let Some(destination) = self.destination.open().filter(|_| !self.source.done.is_empty()) else {
            return;
        };
        let done = std::mem::take(&mut self.source.done);
        let outcome = destination.forget(&done).map(|()| destination.peer.flush());
        outcome.unwrap_or_else(|failure| self.reconnect(&failure));
        self.count_done(done.len());
    }

    fn count_done(&mut self, count: usize) {
        self.progress.remaining.iter_mut().for_each(|left| *left = left.saturating_sub(count as u64));
    }

    fn report(&mut self) {
        let (registration, window) = (self.link.registration, &self.window);
        registration.update(|status| {
            (status.pending, status.unroutable) = (window.len() as u64, window.unroutable() as u64);
            (status.backlog, status.remaining) = (self.source.backlog, self.progress.remaining);
        });
        let is_full = window.len() >= self.progress.prefetch.into() || window.bytes() >= reading::MAX_BYTES;
        if let Some((state, reason)) = self.destination.open().and_then(|it| it.state(window, is_full)) {
            registration.set_state(state, reason);
        }
    }
}

async fn demand_changed(has_demand: &mut Option<watch::Receiver<bool>>) {
    if let Some(receiver) = has_demand
        && receiver.changed().await.is_ok()
    {
        return;
    }
    std::future::pending().await
}

async fn sleep_until_given(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}
