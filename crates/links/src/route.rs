//! What is particular to one link.

use std::borrow::Cow;
use std::time::Duration;

use leveret_client::{Error, Uri};
use leveret_model::{Arguments, BindingRequest, Envelope, Name};

use crate::peer::{Location, Peer};

pub(crate) trait Route: Sync {
    /// Declares what the link needs, each time that it has connected. Returns what to consume.
    fn prepare_source(&self, source: &mut Peer) -> impl Future<Output = Result<SourceQueue, Error>> + Send;

    fn prepare_destination(&self, _destination: &mut Peer) -> impl Future<Output = Result<(), Error>> + Send {
        async { Ok(()) }
    }

    /// Without a result, the message is acked and goes nowhere.
    fn address<'a>(
        &'a self,
        message: &Envelope<'a>,
        redelivered: bool,
        ends: Ends<'_>,
    ) -> Option<Addressed<'a>>;
}

pub(crate) struct SourceQueue {
    pub name: Name,
    pub consumer_tag: Name,
    pub consumer_arguments: Arguments,
    /// The queue has this, and the link keeps it so.
    pub binding: Option<BindingRequest>,
}

#[derive(Clone, Copy)]
pub(crate) struct Ends<'a> {
    pub source: &'a Location,
    pub destination: &'a Location,
}

/// A message as it is to be published.
pub(crate) struct Addressed<'a> {
    pub exchange: &'a [u8],
    pub routing_key: &'a [u8],
    pub properties: Cow<'a, [u8]>,
}

#[derive(Clone, Debug)]
pub(crate) struct LinkSettings {
    /// Each list has at least one. They are tried in turn.
    pub source_uris: Vec<Uri>,
    pub destination_uris: Vec<Uri>,
    /// What other brokers show as the name of its connections.
    pub connection_name: String,
    /// Tells its source from others that a link of the same name has had, such as the queue's name.
    pub source_name: String,
    pub prefetch: u16,
    /// Without one, it connects again only when an operator restarts it.
    pub reconnect_delay: Option<Duration>,
    pub on_unroutable: OnUnroutable,
    pub end: End,
}

/// What to do with a message for which the destination has no route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnUnroutable {
    /// It is published as any client's, and not `mandatory`.
    Accept,
    /// It stays unacked and is offered again, while messages with other routes go on.
    Hold,
    /// The destination's queue is gone, and is to be declared again.
    Reconnect,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum End {
    #[default]
    Never,
    /// Once it has moved as many messages as the queue had when the link connected.
    AfterQueueLength,
    After(u64),
}
