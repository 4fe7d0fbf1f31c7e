//! Where a message goes. Its producer and number decide, so the checker need remember no sends.

use fastrand::Rng;

use crate::message::Stamp;
use crate::plan::{Plan, Routing};

const TOPIC_BINDINGS: usize = 1000;
const KEYS_PER_BINDING: usize = 10;

#[derive(Clone, Copy)]
pub struct Route {
    /// `None` is every queue.
    pub queue: Option<usize>,
    pub priority: Option<u8>,
}

/// The cycle of routes that each producer goes round, each from its own start.
pub struct Routes {
    pub cycle: Vec<Route>,
    starts: Vec<u64>,
    keys: Option<u32>,
    /// How many messages in a row share a key. One for each queue gives every queue every key.
    key_stride: u64,
}

impl Routes {
    pub fn new(plan: &Plan) -> Self {
        let to = |index: usize, priority| Route { queue: Some(index % plan.queues), priority };
        let cycle: Vec<_> = match plan.routing {
            Routing::Direct => (0..plan.queues).map(|index| to(index, None)).collect(),
            Routing::Fanout => vec![Route { queue: None, priority: None }],
            Routing::Priority => {
                let mut random = Rng::with_seed(0);
                let indexes = 0..1024_usize.next_multiple_of(plan.queues);
                indexes.map(|index| to(index, Some(random.u8(..=Routing::HIGHEST_PRIORITY)))).collect()
            }
            Routing::Topic => {
                let topics = Topics::new(plan);
                (0..topics.bindings * KEYS_PER_BINDING).map(|index| to(topics.binding(index), None)).collect()
            }
        };
        let starts = (0..plan.producers).map(|index| (index * cycle.len() / plan.producers) as u64).collect();
        Self { cycle, starts, keys: plan.keys, key_stride: (plan.queues / plan.routed_copies()) as u64 }
    }

    #[inline]
    pub fn index(&self, stamp: Stamp) -> usize {
        match self.cycle.len() as u64 {
            1 => 0,
            length => ((self.starts[stamp.producer as usize] + stamp.number) % length) as usize,
        }
    }

    #[inline]
    pub fn key(&self, stamp: Stamp) -> u64 {
        self.keys.map_or(0, |keys| stamp.number / self.key_stride % u64::from(keys))
    }
}

/// The bindings and routing keys of the `topic` workload.
pub struct Topics {
    pub bindings: usize,
}

impl Topics {
    pub fn new(plan: &Plan) -> Self {
        Self { bindings: plan.queues.max(TOPIC_BINDINGS) }
    }

    /// A prime step visits the bindings out of order, so that a cache of the last route does not help.
    fn binding(&self, route: usize) -> usize {
        route * 1_005_617 % self.bindings
    }

    pub fn pattern(binding: usize) -> String {
        match binding % 4 {
            0 => format!("app.s{binding}.*.*"),
            1 => format!("*.s{binding}.#"),
            2 => format!("app.*.s{binding}.#"),
            _ => format!("#.s{binding}"),
        }
    }

    pub fn routing_key(&self, route: usize) -> String {
        let (binding, zone) = (self.binding(route), route / self.bindings);
        match binding % 4 {
            0 | 1 => format!("app.s{binding}.zone{zone}.info"),
            2 => format!("app.zone{zone}.s{binding}.info"),
            _ => format!("app.zone{zone}.info.s{binding}"),
        }
    }
}
