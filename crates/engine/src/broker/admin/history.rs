//! Questions to the ledger. They are begun here, and answered without the core.

use leveret_amqp091::{Exception, ReplyCode};

use super::invalid;
use super::walk::Source;
use crate::accounts::Access;
use crate::broker::Broker;
use crate::ids::Map;
use crate::ledger::{self, Census, Trace, Vantage};
use crate::specs::Actor;

impl Broker {
    fn vantage(&self) -> Vantage {
        let (chunks, holdings) = (self.storage.rows.chunks(), Map::default());
        Vantage { now: self.now, last_sequence: self.state.last_sequence, chunks, holdings }
    }

    /// It shows a user only the queues that they may read.
    pub fn begin_trace(&self, actor: Actor<'_>, vhost: &str, message_id: &[u8]) -> Result<Trace, Exception> {
        let caller = self.caller_for(actor, vhost)?;
        let readable = caller.user.as_ref().map(|user| {
            let permission = self.state.vhosts[&caller.vhost].permissions.get(user);
            let refusal = || {
                ReplyCode::AccessRefused
                    .because(format!("access to vhost '{vhost}' refused for user '{user}'"))
            };
            permission.map(|permission| permission.pattern(Access::Read).clone()).ok_or_else(refusal)
        });
        let readable = readable.transpose()?;
        let mut vantage = self.vantage();
        let queues = self.state.queues.values().chain(self.state.remains.values());
        queues
            .filter(|queue| queue.definition.vhost == caller.vhost)
            .for_each(|queue| vantage.include(queue, self.storage.salt));
        Ok(Trace::new(
            ledger::key(self.storage.salt, caller.vhost, message_id),
            message_id.into(),
            readable,
            vantage,
        ))
    }

    pub fn begin_census(&self, actor: Actor<'_>, vhost: &str, name: &str) -> Result<Census, Exception> {
        let queue = &self.state.queues[&self.readable_source(actor, vhost, &Source::Queue(name.into()))?];
        let eras = &queue.contents.eras;
        let end = eras
            .ledger_end
            .as_ref()
            .filter(|end| end.drained_at.is_none_or(|at| at.plus_ms(end.ttl_ms) > self.now));
        let Some((era, ttl_ms)) = eras.ledger.zip(queue.rules.ledger_ttl_ms.or(end.map(|end| end.ttl_ms)))
        else {
            let resource = self.queue_resource(queue.definition.vhost, name.as_bytes());
            return Err(invalid(format!(
                "{resource} keeps no ledger: give it x-ledger-ttl, or the policy key ledger-ttl"
            )));
        };
        let mut vantage = self.vantage();
        vantage.include(queue, self.storage.salt);
        let scope = ledger::scope(self.storage.salt, &queue.definition);
        Ok(Census::new(era.kept_since(ttl_ms, self.now), scope, vantage))
    }
}
