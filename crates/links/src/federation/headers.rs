//! What a link adds to a message and to a binding, to say where it has been.

use leveret_model::federation::{BOUND_FROM, RECEIVED_FROM, Site};
use leveret_model::{Array, ArrayBuf, CC, Envelope, Properties, Table, TableBuf, Value};

use crate::peer::Location;

const VISIT_COUNT: &str = "visit-count";
const ORIGINAL_EXCHANGE: &str = "x-original-exchange";
const ORIGINAL_ROUTING_KEY: &str = "x-original-routing-key";

impl Location {
    pub(super) fn site(&self) -> Site<'_> {
        Site { cluster: self.cluster_name.as_bytes(), vhost: &self.uri.vhost }
    }
}

fn path<'a>(table: Table<'a>, name: &str) -> Option<Array<'a>> {
    table.get(name).and_then(Value::as_array)
}

fn without(table: Table<'_>, names: &[&str]) -> TableBuf {
    table.entries().filter(|entry| names.iter().all(|name| name.as_bytes() != entry.name)).collect()
}

fn prepended<'a>(hop: &'a TableBuf, earlier: impl Iterator<Item = Value<'a>>) -> ArrayBuf {
    [Value::Table(hop.as_table())].into_iter().chain(earlier).collect()
}

pub(super) fn properties_with(message: &Envelope<'_>, headers: &TableBuf, trusts_user_id: bool) -> Vec<u8> {
    let own = Properties::trusted(message.properties);
    Properties { headers: Some(headers.as_table()), user_id: own.user_id.filter(|_| trusts_user_id), ..own }
        .encode()
}

/// The headers of a message that has come from this exchange of the upstream.
pub(super) fn from_exchange(
    headers: Table<'_>,
    upstream: &Location,
    exchange: &[u8],
    redelivered: bool,
) -> TableBuf {
    let hop = TableBuf::of([
        ("uri", Value::text(upstream.uri.shown())),
        ("exchange", Value::Text(exchange)),
        ("redelivered", Value::Bool(redelivered)),
        ("cluster-name", Value::text(&upstream.cluster_name)),
        ("vhost", Value::Text(&upstream.uri.vhost)),
    ]);
    let hops = prepended(&hop, path(headers, RECEIVED_FROM).unwrap_or_default().values());
    without(headers, &[RECEIVED_FROM]).with(RECEIVED_FROM, hops.as_value())
}

/// The headers of a message that has come from this queue of the upstream. It can pass a link many times, so each
/// link has one entry, with a count.
pub(super) fn from_queue(
    message: &Envelope<'_>,
    upstream: &Location,
    queue: &[u8],
    redelivered: bool,
) -> TableBuf {
    let given = message.headers();
    let (earlier, mut headers) = (path(given, RECEIVED_FROM), TableBuf::default());
    let replaced = if earlier.is_some() {
        &[RECEIVED_FROM][..]
    } else {
        &[RECEIVED_FROM, ORIGINAL_EXCHANGE, ORIGINAL_ROUTING_KEY]
    };
    for entry in without(given, replaced).as_table().entries() {
        // `CC` would send the message to other queues too.
        if entry.name == CC.as_bytes() {
            headers.push("x-original-cc", entry.value)
        } else {
            headers.push_entry(entry)
        }
    }
    if earlier.is_none() {
        headers.push(ORIGINAL_EXCHANGE, Value::Text(message.exchange));
        headers.push(ORIGINAL_ROUTING_KEY, Value::Text(message.routing_key));
    }
    let link = [("uri", Value::text(upstream.uri.shown())), ("queue", Value::Text(queue))];
    let is_this_link =
        |hop: &Value<'_>| hop.as_table().is_some_and(|hop| link.iter().all(|it| hop.get(it.0) == Some(it.1)));
    let earlier = || earlier.unwrap_or_default().values();
    let visits = earlier().find(is_this_link).and_then(|hop| hop.as_table()?.get(VISIT_COUNT)?.as_integer());
    let hop = TableBuf::of(link)
        .with("redelivered", Value::Bool(redelivered))
        .with(VISIT_COUNT, Value::Integer(visits.unwrap_or(0).saturating_add(1)));
    headers.with(RECEIVED_FROM, prepended(&hop, earlier().filter(|hop| !is_this_link(hop))).as_value())
}

/// A link, as the bindings that it copies name it.
pub(super) struct BindingHop<'a> {
    pub downstream: Site<'a>,
    pub upstream: Site<'a>,
    /// It ends in the suffix of the internal exchange. A RabbitMQ passes each copy on without counting, so the old and
    /// the new copy of a binding must differ, or the end of the old one would take the new one along.
    pub exchange: Vec<u8>,
    pub max_hops: i64,
}

impl BindingHop<'_> {
    /// The arguments of the binding's copy. `None` if no message could come back from so far, or if it has been there.
    pub fn arguments_of(&self, arguments: Table<'_>) -> Option<TableBuf> {
        let earlier = path(arguments, BOUND_FROM).unwrap_or_default();
        let left = earlier.values().next().and_then(|hop| hop.as_table()?.get("hops")?.as_integer());
        let hops = left.map_or(self.max_hops, |left| left.saturating_sub(1).min(self.max_hops));
        if hops <= 0 || self.upstream.is_on(earlier) {
            return None;
        }
        let hop = TableBuf::of([
            ("cluster-name", Value::Text(self.downstream.cluster)),
            ("vhost", Value::Text(self.downstream.vhost)),
            ("exchange", Value::Text(&self.exchange)),
            ("hops", Value::Integer(hops)),
        ]);
        Some(without(arguments, &[BOUND_FROM]).with(BOUND_FROM, prepended(&hop, earlier.values()).as_value()))
    }
}
