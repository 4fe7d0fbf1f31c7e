//! What a client asks of the engine, in no protocol's terms.
//!
//! A connection has sessions. The requests of one session are carried out in order, and one that has to wait
//! for a read from disk holds up only its own session. A request to the connection waits for all before it.

use minicbor::{Decode, Encode};

use crate::client::{Login, Negotiated, Protocol, TlsDetails};
use crate::error::Error;
use crate::ids::DeliveryTag;
use crate::link::LinkRequest;
use crate::message::Envelope;
use crate::mqtt::MqttRequest;
use crate::name::{Arguments, Name};
use crate::publish::{Publish, StoredPublish};
use crate::specs::{Conditions, DestinationKind};
use crate::stream::StreamRequest;

/// A value of the protocol's own. The engine returns it with the request's reply or error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct Token(#[n(0)] pub u32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct RequestHeader {
    /// In a request to the connection, it is a number that no session has.
    #[n(0)]
    pub session: u16,
    #[n(1)]
    pub token: Token,
    #[n(2)]
    pub wants_reply: bool,
    /// An error in this request to a session closes nothing, and comes as `Event::Refused`.
    #[cbor(n(3), default)]
    pub fails_alone: bool,
}

#[derive(Clone, Debug)]
pub struct Request<'a> {
    pub header: RequestHeader,
    pub operation: Operation<'a>,
}

#[derive(Clone, Debug)]
pub enum Operation<'a> {
    /// It is apart from the other requests to a session because it borrows from the read buffer.
    Publish(Publish<'a>),
    Session(SessionRequest),
    Connection(ConnectionRequest),
}

impl Request<'_> {
    /// `None` for a request to the connection.
    #[inline]
    pub fn session(&self) -> Option<u16> {
        (!matches!(self.operation, Operation::Connection(_))).then_some(self.header.session)
    }

    /// The message, if a confirm answers the request in a session that has those.
    pub fn published(&self) -> Option<Envelope<'_>> {
        match &self.operation {
            Operation::Publish(publish) => Some(publish.envelope),
            Operation::Session(SessionRequest::Mqtt(request)) => match &**request {
                MqttRequest::Publish { publish, .. } => Some(publish.message.envelope()),
                _ => None,
            },
            Operation::Session(SessionRequest::Link(request)) => match &**request {
                LinkRequest::Forward(publish, _) => Some(publish.message.envelope()),
                _ => None,
            },
            _ => None,
        }
    }
}

/// A connection from the network begins with `Greet`, `LogIn` and `Open`, in that order.
#[derive(Clone, Debug, Encode, Decode)]
pub enum ConnectionRequest {
    /// The client speaks a known protocol. The reply is `Reply::Greeting`.
    #[n(0)]
    Greet(#[n(0)] Option<Box<TlsDetails>>, #[cbor(n(1), default)] Protocol),
    /// The reply is `Reply::Done` or `Reply::LoginRefused`. On an open connection, it renews the login with a
    /// new secret of the same user.
    #[n(1)]
    LogIn(#[n(0)] Box<Login>),
    #[n(2)]
    Open {
        /// For MQTT it may be empty. The global parameters for certificates and ports then choose, or else the settings.
        #[n(0)]
        vhost: Name,
        #[n(1)]
        negotiated: Negotiated,
    },
    /// Does nothing. It lets the protocol put an answer of its own in order with the engine's.
    #[n(3)]
    Echo,
    /// The client closes the connection. The reply comes once its settlements are durable.
    #[n(4)]
    Close,
    /// The protocol has found an error. The client is told, and has a while to answer with `HangUp`.
    #[n(5)]
    Fail(#[n(0)] Error),
    /// As `Fail`, but the socket is closed without waiting for an answer.
    #[n(6)]
    Abort(#[n(0)] Error),
    /// Closes the socket and tells the client nothing. The text is the cause, for the log.
    #[n(7)]
    HangUp(#[n(0)] String),
    /// Between `LogIn` and `Open`, for a protocol whose client says who it is only after its login. It has no reply.
    #[n(8)]
    Identify {
        #[n(0)]
        client_name: Option<Name>,
        #[n(1)]
        client_properties: Arguments,
    },
}

#[derive(Clone, Debug, Encode, Decode)]
pub enum SessionRequest {
    #[n(0)]
    Open,
    /// Requeues what the session holds, and frees its number. The reply comes once its settlements are
    /// durable. A session that the engine has closed needs this too.
    #[n(1)]
    Close,
    /// Does nothing. It lets the protocol put an answer of its own in order with the engine's.
    #[n(2)]
    Echo,
    /// The protocol has found an error in this session.
    #[n(3)]
    Fail(#[n(0)] Error),
    #[n(4)]
    DeclareExchange(#[n(0)] Box<ExchangeDeclaration>),
    /// Fails unless the exchange exists.
    #[n(5)]
    FindExchange(#[n(0)] Name),
    #[n(6)]
    DeleteExchange {
        #[n(0)]
        name: Name,
        #[n(1)]
        if_unused: bool,
    },
    /// The reply is `Reply::Queue`.
    #[n(7)]
    DeclareQueue(#[n(0)] Box<QueueDeclaration>),
    /// As `DeclareQueue`, for a queue that must exist.
    #[n(8)]
    FindQueue(#[n(0)] QueueRef),
    /// The reply is `Reply::Count`.
    #[n(9)]
    PurgeQueue(#[n(0)] QueueRef),
    /// The reply is `Reply::Count`.
    #[n(10)]
    DeleteQueue(#[n(0)] QueueRef, #[n(1)] Conditions),
    #[n(11)]
    Bind(#[n(0)] Box<BindingRequest>),
    #[n(12)]
    Unbind(#[n(0)] Box<BindingRequest>),
    /// The reply is `Reply::Subscribed`, and `Event::Deliver` follows.
    #[n(13)]
    Subscribe(#[n(0)] Box<Subscription>),
    /// Ends the consumer with this tag. Its deliveries stay with the session.
    #[n(14)]
    Cancel(#[n(0)] Name),
    #[n(15)]
    SetCredit(#[n(0)] CreditScope, #[n(1)] Credit),
    /// Takes one message. The reply is `Reply::Message` or `Reply::Empty`.
    #[n(16)]
    Get {
        #[n(0)]
        queue: QueueRef,
        #[n(1)]
        no_ack: bool,
    },
    #[n(17)]
    Settle(#[n(0)] TagRange, #[n(1)] Disposition),
    /// Requeues all deliveries as closing the session would, even within a transaction.
    #[n(18)]
    Recover,
    /// From now on each publish is answered by `Event::Confirm`.
    #[n(19)]
    EnableConfirms,
    /// From now on publishes and settlements wait for `Commit`.
    #[n(20)]
    EnableTransactions,
    #[n(21)]
    Commit,
    #[n(22)]
    Rollback,
    #[n(23)]
    Stream(#[n(0)] Box<StreamRequest>),
    /// Fails unless the user may publish to the exchange, and that exists. A routing key is checked too, and for the
    /// default exchange it must name a queue or a live reply address.
    #[n(24)]
    FindTarget {
        #[n(0)]
        exchange: Name,
        #[n(1)]
        routing_key: Option<Name>,
    },
    /// The reply is `Reply::QueueDescription`. It may be another connection's exclusive queue, or a reply address.
    #[n(25)]
    DescribeQueue(#[n(0)] QueueRef),
    /// The reply is `Reply::Bindings`, for the bindings with these ends and this routing key.
    #[n(26)]
    ListBindings(#[n(0)] Box<BindingRequest>),
    /// For the consumer with this tag, if there is one that [has grants](Subscription::has_grants). Any reply is
    /// `Event::Credit`, and a drain always has one.
    #[n(27)]
    Grant(#[n(0)] Name, #[n(1)] Grant),
    /// Adds headers to an unsettled delivery's message, in its queue alone. Its later deliveries have them, and so has
    /// its dead letter. Their names begin with `x-`.
    #[n(28)]
    Annotate(#[n(0)] DeliveryTag, #[n(1)] Arguments),
    /// Commits a transaction that the protocol has gathered, all of it or none. Its publishes get no confirms. The reply
    /// is `Reply::Done`.
    #[n(29)]
    CommitWhole(#[n(0)] Box<Transaction>),
    #[n(30)]
    Mqtt(#[n(0)] Box<MqttRequest>),
    /// Declares the queue unless one has its name, whatever that one's properties. It is cheap enough to precede each
    /// read's publishes. The reply is `Reply::Done`.
    #[n(31)]
    EnsureQueue(#[n(0)] Box<QueueDeclaration>),
    /// As `Echo`, but the reply comes once the settlements before it are durable.
    #[n(32)]
    AwaitDurable,
    #[n(33)]
    Link(#[n(0)] Box<LinkRequest>),
}

impl SessionRequest {
    /// Roughly the memory that it takes beside its own size.
    pub fn heap_bytes(&self) -> usize {
        /// A box, and three names of the usual greatest length.
        const NAMES: usize = 1000;
        match self {
            Self::DeclareExchange(declaration) => NAMES + declaration.arguments.len(),
            Self::DeclareQueue(declaration) | Self::EnsureQueue(declaration) => {
                NAMES + declaration.arguments.len()
            }
            Self::Bind(binding) | Self::Unbind(binding) | Self::ListBindings(binding) => {
                NAMES + binding.arguments.len()
            }
            Self::Subscribe(subscription) => NAMES + subscription.arguments.len(),
            Self::Stream(request) => request.heap_bytes(),
            Self::Mqtt(request) => request.bytes(),
            Self::Link(request) => request.bytes(),
            Self::CommitWhole(transaction) => transaction.bytes(),
            Self::Annotate(_, headers) => headers.len(),
            Self::FindTarget { exchange, routing_key } => {
                exchange.len() + routing_key.as_ref().map_or(0, |key| key.len())
            }
            Self::Fail(error) => error.reason.len(),
            Self::FindExchange(name)
            | Self::DeleteExchange { name, .. }
            | Self::Cancel(name)
            | Self::Grant(name, _)
            | Self::DescribeQueue(QueueRef::Named(name))
            | Self::FindQueue(QueueRef::Named(name))
            | Self::PurgeQueue(QueueRef::Named(name))
            | Self::DeleteQueue(QueueRef::Named(name), _)
            | Self::Get { queue: QueueRef::Named(name), .. } => size_of::<Name>() + name.len(),
            _ => 0,
        }
    }
}

#[derive(Clone, Debug, Encode, Decode)]
pub enum QueueRef {
    #[n(0)]
    Named(#[n(0)] Name),
    /// The queue that the session declared last. A client can use it before it has heard a generated name.
    #[n(1)]
    LastDeclared,
}

#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct ExchangeDeclaration {
    #[n(0)]
    pub name: Name,
    #[n(1)]
    pub kind: Name,
    #[n(2)]
    pub durable: bool,
    #[n(3)]
    pub auto_delete: bool,
    #[n(4)]
    pub internal: bool,
    #[n(5)]
    pub arguments: Arguments,
}

#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct QueueDeclaration {
    /// If it is empty, the engine generates a name.
    #[n(0)]
    pub name: Name,
    #[n(1)]
    pub durable: bool,
    #[n(2)]
    pub exclusive: bool,
    #[n(3)]
    pub auto_delete: bool,
    #[n(4)]
    pub arguments: Arguments,
}

/// A binding, by the names of its ends.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct BindingRequest {
    #[n(0)]
    pub source: Name,
    /// `None` is the queue that the session declared last. An empty routing key then stands for its name.
    #[n(1)]
    pub destination: Option<Name>,
    #[n(2)]
    pub destination_kind: DestinationKind,
    #[n(3)]
    pub routing_key: Name,
    #[n(4)]
    pub arguments: Arguments,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Subscription {
    #[n(0)]
    pub queue: QueueRef,
    /// Names the consumer within its session. Without one, the engine generates it.
    #[n(1)]
    pub tag: Option<Name>,
    /// Each message is settled as it is delivered.
    #[n(2)]
    pub no_ack: bool,
    #[n(3)]
    pub exclusive: bool,
    #[n(4)]
    pub arguments: Arguments,
    /// It gets only what `SessionRequest::Grant` allows. On a stream it then needs no prefetch, and `no_ack` is ignored.
    #[cbor(n(5), default)]
    pub has_grants: bool,
}

/// Credit that settling does not give back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Grant {
    /// How many messages the consumer may get in all, counted from its start.
    #[n(0)]
    pub limit: u64,
    /// As soon as no message is left for it, the rest of the credit counts as used.
    #[n(1)]
    pub drains: bool,
}

#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Transaction {
    #[n(0)]
    pub publishes: Vec<StoredPublish>,
    /// Each with the number of the connection's session that holds the delivery.
    #[n(1)]
    pub settlements: Vec<(u16, DeliveryTag, Disposition)>,
    /// For some of those deliveries, what `SessionRequest::Annotate` would add.
    #[cbor(n(2), default)]
    pub annotations: Vec<(u16, DeliveryTag, Arguments)>,
}

impl Transaction {
    /// What a publish or a settlement counts for beside its message.
    pub const OVERHEAD_BYTES: usize = 128;
    /// A protocol refuses what would make it larger, unless that is its first message. It crosses a cluster as one request.
    pub const MAX_BYTES: usize = 32 << 20;

    /// It takes time in proportion to the publishes.
    pub fn bytes(&self) -> usize {
        let messages = self.publishes.iter().map(|it| it.message.encoded_len()).sum::<usize>();
        let annotations = self.annotations.iter().map(|(.., headers)| headers.len()).sum::<usize>();
        messages + annotations + Self::OVERHEAD_BYTES * (self.publishes.len() + self.settlements.len())
    }
}

/// How many deliveries may be unsettled at once. Settling one makes room for the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct Credit(#[n(0)] pub u32);

impl Credit {
    pub const UNLIMITED: Self = Self(u32::MAX);

    /// RabbitMQ's prefetch count, in which 0 is no limit.
    pub fn from_prefetch(count: u16) -> Self {
        if count == 0 { Self::UNLIMITED } else { Self(count.into()) }
    }

    pub fn to_prefetch(self) -> u16 {
        self.0.try_into().unwrap_or(0)
    }
}

impl Default for Credit {
    fn default() -> Self {
        Self::UNLIMITED
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum CreditScope {
    /// All the session's consumers together.
    #[n(0)]
    Session,
    /// Each consumer that the session starts from now on.
    #[n(1)]
    NewConsumers,
    /// Each of those, and each that is running.
    #[n(2)]
    AllConsumers,
}

/// Some of a session's unsettled deliveries, by their tags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum TagRange {
    #[n(0)]
    One(#[n(0)] DeliveryTag),
    /// This one and all before it.
    #[n(1)]
    Through(#[n(0)] DeliveryTag),
    #[n(2)]
    All,
}

/// What a consumer has made of a delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Disposition {
    /// The message is done, and leaves the queue.
    #[n(0)]
    Accepted,
    /// The message cannot be processed, and is dead-lettered.
    #[n(1)]
    Rejected,
    /// The attempt has failed. The message is requeued, after the queue's retry delay if it has one.
    #[n(2)]
    Failed,
    /// The message was not tried. It is requeued at once, and no failure is counted.
    #[n(3)]
    Released,
    /// The protocol cannot give the message to its client. It is dead-lettered, or else kept as undelivered.
    #[n(4)]
    Undeliverable,
}
