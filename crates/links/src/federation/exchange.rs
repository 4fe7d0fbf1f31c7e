//! The route of a federated exchange's link: from a durable queue that it has on the upstream.
//!
//! The names and arguments there are RabbitMQ's. So a Leveret that takes a RabbitMQ's place under the same cluster name
//! goes on with the messages that have waited for it.

use leveret_client::Error;
use leveret_model::federation::INTERNAL_PURPOSE;
use leveret_model::{
    Arguments, Envelope, ExchangeDeclaration, ExchangeDefinition, Name, QueueDeclaration, SessionRequest,
    TableBuf, Value,
};
use tracing::warn;

use super::bindings::Bindings;
use super::headers;
use super::link::Federation;
use super::upstream::QueueType;
use crate::peer::{Peer, unique_name};
use crate::route::{Addressed, Ends, Route, SourceQueue};

/// It leaves room for the suffix of an internal exchange.
const MAX_QUEUE_NAME_BYTES: usize = 253;

pub(super) struct ExchangeRoute<'a> {
    pub federation: &'a Federation,
    pub exchange: &'a ExchangeDefinition,
    /// Without them, the link only takes what is left in its queue.
    pub bindings: Option<&'a Bindings<'a>>,
}

impl ExchangeRoute<'_> {
    pub fn queue_name(&self, upstream: &Peer) -> Name {
        let Federation { source, cluster_name, cluster_id, vhost, name, .. } = self.federation;
        let own = &*self.exchange.name;
        let mut queue = [b"federation: ", &**source, b" -> ", cluster_name.as_bytes()].concat();
        if upstream.location.uri.vhost != *vhost {
            queue.extend([b":", &**vhost, b":", own].concat());
        } else if own != &**source {
            queue.extend([b":", own].concat());
        }
        if queue.len() <= MAX_QUEUE_NAME_BYTES {
            return queue[..].into();
        }
        let (long, unique) = (String::from_utf8_lossy(&queue), unique_name(cluster_id, name, "queue"));
        let kept = long.floor_char_boundary(MAX_QUEUE_NAME_BYTES - unique.len());
        [&long[..kept], &unique].concat().as_str().into()
    }

    fn queue_arguments(&self) -> Arguments {
        let keys = &self.federation.upstream.keys;
        let integer = |number: u64| Value::Integer(number.try_into().unwrap_or(i64::MAX));
        let kind = match keys.queue_type {
            QueueType::Classic => "classic",
            QueueType::Quorum => "quorum",
        };
        let arguments = TableBuf::of_present([
            ("x-expires", keys.expires.map(|ms| integer(ms.get()))),
            ("x-message-ttl", keys.message_ttl.map(integer)),
            (INTERNAL_PURPOSE, Some(Value::text("federation"))),
            ("x-queue-type", Some(Value::text(kind))),
        ]);
        arguments.as_table().into()
    }

    /// A queue with other arguments stays as it is, since deleting it would lose its messages.
    async fn declare_queue(&self, peer: &mut Peer, queue: &Name) -> Result<(), Error> {
        let arguments = self.queue_arguments();
        let declaration = QueueDeclaration {
            name: queue.clone(),
            durable: true,
            arguments: arguments.clone(),
            ..Default::default()
        };
        let declare = SessionRequest::DeclareQueue(declaration.into());
        if peer.ask_unless(Error::PRECONDITION_FAILED, declare).await?.is_none() {
            // If there is no such queue, this fails with the real cause.
            peer.ensure_queue(queue, &arguments).await?;
            let (link, queue) = (self.federation.name.to_string(), queue.to_string());
            warn!(link, queue, "the upstream's queue keeps its earlier expires, message-ttl and queue-type");
        }
        Ok(())
    }

    async fn declare_exchange(&self, peer: &mut Peer) -> Result<(), Error> {
        let name = self.federation.source.clone();
        if peer.ask_unless(Error::NOT_FOUND, SessionRequest::FindExchange(name.clone())).await?.is_none() {
            let &ExchangeDefinition { kind, durable, auto_delete, internal, ref arguments, .. } =
                self.exchange;
            let (kind, arguments) = (kind.name().into(), arguments.clone());
            let declaration = ExchangeDeclaration { name, kind, durable, auto_delete, internal, arguments };
            peer.ask(SessionRequest::DeclareExchange(declaration.into())).await?;
        }
        Ok(())
    }
}

impl Route for ExchangeRoute<'_> {
    async fn prepare_source(&self, peer: &mut Peer) -> Result<SourceQueue, Error> {
        let name = self.queue_name(peer);
        if let Some(bindings) = self.bindings {
            self.declare_queue(peer, &name).await?;
            self.declare_exchange(peer).await?;
            bindings.replace(peer, &name).await?;
        }
        let consumer_tag = self.federation.consumer_tag.clone();
        Ok(SourceQueue { name, consumer_tag, consumer_arguments: Arguments::default(), binding: None })
    }

    fn address<'a>(
        &'a self,
        message: &Envelope<'a>,
        redelivered: bool,
        ends: Ends<'_>,
    ) -> Option<Addressed<'a>> {
        let (Federation { source, upstream, .. }, headers) = (self.federation, message.headers());
        // An upstream without `x-federation-upstream` has not checked this.
        ends.destination.site().may_receive(headers, upstream.max_hops()).then(|| {
            let headers = headers::from_exchange(headers, ends.source, source, redelivered);
            let properties = headers::properties_with(message, &headers, upstream.keys.trust_user_id).into();
            Addressed { exchange: &self.exchange.name, routing_key: message.routing_key, properties }
        })
    }
}
