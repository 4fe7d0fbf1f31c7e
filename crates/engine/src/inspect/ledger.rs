//! Questions to the ledger. They are begun here, and answered without the engine.

use leveret_model::{Access, Actor, Error, MessageHolder};

use crate::queue::Queue;
use crate::queue::ledger::history::ReadView;
use crate::queue::ledger::line::{correlation_key, ledger_key, ledger_scope};
use crate::queue::ledger::scan::LedgerScan;
use crate::queue::ledger::trace::{Readable, Trace};
use crate::runtime::Context;
use crate::state::State;
use crate::topology::caller::Caller;

/// A question takes a view of the rows in memory. The index on disk has the rest of the answer.
#[derive(Clone, Copy)]
pub struct LedgerReader<'a> {
    state: &'a State,
    cx: &'a Context,
}

impl<'a> LedgerReader<'a> {
    pub(crate) fn new(state: &'a State, cx: &'a Context) -> Self {
        Self { state, cx }
    }

    fn view<'q>(self, queues: impl IntoIterator<Item = &'q Queue>) -> ReadView {
        let mut view =
            ReadView::new(self.cx.now, self.state.queues.last_sequence(), self.cx.storage.memtable.chunks());
        for queue in queues.into_iter().filter(|queue| queue.ledger().is_some()) {
            view.include(ledger_scope(self.cx.storage.salt, queue.definition()), queue.contents().id_sets());
        }
        view
    }

    /// It shows a user only the queues that they may read.
    pub fn begin_trace(self, actor: &Actor, vhost: &str, message_id: &[u8]) -> Result<Trace, Error> {
        let caller = Caller::of(&self.state.catalog, actor, vhost)?;
        caller.permit_vhost(&self.state.catalog)?;
        let permission =
            caller.user.as_ref().and_then(|it| self.state.catalog[caller.vhost].permissions().get(it));
        let readable = match (caller.external(), permission) {
            (Some(external), _) => Readable::Authorized(external.clone(), vhost.into()),
            (None, Some(permission)) => Readable::Matching(permission.pattern(Access::Read).clone()),
            (None, None) => Readable::All,
        };
        let view = self.view(self.state.queues.all().filter(|queue| queue.vhost() == caller.vhost));
        Ok(Trace::new(
            ledger_key(self.cx.storage.salt, caller.vhost, message_id),
            correlation_key(self.cx.storage.salt, caller.vhost, message_id),
            message_id.into(),
            readable,
            view,
        ))
    }

    pub fn begin_scan(self, actor: &Actor, vhost: &str, name: &str) -> Result<LedgerScan, Error> {
        let caller = Caller::of(&self.state.catalog, actor, vhost)?;
        let queue =
            &self.state.queues[caller.holder_to_read(self.state, &MessageHolder::Queue(name.into()))?];
        let (features, now) = (queue.contents().features(), self.cx.now);
        let end = features
            .ledger_end
            .as_ref()
            .filter(|end| end.drained_at.is_none_or(|at| at.plus_ms(end.ttl_ms) > now));
        let Some((enabled, ttl_ms)) =
            features.ledger.zip(queue.rules().ledger_ttl_ms.or(end.map(|end| end.ttl_ms)))
        else {
            let resource = self.state.catalog[caller.vhost].queue_resource(name.as_bytes());
            return Err(Error::invalid(format!(
                "{resource} keeps no ledger: give it x-ledger-ttl, or the policy key ledger-ttl"
            )));
        };
        let scope = ledger_scope(self.cx.storage.salt, queue.definition());
        Ok(LedgerScan::new(enabled.kept_since(ttl_ms, now), scope, self.view([queue])))
    }
}
