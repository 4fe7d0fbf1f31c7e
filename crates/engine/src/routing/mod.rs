//! Which queues a message reaches. All the work of finding them is charged to a `Budget`.

pub(crate) mod budget;
pub(crate) mod built_in;
pub(crate) mod consistent_hash;
pub(crate) mod delay;
mod destinations;
pub(crate) mod exchange;
pub(crate) mod headers;
pub(crate) mod random;
pub(crate) mod round_trip;
mod topic;
pub(crate) mod unroutable;

use std::collections::BTreeSet;

use self::budget::{Budget, MAX_DELAYED_EXCHANGES, OverLimit};
use self::exchange::Exchange;
use self::headers::Headers;
use crate::definitions::Destination;
use crate::ids::{ExchangeId, QueueId, Set};
use crate::message::{Envelope, MORE_KEYS};
use crate::quotas::Quotas;
use crate::state::State;

/// For finding an exchange, and noting that the message has been there.
const EXCHANGE_STEPS: usize = 8;
/// The buffers keep room for this many. Clearing a set takes time in proportion to its room.
const IDLE_CAPACITY: usize = 1024;
/// Smaller properties are too short for a search of their headers to matter.
const LARGE_PROPERTIES_BYTES: usize = 1024;

/// The routing key, then those from CC and BCC.
#[inline]
fn for_each_key(
    envelope: &Envelope<'_>,
    search: &mut Search,
    mut visit: impl FnMut(&[u8], &mut Search) -> Result<(), OverLimit>,
) -> Result<(), OverLimit> {
    search.budget.spend_on(envelope.routing_key)?;
    visit(envelope.routing_key, search)?;
    if !envelope.notes.is_empty() {
        for key in envelope.note(MORE_KEYS).unwrap_or_default().texts() {
            search.budget.spend_on(key)?;
            visit(key, search)?;
        }
    }
    Ok(())
}

/// What the exchanges on a message's way share.
#[derive(Debug)]
struct Search {
    budget: Budget,
    /// The destinations that are still to be followed. One may be there more than once.
    found: Vec<Destination>,
    /// For the exchanges that choose at random.
    random: fastrand::Rng,
}

/// Keeps its buffers between messages, so that routing by key allocates nothing.
#[derive(Debug)]
pub(crate) struct Router {
    search: Search,
    visited: Set<ExchangeId>,
    delayed_exchanges: usize,
    max_steps: u32,
    max_copies: u32,
    over_limit: Option<OverLimit>,
}

impl Router {
    pub fn new(quotas: &Quotas, seed: u64) -> Self {
        let random = fastrand::Rng::with_seed(seed);
        Self {
            search: Search { budget: Budget::default(), found: Vec::new(), random },
            visited: Set::default(),
            delayed_exchanges: 0,
            max_steps: quotas.max_routing_steps,
            max_copies: quotas.max_copies,
            over_limit: None,
        }
    }

    /// After the same seed, random exchanges make the same choices.
    pub fn reseed(&mut self, seed: u64) {
        self.search.random.seed(seed);
    }

    /// Replaces `queues` with those that the message reaches from `first`, each once, and returns the
    /// steps that it took. A message that is over a limit reaches none, and `check` then says why.
    #[inline]
    pub fn route(
        &mut self,
        state: &State,
        first: &Exchange,
        envelope: &Envelope<'_>,
        queues: &mut Vec<QueueId>,
    ) -> u64 {
        queues.clear();
        (self.search.budget, self.delayed_exchanges) = (Budget::new(self.max_steps), 0);
        self.over_limit = self.find_queues(state, first, envelope, queues).err();
        if self.over_limit.is_some() {
            (*queues, self.search.found) = Default::default();
        }
        if !self.visited.is_empty() {
            self.visited.clear();
            self.visited.shrink_to(IDLE_CAPACITY);
        }
        self.search.budget.spent()
    }

    /// Fails if the message that was routed last is over a limit.
    #[inline]
    pub fn check(&self) -> Result<(), OverLimit> {
        self.over_limit.map_or(Ok(()), Err)
    }

    #[inline]
    fn find_queues(
        &mut self,
        state: &State,
        first: &Exchange,
        envelope: &Envelope<'_>,
        queues: &mut Vec<QueueId>,
    ) -> Result<(), OverLimit> {
        let mut headers = None;
        self.visit(state, first, envelope, &mut headers)?;
        while let Some(destination) = self.search.found.pop() {
            match destination {
                Destination::Queue(queue) => queues.push(queue),
                Destination::Exchange(next) if next != first.definition.id && self.visited.insert(next) => {
                    self.search.budget.spend(EXCHANGE_STEPS)?;
                    self.visit(state, &state.exchanges[&next], envelope, &mut headers)?;
                }
                Destination::Exchange(_) => {}
            }
        }
        if queues.len() > 1 {
            queues.sort_unstable();
            queues.dedup();
            self.check_copies(state, envelope, queues)?;
        }
        Ok(())
    }

    fn check_copies(
        &mut self,
        state: &State,
        envelope: &Envelope<'_>,
        queues: &[QueueId],
    ) -> Result<(), OverLimit> {
        if queues.len() > self.max_copies as usize {
            return Err(OverLimit::Copies(self.max_copies));
        }
        if envelope.properties.len() >= LARGE_PROPERTIES_BYTES {
            let readers = queues.iter().filter(|id| state.queues[id].rules.reads_headers()).count();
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
        state: &State,
        first: ExchangeId,
        envelope: &Envelope<'_>,
    ) -> Result<BTreeSet<(ExchangeId, Destination)>, OverLimit> {
        let (mut hops, mut reached, mut headers) = (BTreeSet::new(), vec![first], None);
        self.search.budget = Budget::new(self.max_steps);
        while let Some(source) = reached.pop() {
            if self.visited.insert(source) {
                self.visit(state, &state.exchanges[&source], envelope, &mut headers)?;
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
        state: &State,
        exchange: &Exchange,
        envelope: &Envelope<'a>,
        headers: &mut Option<Headers<'a>>,
    ) -> Result<(), OverLimit> {
        let search = &mut self.search;
        if let Some(holder) = exchange.holder {
            search.budget.spend_on_entries(envelope.properties)?;
            if delay::requested_ms(envelope) > 0 {
                search.found.push(Destination::Queue(holder));
                self.delayed_exchanges += 1;
                let is_over = self.delayed_exchanges > MAX_DELAYED_EXCHANGES;
                return if is_over { Err(OverLimit::DelayedExchanges) } else { Ok(()) };
            }
        }
        let (before, vhost) = (search.found.len(), || &state.vhosts[&exchange.definition.vhost]);
        if exchange.definition.name.is_empty() {
            let queues = &vhost().queues;
            for_each_key(envelope, search, |key, search| {
                search.found.extend(queues.get(key).map(|&id| Destination::Queue(id)));
                Ok(())
            })?;
        } else {
            exchange.route(envelope, headers, search)?;
        }
        if let Some(alternate) = exchange.alternate.as_ref().filter(|_| search.found.len() == before) {
            search.budget.spend_on(alternate)?;
            search.found.extend(vhost().exchanges.get(alternate).map(|&id| Destination::Exchange(id)));
        }
        Ok(())
    }
}
