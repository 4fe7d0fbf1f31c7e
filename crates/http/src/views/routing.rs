//! A virtual host's routing as a graph, cut down to what a diagram can show.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

use leveret_engine::Hop;
use leveret_model::{DestinationKind, Name};
use schemars::JsonSchema;
use serde::Serialize;

const MOST_NODES: usize = 80;
const MOST_KEYS: usize = 5;

/// An exchange or a queue.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
#[schemars(rename = "RoutingPlace")]
pub(crate) struct Place {
    /// `exchange` or `queue`.
    kind: &'static str,
    name: String,
}

impl Place {
    pub fn new(kind: DestinationKind, name: &[u8]) -> Self {
        Self { kind: kind.name(), name: String::from_utf8_lossy(name).into() }
    }

    pub fn exchange(name: &[u8]) -> Self {
        Self::new(DestinationKind::Exchange, name)
    }

    pub fn queue(name: &[u8]) -> Self {
        Self::new(DestinationKind::Queue, name)
    }

    fn is_built_in(&self) -> bool {
        self.kind == DestinationKind::Exchange.name()
            && (self.name.is_empty() || self.name.starts_with("amq."))
    }
}

/// Rates are for each second.
#[derive(Default, Serialize, JsonSchema)]
#[schemars(rename = "RoutingFigures")]
pub(crate) struct Figures {
    /// Of an exchange, or `stream`.
    pub r#type: Option<&'static str>,
    /// Of a queue.
    pub messages: Option<u64>,
    pub consumers: Option<usize>,
    /// For an exchange, only what is published straight to it.
    pub rate_in: f64,
    pub rate_out: f64,
    pub rate_dead: f64,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "RoutingNode")]
struct Node {
    #[serde(flatten)]
    place: Place,
    #[serde(flatten)]
    figures: Figures,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Path {
    Binding,
    Alternate,
    DeadLetter,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "RoutingLink")]
struct Link {
    from: Place,
    to: Place,
    path: Path,
    /// Up to five of its routing keys, and the number of all.
    keys: Vec<String>,
    key_count: usize,
}

/// The default exchange's bindings are left out, and so are built-in exchanges that nothing is bound to.
#[derive(Serialize, JsonSchema)]
pub(crate) struct RoutingMap {
    /// Up to 80: the nearest to the one asked for, or else the busiest and their neighbours.
    nodes: Vec<Node>,
    links: Vec<Link>,
    nodes_left_out: usize,
}

#[derive(Default)]
pub(crate) struct Graph {
    pub nodes: BTreeMap<Place, Figures>,
    links: BTreeMap<(Place, Place, Path), BTreeSet<Name>>,
}

type Neighbours<'a> = HashMap<&'a Place, Vec<&'a Place>>;

/// Nearest first.
fn reach<'a>(
    starts: impl IntoIterator<Item = &'a Place>,
    neighbours: &Neighbours<'a>,
) -> Vec<(usize, &'a Place)> {
    let (mut seen, mut found) = (HashSet::new(), Vec::new());
    for start in starts {
        let mut pending = VecDeque::from([(0, start)]);
        while let Some((distance, place)) = pending.pop_front() {
            if seen.insert(place) {
                found.push((distance, place));
                pending.extend(neighbours.get(place).into_iter().flatten().map(|&next| (distance + 1, next)));
            }
        }
    }
    found
}

impl Graph {
    pub fn link(&mut self, from: Place, to: Place, path: Path, key: Option<Name>) {
        self.links.entry((from, to, path)).or_default().extend(key.filter(|key| !key.is_empty()));
    }

    /// With a focus, only what leads to it and what it leads to.
    fn in_order_of_interest<'a>(&'a self, focus: Option<&'a Place>) -> Vec<&'a Place> {
        let (mut onward, mut back) = (Neighbours::new(), Neighbours::new());
        for (from, to, _) in self.links.keys() {
            onward.entry(from).or_default().push(to);
            if focus.is_some() { &mut back } else { &mut onward }.entry(to).or_default().push(from);
        }
        let weight = |place: &&Place| {
            let Figures { rate_in, messages, .. } = self.nodes[*place];
            std::cmp::Reverse((rate_in.ceil() as u64, messages.unwrap_or_default()))
        };
        onward.values_mut().for_each(|places| places.sort_by_cached_key(weight));
        let found = if focus.is_some() {
            let mut found = reach(focus, &onward);
            let downstream: HashSet<_> = found.iter().map(|&(_, place)| place).collect();
            found.extend(reach(focus, &back).into_iter().filter(|(_, place)| !downstream.contains(place)));
            found.sort_by_key(|&(distance, _)| distance);
            found
        } else {
            let mut starts: Vec<_> =
                self.nodes.keys().filter(|it| !it.is_built_in() || onward.contains_key(it)).collect();
            starts.sort_by_cached_key(|place| (!onward.contains_key(place), weight(place)));
            reach(starts, &onward)
        };
        found.into_iter().map(|(_, place)| place).collect()
    }

    pub fn into_map(mut self, focus: Option<&Place>) -> RoutingMap {
        // A dead-letter exchange need not exist, and the slices were read at different moments.
        self.links.retain(|(from, to, _), _| self.nodes.contains_key(from) && self.nodes.contains_key(to));
        let wanted = self.in_order_of_interest(focus);
        let shown: HashSet<_> = wanted.iter().take(MOST_NODES).map(|&place| place.clone()).collect();
        let link = |((from, to, path), keys): ((Place, Place, Path), BTreeSet<Name>)| {
            let (key_count, keys) = (keys.len(), keys.iter().take(MOST_KEYS).map(Name::to_string).collect());
            (shown.contains(&from) && shown.contains(&to)).then_some(Link { from, to, path, keys, key_count })
        };
        let node = |(place, figures)| shown.contains(&place).then_some(Node { place, figures });
        RoutingMap {
            nodes_left_out: wanted.len() - shown.len(),
            links: self.links.into_iter().filter_map(link).collect(),
            nodes: self.nodes.into_iter().filter_map(node).collect(),
        }
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "RoutingStep")]
pub(crate) struct Step {
    from: Place,
    to: Place,
    /// Up to five of the binding keys that match. Only direct and topic exchanges have any.
    keys: Vec<String>,
}

impl From<&Hop> for Step {
    fn from(hop: &Hop) -> Self {
        Self {
            from: Place::exchange(&hop.source),
            to: Place::new(hop.destination_kind, &hop.destination),
            keys: hop.keys.iter().take(MOST_KEYS).map(Name::to_string).collect(),
        }
    }
}
