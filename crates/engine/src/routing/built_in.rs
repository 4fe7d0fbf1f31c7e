//! The exchanges that the broker declares.

use leveret_model::{Arguments, ExchangeDefinition, ExchangeId, ExchangeKind};

use crate::catalog::vhost::Vhost;

pub(crate) const TRACE_EXCHANGE: &str = "amq.rabbitmq.trace";
/// Only one virtual host has it.
pub(crate) const EVENT_EXCHANGE: &str = "amq.rabbitmq.event";

const BUILT_IN_EXCHANGES: [(&str, ExchangeKind); 7] = [
    ("", ExchangeKind::Direct),
    ("amq.direct", ExchangeKind::Direct),
    ("amq.fanout", ExchangeKind::Fanout),
    ("amq.headers", ExchangeKind::Headers),
    ("amq.match", ExchangeKind::Headers),
    (TRACE_EXCHANGE, ExchangeKind::Topic),
    ("amq.topic", ExchangeKind::Topic),
];

/// The first of them that is still to be declared in this virtual host, under the given id.
pub(crate) fn missing_exchange(vhost: &Vhost, id: ExchangeId) -> Option<ExchangeDefinition> {
    let (name, kind) =
        BUILT_IN_EXCHANGES.into_iter().find(|(name, _)| vhost.exchange(name.as_bytes()).is_none())?;
    Some(definition(vhost, id, name, kind))
}

pub(crate) fn definition(
    vhost: &Vhost,
    id: ExchangeId,
    name: &str,
    kind: ExchangeKind,
) -> ExchangeDefinition {
    ExchangeDefinition {
        is_replicated: false,
        id,
        vhost: vhost.id(),
        name: name.into(),
        kind,
        durable: true,
        auto_delete: false,
        internal: [TRACE_EXCHANGE, EVENT_EXCHANGE].contains(&name),
        arguments: Arguments::default(),
    }
}
