//! What a client asks of the engine, in no protocol's terms.
//!
//! A connection has sessions. The requests of one session are carried out in order, and one that has to wait
//! for a read from disk holds up only its own session. A request to the connection waits for all before it.

use crate::client::{Login, Negotiated, TlsDetails};
use crate::error::Error;
use crate::ids::DeliveryTag;
use crate::name::{Arguments, Name};
use crate::publish::Publish;
use crate::specs::{Conditions, DestinationKind};

/// A value of the protocol's own. The engine returns it with the request's reply or error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Token(pub u32);

#[derive(Clone, Copy, Debug, Default)]
pub struct RequestHeader {
    /// Ignored in a request to the connection.
    pub session: u16,
    pub token: Token,
    pub wants_reply: bool,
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
}

/// A connection from the network begins with `Greet`, `LogIn` and `Open`, in that order.
#[derive(Clone, Debug)]
pub enum ConnectionRequest {
    /// The client speaks a known protocol. The reply is `Reply::Greeting`.
    Greet(Option<Box<TlsDetails>>),
    /// The reply is `Reply::Done` or `Reply::LoginRefused`.
    LogIn(Box<Login>),
    Open {
        vhost: Name,
        negotiated: Negotiated,
    },
    /// Does nothing. It lets the protocol put an answer of its own in order with the engine's.
    Echo,
    /// The client closes the connection. The reply comes once its settlements are durable.
    Close,
    /// The protocol has found an error. The client is told, and has a while to answer with `HangUp`.
    Fail(Error),
    /// As `Fail`, but the socket is closed without waiting for an answer.
    Abort(Error),
    /// Closes the socket and tells the client nothing. The text is the cause, for the log.
    HangUp(String),
}

#[derive(Clone, Debug)]
pub enum SessionRequest {
    Open,
    /// Requeues what the session holds, and frees its number. The reply comes once its settlements are
    /// durable. A session that the engine has closed needs this too.
    Close,
    /// Does nothing. It lets the protocol put an answer of its own in order with the engine's.
    Echo,
    /// The protocol has found an error in this session.
    Fail(Error),
    DeclareExchange(Box<ExchangeDeclaration>),
    /// Fails unless the exchange exists.
    FindExchange(Name),
    DeleteExchange {
        name: Name,
        if_unused: bool,
    },
    /// The reply is `Reply::Queue`.
    DeclareQueue(Box<QueueDeclaration>),
    /// As `DeclareQueue`, for a queue that must exist.
    FindQueue(QueueRef),
    /// The reply is `Reply::Count`.
    PurgeQueue(QueueRef),
    /// The reply is `Reply::Count`.
    DeleteQueue(QueueRef, Conditions),
    Bind(Box<BindingRequest>),
    Unbind(Box<BindingRequest>),
    /// The reply is `Reply::Subscribed`, and `Event::Deliver` follows.
    Subscribe(Box<Subscription>),
    /// Ends the consumer with this tag. Its deliveries stay with the session.
    Cancel(Name),
    SetCredit(CreditScope, Credit),
    /// Takes one message. The reply is `Reply::Message` or `Reply::Empty`.
    Get {
        queue: QueueRef,
        no_ack: bool,
    },
    Settle(TagRange, Disposition),
    /// Requeues all deliveries as closing the session would, even within a transaction.
    Recover,
    /// From now on each publish is answered by `Event::Confirm`.
    EnableConfirms,
    /// From now on publishes and settlements wait for `Commit`.
    EnableTransactions,
    Commit,
    Rollback,
}

impl SessionRequest {
    /// Roughly the memory that it takes beside its own size.
    pub fn heap_bytes(&self) -> usize {
        /// A box, and three names of the usual greatest length.
        const NAMES: usize = 1000;
        match self {
            Self::DeclareExchange(declaration) => NAMES + declaration.arguments.len(),
            Self::DeclareQueue(declaration) => NAMES + declaration.arguments.len(),
            Self::Bind(binding) | Self::Unbind(binding) => NAMES + binding.arguments.len(),
            Self::Subscribe(subscription) => NAMES + subscription.arguments.len(),
            Self::Fail(error) => error.reason.len(),
            Self::FindExchange(name)
            | Self::DeleteExchange { name, .. }
            | Self::Cancel(name)
            | Self::FindQueue(QueueRef::Named(name))
            | Self::PurgeQueue(QueueRef::Named(name))
            | Self::DeleteQueue(QueueRef::Named(name), _)
            | Self::Get { queue: QueueRef::Named(name), .. } => size_of::<Name>() + name.len(),
            _ => 0,
        }
    }
}

#[derive(Clone, Debug)]
pub enum QueueRef {
    Named(Name),
    /// The queue that the session declared last. A client can use it before it has heard a generated name.
    LastDeclared,
}

#[derive(Clone, Debug, Default)]
pub struct ExchangeDeclaration {
    pub name: Name,
    pub kind: Name,
    pub durable: bool,
    pub auto_delete: bool,
    pub internal: bool,
    pub arguments: Arguments,
}

#[derive(Clone, Debug, Default)]
pub struct QueueDeclaration {
    /// If it is empty, the engine generates a name.
    pub name: Name,
    pub durable: bool,
    pub exclusive: bool,
    pub auto_delete: bool,
    pub arguments: Arguments,
}

/// A binding, by the names of its ends.
#[derive(Clone, Debug, Default)]
pub struct BindingRequest {
    pub source: Name,
    /// `None` is the queue that the session declared last. An empty routing key then stands for its name.
    pub destination: Option<Name>,
    pub destination_kind: DestinationKind,
    pub routing_key: Name,
    pub arguments: Arguments,
}

#[derive(Clone, Debug)]
pub struct Subscription {
    pub queue: QueueRef,
    /// Names the consumer within its session. Without one, the engine generates it.
    pub tag: Option<Name>,
    /// Each message is settled as it is delivered.
    pub no_ack: bool,
    pub exclusive: bool,
    pub arguments: Arguments,
}

/// How many deliveries may be unsettled at once. Settling one makes room for the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Credit(pub u32);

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CreditScope {
    /// All the session's consumers together.
    Session,
    /// Each consumer that the session starts from now on.
    NewConsumers,
    /// Each of those, and each that is running.
    AllConsumers,
}

/// Some of a session's unsettled deliveries, by their tags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TagRange {
    One(DeliveryTag),
    /// This one and all before it.
    Through(DeliveryTag),
    All,
}

/// What a consumer has made of a delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposition {
    /// The message is done, and leaves the queue.
    Accepted,
    /// The message cannot be processed, and is dead-lettered.
    Rejected,
    /// The attempt has failed. The message is requeued, after the queue's retry delay if it has one.
    Failed,
    /// The message was not tried. It is requeued at once, and no failure is counted.
    Released,
}
