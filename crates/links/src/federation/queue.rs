//! The route of a federated queue's link: from a queue of the upstream, which its own consumers share.

use leveret_client::Error;
use leveret_model::{Envelope, QueueDeclaration, QueueDefinition, SessionRequest, TableBuf, Value};

use super::headers;
use super::link::Federation;
use crate::peer::{Peer, find_queue};
use crate::route::{Addressed, Ends, Route, SourceQueue};

/// Below that of an ordinary consumer, so that the upstream serves its own first.
const CONSUMER_PRIORITY: i64 = -1;

pub(super) struct QueueRoute<'a> {
    pub federation: &'a Federation,
    pub queue: &'a QueueDefinition,
}

impl Route for QueueRoute<'_> {
    async fn prepare_source(&self, peer: &mut Peer) -> Result<SourceQueue, Error> {
        let name = self.federation.source.clone();
        if peer.ask_unless(Error::NOT_FOUND, find_queue(&name)).await?.is_none() {
            let &QueueDefinition { durable, auto_delete, ref arguments, .. } = self.queue;
            let (name, arguments) = (name.clone(), arguments.clone());
            let declaration = QueueDeclaration { name, durable, exclusive: false, auto_delete, arguments };
            peer.ask(SessionRequest::DeclareQueue(declaration.into())).await?;
        }
        let consumer_arguments =
            TableBuf::of([("x-priority", Value::Integer(CONSUMER_PRIORITY))]).as_table().into();
        Ok(SourceQueue {
            name,
            consumer_tag: self.federation.consumer_tag.clone(),
            consumer_arguments,
            binding: None,
        })
    }

    fn address<'a>(
        &'a self,
        message: &Envelope<'a>,
        redelivered: bool,
        ends: Ends<'_>,
    ) -> Option<Addressed<'a>> {
        let Federation { source, upstream, .. } = self.federation;
        let headers = headers::from_queue(message, ends.source, source, redelivered);
        let properties = headers::properties_with(message, &headers, upstream.keys.trust_user_id).into();
        Some(Addressed { exchange: b"", routing_key: &self.queue.name, properties })
    }
}
