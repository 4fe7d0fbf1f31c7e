//! Following a message through exchanges to its queues.

use std::collections::BTreeSet;

use leveret_model::{Destination, Envelope, ExchangeId, QueueId, Set};
use smallvec::SmallVec;

use super::budget::{Budget, MAX_DELAYED_EXCHANGES, OverLimit};
use super::built_in::EVENT_EXCHANGE;
use super::delay;
use super::exchange::Exchange;
use super::exchanges::Exchanges;
use super::headers::Headers;
use super::search::{Search, for_each_key};
use crate::catalog::Catalog;
use crate::catalog::quotas::Quotas;
use crate::meter::WorkMeter;

/// For finding an exchange, and noting that the message has been there.
const EXCHANGE_STEPS: usize = 8;
/// The buffers keep room for this many. Clearing a set takes time in proportion to its room.
const IDLE_CAPACITY: usize = 1024;
/// Smaller properties are too short for a search of their headers to matter.
const LARGE_PROPERTIES_BYTES: usize = 1024;

/// Most messages go to so few queues that this allocates nothing.
pub(crate) type QueueIds = SmallVec<[QueueId; 4]>;

/// What routing reads.
pub(crate) struct Topology<'a> {
    pub catalog: &'a Catalog,
    pub exchanges: &'a Exchanges,
    /// Whether a queue searches the headers of each arrival, which counts as routing work.
    pub reads_headers: &'a dyn Fn(QueueId) -> bool,
}

/// Keeps its buffers between messages, so that routing by key allocates nothing.
#[derive(Debug)]
pub(crate) struct Router {
    search: Search,
    visited: Set<ExchangeId>,
    delayed_exchanges: usize,
    went_by_key_alone: bool,
    /// Whether the message is one of the broker's own events. No other may pass for one, be it a dead letter.
    pub routes_event: bool,
    max_steps: u32,
    max_copies: u32,
}

impl Router {
    pub fn new(quotas: &Quotas, seed: u64) -> Self {
        let random = fastrand::Rng::with_seed(seed);
        Self {
            search: Search { budget: Budget::default(), found: Vec::new(), histories: Vec::new(), random },
            visited: Set::default(),
            delayed_exchanges: 0,
            went_by_key_alone: true,
            routes_event: false,
            max_steps: quotas.max_routing_steps,
            max_copies: quotas.max_copies,
        }
    }

    /// After the same seed, random exchanges make the same choices.
    pub fn reseed(&mut self, seed: u64) {
        self.search.random.seed(seed);
    }

    /// The queues that the message reaches from `first`, each once. The work is added to `meter`.
    #[inline(always)]
    pub fn route(
        &mut self,
        topology: &Topology<'_>,
        first: ExchangeId,
        envelope: &Envelope<'_>,
        meter: &WorkMeter,
    ) -> Result<QueueIds, OverLimit> {
        (self.search.budget, self.delayed_exchanges) = (Budget::new(self.max_steps), 0);
        self.went_by_key_alone = true;
        self.search.histories.clear();
        let mut queues = QueueIds::new();
        let found = self.find_queues(topology, &topology.exchanges[first], envelope, &mut queues);
        if found.is_err() {
            self.search.found = Vec::new();
        }
        if !self.visited.is_empty() {
            self.visited.clear();
            self.visited.shrink_to(IDLE_CAPACITY);
        }
        meter.add(self.search.budget.spent());
        found.map(|()| queues)
    }

    /// The `x-recent-history` exchanges that the last `route` has passed.
    #[inline]
    pub fn take_histories(&mut self) -> Vec<ExchangeId> {
        std::mem::take(&mut self.search.histories)
    }

    /// Whether any message with the same routing keys would have had the result of the last `route`.
    pub fn went_by_key_alone(&self) -> bool {
        self.went_by_key_alone
    }

    #[inline]
    fn find_queues(
        &mut self,
        topology: &Topology<'_>,
        first: &Exchange,
        envelope: &Envelope<'_>,
        queues: &mut QueueIds,
    ) -> Result<(), OverLimit> {
        let mut headers = None;
        self.visit(topology, first, envelope, &mut headers)?;
        while let Some(destination) = self.search.found.pop() {
            match destination {
                Destination::Queue(queue) => queues.push(queue),
                Destination::Exchange(next) if next != first.definition().id && self.visited.insert(next) => {
                    self.search.budget.spend(EXCHANGE_STEPS)?;
                    self.visit(topology, &topology.exchanges[next], envelope, &mut headers)?;
                }
                Destination::Exchange(_) => {}
            }
        }
        if queues.len() > 1 {
            queues.sort_unstable();
            queues.dedup();
            self.check_copies(topology, envelope, queues)?;
        }
        Ok(())
    }

    fn check_copies(
        &mut self,
        topology: &Topology<'_>,
        envelope: &Envelope<'_>,
        queues: &[QueueId],
    ) -> Result<(), OverLimit> {
        if queues.len() > self.max_copies as usize {
            return Err(OverLimit::Copies(self.max_copies));
        }
        if envelope.properties.len() >= LARGE_PROPERTIES_BYTES {
            let readers = queues.iter().filter(|id| (topology.reads_headers)(**id)).count();
            if readers > 0 {
                let each = envelope.headers().entries().count() + envelope.properties.len() / 8;
                self.search.budget.spend(readers.saturating_mul(each))?;
            }
        }
        Ok(())
    }

    /// Each step that `route` would take, from an exchange to where it passes the message.
    pub fn hops(
        mut self,
        topology: &Topology<'_>,
        first: ExchangeId,
        envelope: &Envelope<'_>,
    ) -> Result<BTreeSet<(ExchangeId, Destination)>, OverLimit> {
        let (mut hops, mut reached, mut headers) = (BTreeSet::new(), vec![first], None);
        self.search.budget = Budget::new(self.max_steps);
        while let Some(source) = reached.pop() {
            if self.visited.insert(source) {
                self.visit(topology, &topology.exchanges[source], envelope, &mut headers)?;
            }
            for destination in self.search.found.drain(..) {
                hops.insert((source, destination));
                if let Destination::Exchange(next) = destination {
                    reached.push(next);
                }
            }
        }
        Ok(hops)
    }

    /// `headers` is filled by the first exchange that needs it.
    #[inline]
    fn visit<'a>(
        &mut self,
        topology: &Topology<'_>,
        exchange: &Exchange,
        envelope: &Envelope<'a>,
        headers: &mut Option<Headers<'a>>,
    ) -> Result<(), OverLimit> {
        if exchange.definition().internal
            && !self.routes_event
            && *exchange.definition().name == *EVENT_EXCHANGE.as_bytes()
        {
            return Ok(());
        }
        let search = &mut self.search;
        self.went_by_key_alone &= exchange.routes_by_key();
        if let Some(delay_queue) = exchange.delay_queue() {
            search.budget.spend_on_entries(envelope.properties)?;
            if delay::requested_ms(envelope) > 0 {
                search.found.push(Destination::Queue(delay_queue));
                self.delayed_exchanges += 1;
                let is_over = self.delayed_exchanges > MAX_DELAYED_EXCHANGES;
                return if is_over { Err(OverLimit::DelayedExchanges) } else { Ok(()) };
            }
        }
        let (before, vhost) = (search.found.len(), || &topology.catalog[exchange.definition().vhost]);
        if exchange.definition().name.is_empty() {
            let queues = vhost().queues();
            for_each_key(envelope, search, |key, search| {
                search.found.extend(queues.get(key).map(|&id| Destination::Queue(id)));
                Ok(())
            })?;
        } else {
            exchange.route(envelope, headers, search)?;
        }
        if let Some(alternate) = exchange.alternate().filter(|_| search.found.len() == before) {
            search.budget.spend_on(alternate)?;
            search.found.extend(vhost().exchange(alternate).map(Destination::Exchange));
        }
        Ok(())
    }
}
