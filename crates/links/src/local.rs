//! A session of this broker's engine that behaves as a connection to another broker does.

use bytes::BytesMut;
use leveret_amqp091::{Exception, set_offset};
use leveret_client::{Delivery, Error, Event, Uri};
use leveret_convert::{OpenBatches, SliceConsumer, deliver_slice};
use leveret_model::{
    self as model, Actor, ConnectionId, DeliveryTag, Envelope, ErrorKind, Format, Input, LinkRequest,
    LocalClient, LocalKind, Message, Operation, Reply, Request, RequestHeader, SessionRequest, SourceId,
    StreamDelivery, StreamRecipient, Time,
};
use leveret_node::{Handle, LocalConnection, SessionError};

/// Room for the headers that a queue adds. With more, they would be left out for a client too.
const MAX_PROPERTIES_BYTES: usize = 128_000;

pub(crate) struct LocalSession {
    handle: Handle,
    connection: LocalConnection,
    unsent: Vec<Input<'static>>,
    open_batches: OpenBatches,
    max_body_bytes: u64,
    max_properties_bytes: usize,
}

fn error_of(error: impl Into<SessionError>) -> Error {
    let error = match error.into() {
        SessionError::Closed(error) => error,
        other => ErrorKind::Forced.because(other.to_string()),
    };
    let (ends_connection, exception) = (error.kind.ends_connection(), Exception::from(error));
    let (code, text) = (exception.code as u16, exception.reply_text());
    if ends_connection { Error::ConnectionClosed { code, text } } else { Error::ChannelClosed { code, text } }
}

impl LocalSession {
    /// Only an administrator can define a link, so a user in the URI needs no password. It narrows the permissions.
    pub fn open(handle: &Handle, uri: &Uri) -> Result<Self, Error> {
        let actor = uri.user.clone().map_or(Actor::Operator, Actor::User);
        let client = LocalClient { kind: LocalKind::Link, actor, vhost: uri.vhost.clone() };
        let connection = handle.connect(&client).map_err(|error| match error_of(error) {
            // Only a queue or an exchange that is not found leaves a session to reopen.
            Error::ChannelClosed { code, text } => Error::ConnectionClosed { code, text },
            other => other,
        })?;
        let limits = handle
            .read(|engine| (engine.settings().max_message_size, engine.settings().max_properties_bytes));
        let (max_body_bytes, max_properties_bytes) = limits.map_err(error_of)?;
        Ok(Self {
            max_body_bytes,
            max_properties_bytes,
            handle: handle.clone(),
            connection,
            unsent: Vec::new(),
            open_batches: OpenBatches::default(),
        })
    }

    pub fn id(&self) -> ConnectionId {
        self.connection.id()
    }

    pub fn cluster_name(&self) -> Result<String, Error> {
        self.handle.read(|engine| engine.catalog().cluster_name().into()).map_err(error_of)
    }

    /// What a protocol checks of a client's message. The source may have higher limits, and a link may add headers, so
    /// that no consumer here could take the message.
    pub fn check_size(&self, message: &Envelope<'_>) -> Result<(), Error> {
        let (body, properties) = (message.body.len() as u64, message.properties.len());
        Err(Error::Unsupported(match () {
            () if body > self.max_body_bytes => format!("its {body} bytes are more than max_message_size"),
            () if properties > self.max_properties_bytes => {
                format!("its {properties} bytes of properties do not fit frame_max")
            }
            () => return Ok(()),
        }))
    }

    pub async fn reopen(&mut self) -> Result<(), Error> {
        self.connection.send(Operation::Session(SessionRequest::Close)).map_err(error_of)?;
        self.ask(SessionRequest::Open).await.map(drop)
    }

    pub fn request(&mut self, request: SessionRequest) {
        let wants_reply = match &request {
            SessionRequest::Settle(..) => false,
            SessionRequest::Link(request) => matches!(**request, LinkRequest::Claim(_)),
            _ => true,
        };
        let header = RequestHeader { wants_reply, ..RequestHeader::default() };
        self.unsent.push(Request { header, operation: Operation::Session(request) }.into());
    }

    pub async fn ask(&mut self, request: SessionRequest) -> Result<Reply, Error> {
        self.flush();
        self.connection.ask(request).await.map_err(error_of)
    }

    pub fn flush(&mut self) {
        if !self.unsent.is_empty() {
            // An engine that has stopped says so with the next events.
            _ = self.connection.submit(&mut std::mem::take(&mut self.unsent));
        }
    }

    pub async fn next_events(&mut self) -> Result<Vec<Event>, Error> {
        self.flush();
        let mut events = Vec::new();
        for event in self.connection.next_events().await.map_err(error_of)? {
            events.push(match event {
                model::Event::Deliver { delivery, .. } => Event::Deliver(as_consumed(delivery)),
                model::Event::StreamDelivery { session, delivery } => {
                    let consumer = &mut SliceDeliveries { slice: &delivery, count: 0, events: &mut events };
                    deliver_slice(session, &delivery, &mut self.open_batches, consumer);
                    continue;
                }
                model::Event::Confirm { last, count, outcome, .. } => Event::Confirm { last, count, outcome },
                model::Event::Reply { reply, .. } => Event::Reply(reply),
                model::Event::Cancelled { .. } => Event::Cancelled,
                model::Event::Blocked(reason) => Event::Blocked(reason),
                model::Event::Unblocked => Event::Unblocked,
                _ => continue,
            });
        }
        Ok(events)
    }
}

/// With the headers that any consumer gets. A native part would lack them, so it stays only if there are none.
fn as_consumed(
    model::Delivery { tag, message_id, message, redelivered, annotations }: model::Delivery,
) -> Delivery {
    let (id, envelope) = (Some(SourceId::of(&message, message_id.0)), message.envelope());
    let properties = annotations.map(|it| it.as_properties(&envelope, MAX_PROPERTIES_BYTES));
    let changed = properties.filter(|it| it != envelope.properties).map(|it| with_properties(&envelope, &it));
    Delivery { tag, redelivered, message: changed.unwrap_or(message), id }
}

fn with_properties(message: &Envelope<'_>, properties: &[u8]) -> Message {
    let envelope = Envelope { format: Format::Amqp091, native: &[], properties, ..*message };
    Message::new(&envelope, Time::default(), &mut BytesMut::new())
}

struct SliceDeliveries<'a> {
    slice: &'a StreamDelivery,
    count: u64,
    events: &'a mut Vec<Event>,
}

impl SliceConsumer for SliceDeliveries<'_> {
    fn deliver(&mut self, stored_properties: &[u8], message: &Envelope<'_>) {
        let StreamDelivery { recipient, slice, .. } = self.slice;
        let &StreamRecipient::Consumer { first_tag, redelivered, .. } = recipient else { return };
        let (tag, offset) = (DeliveryTag(first_tag.0 + self.count), slice.first_offset + self.count);
        let mut properties = Vec::new();
        set_offset(stored_properties, Some(offset), &mut properties);
        let (message, id) = (with_properties(message, &properties), Some(SourceId::of(&slice.chunk, offset)));
        self.events.push(Event::Deliver(Delivery { tag, redelivered, message, id }));
        self.count += 1;
    }
}
