//! A link's publisher: how much it sends at once, and what it makes of each answer.

use std::collections::BTreeSet;

use bytes::BytesMut;
use leveret_client::{Error, Event};
use leveret_model::{
    Envelope, Format, LinkRequest, LinkSource, Name, Properties, Publish, PublishOutcome, RECEIPT_TO,
    SessionRequest, SourceId, StoredPublish, TableBuf, Value,
};
use tokio::time::Instant;

use crate::State;
use crate::link::Link;
use crate::peer::{Failure, Peer};
use crate::retries::{Retries, Trouble};
use crate::route::{Addressed, Ends, OnUnroutable, Route};
use crate::window::{Held, Window};

const END: &str = "destination";
/// Has the `user_id` of a message if the link's user may not publish with that.
const ORIGINAL_USER_ID: &str = "x-original-user-id";
const MAX_FORGOTTEN_AT_ONCE: usize = 200;
const ARENA_BYTES: usize = 64 << 10;

/// Whether the link's user may publish messages with the `user_id` of others.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Impersonation {
    #[default]
    Unknown,
    /// One such message is on its way alone, since a refusal closes the channel.
    Trying,
    Allowed,
    Refused,
}

pub(crate) struct Destination {
    pub peer: Peer,
    claim: Option<Name>,
    pub impersonation: Impersonation,
    published: u64,
    /// How many publishes may be unconfirmed. It begins at one, also after a refusal, and grows with each that is
    /// taken. So a message that closes the channel soon goes first, and leaves no others in doubt.
    allowance: usize,
    retries: Retries,
    /// The exchanges and keys of the messages that are held as unroutable, which later ones must not overtake.
    unroutable: BTreeSet<(Name, Name)>,
    alarm: Option<String>,
    arena: BytesMut,
}

impl Destination {
    pub async fn open(link: &Link<'_, impl Route>, impersonation: Impersonation) -> Result<Self, Failure> {
        let mut peer = link.connect(&link.settings.destination_uris, END).await?;
        let claim = peer.is_leveret().then(|| link.unique_name(END));
        let prepare = async {
            link.route.prepare_destination(&mut peer).await?;
            if let Some(name) = claim.clone() {
                peer.ask(SessionRequest::Link(LinkRequest::Claim(name).into())).await?;
            }
            peer.ask(SessionRequest::EnableConfirms).await
        };
        prepare.await.map_err(|cause| Failure::of(END, &peer.location.uri, cause))?;
        Ok(Self {
            peer,
            claim,
            impersonation,
            published: 0,
            allowance: 1,
            retries: Retries::default(),
            unroutable: BTreeSet::new(),
            alarm: None,
            arena: BytesMut::new(),
        })
    }

    fn failure(&self, cause: Error) -> Failure {
        Failure::of(END, &self.peer.location.uri, cause)
    }

    /// Whether it has failed because it must leave out `user_id`.
    pub fn has_refused_user_id(&self, failure: &Failure) -> bool {
        self.impersonation == Impersonation::Trying && failure.cause.to_string().contains("user_id")
    }

    /// `None` while answers are awaited, as a retry must know of them all.
    pub fn retry_at(&self, window: &Window) -> Option<Instant> {
        self.retries.due_at().filter(|_| window.unconfirmed() == 0)
    }

    /// Publishes what the destination has room for. Returns the messages that the route has dropped.
    pub fn send(
        &mut self,
        link: &Link<'_, impl Route>,
        window: &mut Window,
        source: &Peer,
    ) -> Result<Vec<Held>, Failure> {
        let is_retry_due = self.retries.due_at().is_some_and(|at| at <= Instant::now());
        if is_retry_due && window.unconfirmed() == 0 {
            self.begin_retry(window)?;
        } else if is_retry_due || window.has_refused() {
            return Ok(Vec::new());
        }
        let mut dropped = Vec::new();
        while window.unconfirmed() < self.allowance
            && self.alarm.is_none()
            && self.impersonation != Impersonation::Trying
            && let Some(held) = window.next_unsent()
        {
            let message = held.message.envelope();
            let ends = Ends { source: &source.location, destination: &self.peer.location };
            let Some(mut addressed) = link.route.address(&message, held.redelivered, ends) else {
                dropped.push(held);
                continue;
            };
            if !self.unroutable.is_empty() && self.unroutable.contains(&route_of(&addressed)) {
                window.hold_unroutable([held]);
                continue;
            }
            let is_foreign =
                self.impersonation != Impersonation::Allowed && self.has_foreign_user_id(&addressed);
            if is_foreign && self.impersonation == Impersonation::Refused {
                addressed.properties = without_user_id(&addressed.properties).into();
            } else if is_foreign && window.unconfirmed() > 0 {
                window.put_back(held);
                break;
            }
            let from = match source.local_id().filter(|_| self.peer.local_id().is_some()) {
                Some(holder) => LinkSource::Local(holder, held.tag),
                None => LinkSource::Remote(held.id),
            };
            let publish =
                self.publish_of(&message, &addressed, link.settings.on_unroutable != OnUnroutable::Accept);
            if let Err(cause) = self.peer.forward(publish, from) {
                self.retries
                    .note(held.tag, || Trouble::Unroutable(format!("a message cannot be sent: {cause}")));
                self.unroutable.insert(route_of(&addressed));
                window.hold_unroutable([held]);
                continue;
            }
            if is_foreign && self.impersonation == Impersonation::Unknown {
                self.impersonation = Impersonation::Trying;
            }
            self.published += 1;
            window.sent(self.published, held);
        }
        self.peer.flush();
        Ok(dropped)
    }

    fn begin_retry(&mut self, window: &mut Window) -> Result<(), Failure> {
        if let Some(name) = self.claim.clone().filter(|_| window.has_refused()) {
            self.request(LinkRequest::Claim(name))?;
        }
        window.resend_all();
        self.unroutable.clear();
        self.retries.begin();
        Ok(())
    }

    fn has_foreign_user_id(&self, message: &Addressed<'_>) -> bool {
        let user_id = Properties::trusted(&message.properties).user_id;
        user_id.is_some() && user_id != self.peer.location.uri.user.as_deref()
    }

    fn publish_of(&mut self, message: &Envelope<'_>, to: &Addressed<'_>, mandatory: bool) -> StoredPublish {
        let mut publish =
            Publish { mandatory, ..Publish::new(to.exchange, to.routing_key, &to.properties, message.body) };
        publish.envelope.body_owner = message.body_owner;
        // A consumer of AMQP 1.0 sees new headers beside the message's own bytes, but no other change.
        let beside_headers = |properties| Properties { headers: None, ..Properties::trusted(properties) };
        if message.format == Format::Amqp10
            && beside_headers(&to.properties) == beside_headers(message.properties)
        {
            (publish.envelope.format, publish.envelope.native) = (message.format, message.native);
        }
        if self.arena.capacity() < publish.envelope.arena_bytes() {
            self.arena = BytesMut::with_capacity(ARENA_BYTES);
        }
        StoredPublish::new(&publish, &mut self.arena)
    }

    fn request(&mut self, request: LinkRequest) -> Result<(), Failure> {
        self.peer.request(SessionRequest::Link(request.into())).map_err(|cause| self.failure(cause))
    }

    pub fn forget(&mut self, ids: &[SourceId]) -> Result<(), Failure> {
        let ids = if self.claim.is_some() { ids } else { &[] };
        // Each fits the smallest frame.
        ids.chunks(MAX_FORGOTTEN_AT_ONCE).try_for_each(|some| self.request(LinkRequest::Forget(some.into())))
    }

    /// `None` while it is not known whether the destination takes the messages that the link has.
    pub fn state(&mut self, window: &Window, is_full: bool) -> Option<(State, Option<&str>)> {
        self.retries.end_if_over(window);
        Some(match (&self.alarm, self.retries.trouble()) {
            (Some(alarm), _) => (State::Blocked, Some(alarm)),
            (_, Some(Trouble::Full)) => {
                (State::Blocked, Some("the destination refuses messages, as a full queue does"))
            }
            (_, Some(Trouble::Unroutable(reason))) => {
                (if is_full { State::Blocked } else { State::Running }, Some(reason))
            }
            _ if self.allowance == 1 && window.len() > 0 => return None,
            _ => (State::Running, None),
        })
    }

    /// None is lost if the future is dropped.
    pub async fn next_events(&mut self) -> Result<Vec<Event>, Failure> {
        self.peer.next_events().await.map_err(|cause| self.failure(cause))
    }

    /// Adds the messages that it has taken to `taken`, also if it fails.
    pub fn take_answers(
        &mut self,
        link: &Link<'_, impl Route>,
        (window, source): (&mut Window, &Peer),
        events: Vec<Event>,
        taken: &mut Vec<Held>,
    ) -> Result<(), Failure> {
        let (on_unroutable, mut has_lost_queue) = (link.settings.on_unroutable, false);
        for event in events {
            let (answered, outcome) = match event {
                Event::Confirm { last, count, outcome } => (window.answered(last, count), outcome),
                Event::Blocked(reason) => {
                    self.alarm = Some(format!("the destination has an alarm: {reason}"));
                    continue;
                }
                Event::Unblocked => {
                    self.alarm = None;
                    continue;
                }
                _ => continue,
            };
            if self.impersonation == Impersonation::Trying {
                // A session that refuses all publishes has not looked at this one.
                let is_known = outcome != PublishOutcome::Refused;
                self.impersonation = if is_known { Impersonation::Allowed } else { Impersonation::Unknown };
            }
            if outcome.is_taken(on_unroutable != OnUnroutable::Accept) {
                self.allowance = self.allowance.saturating_add(answered.len());
                self.retries.note_room();
                taken.extend(answered);
            } else if matches!(outcome, PublishOutcome::QueueFull | PublishOutcome::Refused) {
                answered.iter().for_each(|held| self.retries.note(held.tag, || Trouble::Full));
                self.allowance = 1;
                window.refuse(answered);
            } else {
                has_lost_queue |=
                    (outcome, on_unroutable) == (PublishOutcome::Unroutable, OnUnroutable::Reconnect);
                self.allowance = self.allowance.saturating_add(answered.len());
                self.hold_unroutable(link, source, &answered, outcome);
                window.hold_unroutable(answered);
            }
        }
        if has_lost_queue {
            Err(self.failure(Error::Unsupported("its queue was deleted".into())))
        } else {
            Ok(())
        }
    }

    fn hold_unroutable(
        &mut self,
        link: &Link<'_, impl Route>,
        source: &Peer,
        messages: &[Held],
        outcome: PublishOutcome,
    ) {
        for Held { tag, message, redelivered, .. } in messages {
            let ends = Ends { source: &source.location, destination: &self.peer.location };
            let Some((exchange, key)) =
                link.route.address(&message.envelope(), *redelivered, ends).as_ref().map(route_of)
            else {
                continue;
            };
            let reason = || match (outcome, &self.peer.location.uri.amqp10_address) {
                (_, Some(address)) => format!("the destination has no route from '{address}'"),
                (PublishOutcome::NoReceiptQueue, None) => {
                    format!("the destination lacks the queue in a message's {RECEIPT_TO}")
                }
                _ => format!("exchange '{exchange}' at the destination has no route for '{key}'"),
            };
            self.retries.note(*tag, || Trouble::Unroutable(reason()));
            self.unroutable.insert((exchange, key));
        }
    }
}

fn route_of(message: &Addressed<'_>) -> (Name, Name) {
    (message.exchange.into(), message.routing_key.into())
}

fn without_user_id(properties: &[u8]) -> Vec<u8> {
    let properties = Properties::trusted(properties);
    let others =
        properties.headers.unwrap_or_default().entries().filter(|it| it.name != ORIGINAL_USER_ID.as_bytes());
    let headers = others
        .collect::<TableBuf>()
        .with(ORIGINAL_USER_ID, Value::Text(properties.user_id.unwrap_or_default()));
    Properties { user_id: None, headers: Some(headers.as_table()), ..properties }.encode()
}
