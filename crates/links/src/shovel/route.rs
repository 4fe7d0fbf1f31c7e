//! What a shovel declares, and how it addresses each message.

use std::borrow::Cow;
use std::time::SystemTime;

use leveret_client::Error;
use leveret_model::{
    ArrayBuf, BindingRequest, DestinationKind, Envelope, Name, Properties, SessionRequest, Table, TableBuf,
    Value,
};

use super::{Definition, Endpoint};
use crate::LinkName;
use crate::peer::{Peer, find_queue, unique_name};
use crate::route::{Addressed, Ends, LinkSettings, OnUnroutable, Route, SourceQueue};

const HISTORY_HEADER: &str = "x-shovelled";
const TIMESTAMP_HEADER: &str = "x-shovelled-timestamp";

#[derive(Clone)]
pub(super) struct Shovel {
    pub name: LinkName,
    pub definition: Definition,
    pub cluster_id: String,
    pub cluster_name: String,
    /// For an end that does not say.
    pub is_predeclared: bool,
}

impl Shovel {
    pub fn link_settings(&self) -> LinkSettings {
        let Definition { source, destination, prefetch, reconnect_delay, end, .. } = &self.definition;
        LinkSettings {
            source_uris: source.uris.clone(),
            destination_uris: destination.uris.clone(),
            connection_name: format!("Shovel {}", self.name.name),
            source_name: self.source_queue(),
            prefetch: *prefetch,
            reconnect_delay: *reconnect_delay,
            on_unroutable: if destination.queue.is_some() {
                OnUnroutable::Reconnect
            } else {
                OnUnroutable::Hold
            },
            end: *end,
        }
    }

    /// For an exchange it has a durable queue of its own, so that nothing is lost while it is not connected.
    pub fn source_queue(&self) -> String {
        let Endpoint { address, queue, .. } = &self.definition.source;
        queue.clone().or(address.clone()).unwrap_or_else(|| {
            let unique = unique_name(&self.cluster_id, &self.name, "queue");
            format!("shovel: {} {unique}", &self.name.name[..self.name.name.floor_char_boundary(200)])
        })
    }

    pub fn binding(&self) -> Option<BindingRequest> {
        let Endpoint { exchange, exchange_key, .. } = &self.definition.source;
        Some(BindingRequest {
            source: exchange.as_deref()?.into(),
            destination: Some(self.source_queue().as_str().into()),
            destination_kind: DestinationKind::Queue,
            routing_key: exchange_key.as_deref().unwrap_or_default().into(),
            ..Default::default()
        })
    }

    async fn declare(&self, peer: &mut Peer, end: &Endpoint, queue: &Name) -> Result<(), Error> {
        if end.queue.is_some() && end.is_predeclared.unwrap_or(self.is_predeclared) {
            return peer.ask(find_queue(queue)).await.map(drop);
        }
        peer.ensure_queue(queue, &end.queue_arguments).await
    }

    fn history_entry(&self, ends: Ends<'_>) -> TableBuf {
        let Definition { source, destination, .. } = &self.definition;
        let texts = [
            ("shovelled-by", Some(&*self.cluster_name)),
            ("shovel-type", Some("dynamic")),
            ("shovel-name", Some(&self.name.name)),
            ("shovel-vhost", Some(&self.name.vhost)),
            ("src-uri", Some(ends.source.uri.shown())),
            ("dest-uri", Some(ends.destination.uri.shown())),
            ("src-queue", source.queue.as_deref()),
            ("src-exchange", source.exchange.as_deref()),
            ("src-exchange-key", source.exchange_key.as_deref()),
            ("dest-exchange", destination.exchange.as_deref()),
            ("dest-exchange-key", destination.exchange_key.as_deref()),
            ("dest-queue", destination.queue.as_deref()),
        ];
        TableBuf::of_present(texts.map(|(name, text)| (name, text.map(Value::text))))
    }

    /// For a destination of AMQP 1.0, in which these headers become message annotations.
    fn with_annotations(&self, headers: Table<'_>) -> TableBuf {
        let text = |text| self.definition.adds_forward_headers.then_some(Value::text(text));
        let now_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
        let added = TableBuf::of_present([
            ("x-opt-shovelled-by", text(&self.cluster_name)),
            ("x-opt-shovel-type", text("dynamic")),
            ("x-opt-shovel-name", text(&self.name.name)),
            ("x-opt-shovelled-timestamp", self.definition.adds_timestamp.then_some(Value::Integer(now_ms))),
        ]);
        let kept = headers.entries().filter(|entry| added.as_table().entry(entry.name).is_none());
        kept.chain(added.as_table().entries()).collect()
    }

    fn properties_of<'a>(&self, message: &Envelope<'a>, ends: Ends<'_>) -> Cow<'a, [u8]> {
        let &Definition { properties: ref given, adds_forward_headers, adds_timestamp, .. } =
            &self.definition;
        if given.is_none() && !adds_forward_headers && !adds_timestamp {
            return message.properties.into();
        }
        let own = Properties::trusted(message.properties);
        let (properties, earlier) = (given.as_ref().map_or(own, |it| it.applied_to(own)), message.headers());
        let is_replaced = |name: &[u8]| {
            (adds_forward_headers && name == HISTORY_HEADER.as_bytes())
                || (adds_timestamp && name == TIMESTAMP_HEADER.as_bytes())
        };
        if self.definition.destination.address.is_some() {
            return Properties { headers: Some(self.with_annotations(earlier).as_table()), ..properties }
                .encode()
                .into();
        }
        let mut headers: TableBuf = earlier.entries().filter(|entry| !is_replaced(entry.name)).collect();
        if adds_forward_headers {
            let (entry, history) =
                (self.history_entry(ends), earlier.get(HISTORY_HEADER).and_then(Value::as_array));
            let all =
                [Value::Table(entry.as_table())].into_iter().chain(history.unwrap_or_default().values());
            headers.push(HISTORY_HEADER, all.collect::<ArrayBuf>().as_value());
        }
        if adds_timestamp {
            let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
            headers.push(TIMESTAMP_HEADER, Value::Integer(seconds.cast_signed()));
        }
        let headers = Some(headers.as_table()).filter(|all| own.headers.is_some() || !all.is_empty());
        Properties { headers, ..properties }.encode().into()
    }
}

impl Route for Shovel {
    async fn prepare_source(&self, peer: &mut Peer) -> Result<SourceQueue, Error> {
        let (source, name) = (&self.definition.source, Name::from(&*self.source_queue()));
        self.declare(peer, source, &name).await?;
        let binding = self.binding();
        if let Some(binding) = binding.clone() {
            peer.ask(SessionRequest::Bind(binding.into())).await?;
        }
        let (consumer_tag, consumer_arguments) =
            ("shovel".into(), self.definition.consumer_arguments.clone());
        Ok(SourceQueue { name, consumer_tag, consumer_arguments, binding })
    }

    async fn prepare_destination(&self, peer: &mut Peer) -> Result<(), Error> {
        let destination = &self.definition.destination;
        match &destination.queue {
            Some(queue) => self.declare(peer, destination, &queue.as_str().into()).await,
            None => Ok(()),
        }
    }

    fn address<'a>(&'a self, message: &Envelope<'a>, _: bool, ends: Ends<'_>) -> Option<Addressed<'a>> {
        let Endpoint { queue, exchange, exchange_key, .. } = &self.definition.destination;
        let exchange = queue.as_ref().map(|_| "").or(exchange.as_deref());
        Some(Addressed {
            exchange: exchange.map_or(message.exchange, str::as_bytes),
            routing_key: queue
                .as_ref()
                .or(exchange_key.as_ref())
                .map_or(message.routing_key, String::as_bytes),
            properties: self.properties_of(message, ends),
        })
    }
}
