//! Where a message would go, without publishing it.

use std::collections::{BTreeMap, BTreeSet};

use leveret_model::{
    BCC, Binding, Destination, DestinationKind, Envelope, Error, ExchangeId, ExchangeKind, Name, Properties,
    QueueId,
};

use crate::routing::delay;
use crate::routing::exchanges::Exchanges;
use crate::routing::more_keys::more_keys;
use crate::routing::router::{Router, Topology};
use crate::runtime::Context;
use crate::state::State;

/// How many bindings a preview looks at, to tell which keys have matched.
const MAX_TRIED_BINDINGS: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hop {
    pub source: Name,
    pub destination: Name,
    pub destination_kind: DestinationKind,
    /// The binding keys that match. Only direct and topic exchanges have any.
    pub keys: BTreeSet<Name>,
}

#[derive(Clone, Debug, Default)]
pub struct RoutePreview {
    pub hops: BTreeSet<Hop>,
    /// The exchanges in which it would wait for its `x-delay`.
    pub delayed_in: BTreeSet<Name>,
    /// Its way on from those, by the bindings that they have now.
    pub hops_after_delay: BTreeSet<Hop>,
    /// The first exchange refuses publishers, so only another exchange could send it this way.
    pub is_internal: bool,
    /// An exchange on the way chooses at random, so a real message may go elsewhere.
    pub is_random: bool,
}

pub(super) fn of_message(
    state: &State,
    cx: &Context,
    first: ExchangeId,
    routing_key: &[u8],
    properties: Properties<'_>,
) -> Result<RoutePreview, Error> {
    let annotations = more_keys(properties.headers, &cx.settings.quotas)?.unwrap_or_default();
    let envelope = Envelope {
        routing_key,
        properties: &properties.encode_without(BCC),
        annotations: annotations.as_table(),
        ..Envelope::default()
    };
    let mut walk =
        Walk { state, cx, bindings_left: MAX_TRIED_BINDINGS, delayed_in: BTreeSet::new(), is_random: false };
    let hops = walk.hops(first, &envelope)?;
    let (delayed_in, served) = (std::mem::take(&mut walk.delayed_in), delay::served(&envelope));
    let mut hops_after_delay = BTreeSet::new();
    for &exchange in &delayed_in {
        hops_after_delay.extend(walk.hops(exchange, &Envelope { properties: &served, ..envelope })?);
    }
    Ok(RoutePreview {
        hops,
        delayed_in: delayed_in.iter().map(|&id| state.exchanges[id].definition().name.clone()).collect(),
        hops_after_delay,
        is_internal: state.exchanges[first].definition().internal,
        is_random: walk.is_random,
    })
}

struct Walk<'a> {
    state: &'a State,
    cx: &'a Context,
    bindings_left: usize,
    delayed_in: BTreeSet<ExchangeId>,
    is_random: bool,
}

impl Walk<'_> {
    fn router(&self) -> Router {
        Router::new(&self.cx.settings.quotas, self.cx.now.0)
    }

    fn hops(&mut self, first: ExchangeId, envelope: &Envelope<'_>) -> Result<BTreeSet<Hop>, Error> {
        let (state, mut by_source) = (self.state, BTreeMap::<_, Vec<_>>::new());
        for (source, destination) in state.with_topology(|it| self.router().hops(it, first, envelope))? {
            if matches!(destination, Destination::Queue(id) if state.queues[id].definition().holds_delays()) {
                self.delayed_in.insert(source);
            } else {
                by_source.entry(source).or_default().push(destination);
            }
        }
        let mut hops = BTreeSet::new();
        for (source, destinations) in by_source {
            let definition = state.exchanges[source].definition();
            let mut keys = BTreeMap::new();
            match definition.routes_as() {
                ExchangeKind::Direct | ExchangeKind::Topic if !definition.name.is_empty() => {
                    keys = self.matching_keys(source, &destinations, envelope)?;
                }
                ExchangeKind::Random | ExchangeKind::LocalRandom => self.is_random = true,
                _ => {}
            }
            hops.extend(destinations.into_iter().map(|destination| Hop {
                source: definition.name.clone(),
                destination: state.name_of(destination).expect("routing finds only what exists").clone(),
                destination_kind: destination.kind(),
                keys: keys.remove(&destination).unwrap_or_default(),
            }));
        }
        Ok(hops)
    }

    /// Routing finds destinations, and not bindings. So the message is routed again, through a copy of the
    /// exchange in which each binding has a destination of its own.
    fn matching_keys(
        &mut self,
        source: ExchangeId,
        destinations: &[Destination],
        envelope: &Envelope<'_>,
    ) -> Result<BTreeMap<Destination, BTreeSet<Name>>, Error> {
        let real = &self.state.exchanges;
        let mut bindings: Vec<_> =
            destinations.iter().flat_map(|&it| real.bindings_to(it)).take(self.bindings_left).collect();
        self.bindings_left -= bindings.len();
        bindings.retain(|binding| binding.source == source);

        let (mut copy, stand_in) =
            (Exchanges::default(), |index: usize| Destination::Queue(QueueId(index as _)));
        copy.declare(real[source].definition().clone());
        for (index, &binding) in bindings.iter().enumerate() {
            copy.bind(Binding { destination: stand_in(index), ..binding.clone() }, b"");
        }
        let topology = Topology { catalog: &self.state.catalog, exchanges: &copy, reads_headers: &|_| false };
        let (matched, mut keys) =
            (self.router().hops(&topology, source, envelope)?, BTreeMap::<_, BTreeSet<_>>::new());
        for (index, binding) in bindings.into_iter().enumerate() {
            if matched.contains(&(source, stand_in(index))) {
                keys.entry(binding.destination).or_default().insert(binding.routing_key.clone());
            }
        }
        Ok(keys)
    }
}
