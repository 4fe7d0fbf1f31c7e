//! The exchanges that every virtual host has.

use leveret_model::{Arguments, ExchangeDefinition, ExchangeId, ExchangeKind};

use crate::catalog::vhost::Vhost;

pub(crate) const TRACE_EXCHANGE: &str = "amq.rabbitmq.trace";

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
    Some(ExchangeDefinition {
        is_replicated: false,
        id,
        vhost: vhost.id(),
        name: name.into(),
        kind,
        durable: true,
        auto_delete: false,
        internal: name == TRACE_EXCHANGE,
        arguments: Arguments::default(),
    })
}
