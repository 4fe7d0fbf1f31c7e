//! The exchanges that every virtual host has.

use crate::definitions::{ExchangeDefinition, ExchangeKind};
use crate::ids::{ExchangeId, VhostId};
use crate::name::Arguments;
use crate::state::State;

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

impl State {
    /// The first of them that is still to be declared in this virtual host.
    pub fn lacking_exchange(&self, vhost: VhostId) -> Option<ExchangeDefinition> {
        let declared = &self.vhosts.get(&vhost)?.exchanges;
        let (name, kind) =
            BUILT_IN_EXCHANGES.into_iter().find(|(name, _)| !declared.contains_key(name.as_bytes()))?;
        Some(ExchangeDefinition {
            id: ExchangeId(self.next_object()),
            vhost,
            name: name.into(),
            kind,
            durable: true,
            auto_delete: false,
            internal: name == TRACE_EXCHANGE,
            arguments: Arguments::default(),
        })
    }
}
