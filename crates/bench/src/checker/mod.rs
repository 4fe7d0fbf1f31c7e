//! Checks that each message arrives once, whole, from the right queue and in order.
//!
//! The order is the one that AMQP promises: a consumer gets one producer's messages of one priority
//! and key in the order they were sent. Competing consumers may overtake each other, unless the queue
//! groups by the key. Each consumer of a stream or of an MQTT topic must get all its messages.

mod arrivals;
mod reads;
mod unacked;
mod unconfirmed;

use std::fmt;

use anyhow::{Result, ensure};

use self::arrivals::Arrivals;
pub use self::reads::{Confirmations, Deliveries};
pub use self::unacked::Unacked;
pub use self::unconfirmed::Unconfirmed;
use crate::message::{Bodies, KEY_HEADER, Stamp};
use crate::plan::{Plan, Routing};
use crate::routes::Routes;

/// Eight bytes each.
const MOST_SERIES: usize = 1 << 28;

/// A promise that the broker broke, as opposed to a run that could not be made.
#[derive(Debug)]
pub struct Fault(pub String);

impl Fault {
    #[cold]
    pub fn undue_message() -> Self {
        Self("a message arrived when none was due".into())
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Fault {}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub sent: u64,
    /// Counts every copy.
    pub delivered: u64,
}

pub struct Checker {
    /// By producer. The sender keeps `sent` up to date.
    pub tallies: Vec<Tally>,
    routes: Routes,
    bodies: Bodies,
    /// By subscription: its queue, where its series start in `lowest_next`, and the first of its reader's copies.
    subscriptions: Vec<(usize, usize, usize)>,
    /// By producer and copy.
    arrivals: Vec<Arrivals>,
    /// The lowest number that may come next, in each series that must stay in order.
    lowest_next: Vec<u64>,
    copies: usize,
    priorities: usize,
    keys: usize,
}

impl Checker {
    pub fn new(plan: &Plan) -> Result<Self> {
        let priorities = if plan.routing == Routing::Priority { Routing::HIGHEST_PRIORITY + 1 } else { 1 };
        let (priorities, keys) = (usize::from(priorities), plan.keys.unwrap_or(1) as usize);
        let series_each = plan.producers * priorities * keys;
        let series = series_each.saturating_mul(plan.subscriptions());
        ensure!(series <= MOST_SERIES, "too many producers, consumers, queues and keys to check their order");
        let group_header = plan.group_by().and_then(|rule| rule.strip_prefix("header:"));
        let grouped = plan.keys.is_some() && group_header == Some(KEY_HEADER);
        let subscriptions = (0..plan.subscriptions()).map(|subscription| {
            let queue = subscription % plan.queues;
            let reader = subscription / plan.queues % plan.readers();
            (queue, series_each * if grouped { queue } else { subscription }, reader * plan.routed_copies())
        });
        Ok(Self {
            tallies: vec![Tally::default(); plan.producers],
            routes: Routes::new(plan),
            bodies: Bodies::new(plan.size),
            subscriptions: subscriptions.collect(),
            arrivals: vec![Arrivals::default(); plan.producers * plan.copies()],
            lowest_next: vec![0; series],
            copies: plan.copies(),
            priorities,
            keys,
        })
    }

    #[inline]
    pub fn check(&mut self, subscription: usize, body: &[u8]) -> Result<Stamp, Fault> {
        let Some(&(queue, first_series, first_copy)) = self.subscriptions.get(subscription) else {
            return Err(Fault("a delivery has an unknown subscription".into()));
        };
        let Some(stamp) = self.bodies.verify(body) else {
            return Err(Fault(format!("corrupt: queue {queue} gave {} bytes that nobody sent", body.len())));
        };
        let producer = stamp.producer as usize;
        let Some(tally) = self.tallies.get_mut(producer).filter(|tally| stamp.number < tally.sent) else {
            return Err(fault("never sent", stamp, queue));
        };
        let route = self.routes.cycle[self.routes.index(stamp)];
        let copy = match route.queue {
            None => queue,
            Some(wanted) if wanted == queue => 0,
            Some(_) => return Err(fault("misrouted", stamp, queue)),
        };
        if !self.arrivals[producer * self.copies + first_copy + copy].insert(stamp.number) {
            return Err(fault("duplicated", stamp, queue));
        }
        let lane = producer * self.priorities + usize::from(route.priority.unwrap_or(0));
        let lowest = &mut self.lowest_next[first_series + lane * self.keys + self.routes.key(stamp) as usize];
        if stamp.number < *lowest {
            return Err(fault("reordered", stamp, queue));
        }
        *lowest = stamp.number + 1;
        tally.delivered += 1;
        Ok(stamp)
    }

    /// For a single stream that was read only in part: no consumer has skipped a message.
    pub fn check_no_gaps(&self) -> Result<(), Fault> {
        let delivered: u64 = self.tallies.iter().map(|tally| tally.delivered).sum();
        if self.arrivals.iter().map(Arrivals::first_missing).sum::<u64>() == delivered {
            return Ok(());
        }
        Err(Fault("lost: a consumer of the stream got later messages in place of some".into()))
    }

    /// For when nothing more will arrive.
    pub fn check_complete(&self) -> Result<(), Fault> {
        let missing: u64 =
            self.tallies.iter().map(|tally| tally.sent * self.copies as u64 - tally.delivered).sum();
        for (index, arrivals) in self.arrivals.iter().enumerate() {
            let (producer, number) = (index / self.copies, arrivals.first_missing());
            if number < self.tallies[producer].sent {
                let first = format!("message {number} of producer {producer}");
                return Err(Fault(format!("lost: {missing} never arrived, the first being {first}")));
            }
        }
        Ok(())
    }
}

#[cold]
fn fault(what: &str, Stamp { producer, number }: Stamp, queue: usize) -> Fault {
    Fault(format!("{what}: message {number} of producer {producer}, from queue {queue}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arguments::tests::plan;

    /// Delivers numbers from one producer to subscriptions. Returns the first fault, or "sound".
    fn verdict(flags: &str, sent: u64, deliveries: impl IntoIterator<Item = (usize, u64)>) -> String {
        let mut checker = Checker::new(&plan(flags).unwrap()).unwrap();
        checker.tallies[0].sent = sent;
        let outcome = deliveries.into_iter().try_for_each(|(subscription, number)| {
            checker.check(subscription, &checker.bodies.body(Stamp { producer: 0, number })).map(drop)
        });
        outcome.and_then(|()| checker.check_complete()).map_or_else(|fault| fault.0, |()| "sound".into())
    }

    fn alone(numbers: impl IntoIterator<Item = u64>) -> String {
        verdict("reliable", 200, numbers.into_iter().map(|number| (0, number)))
    }

    #[test]
    fn one_consumer_must_get_each_message_once_and_in_order() {
        assert_eq!(alone(0..200), "sound");
        assert_eq!(
            alone((0..77).chain(79..200)),
            "lost: 2 never arrived, the first being message 77 of producer 0"
        );
        assert!(alone(0..199).starts_with("lost"));
        assert!(alone((0..200).chain([3])).starts_with("duplicated: message 3 "));
        assert!(alone((0..200).chain([199])).starts_with("duplicated"));
        assert!(alone([0, 2, 1]).starts_with("reordered: message 1 "));
        assert!(alone(0..201).starts_with("never sent"));
    }

    #[test]
    fn competing_consumers_may_overtake_each_other_but_not_themselves() {
        assert_eq!(verdict("-y 2", 4, [(1, 1), (1, 3), (0, 0), (0, 2)]), "sound");
        assert!(verdict("-y 2", 4, [(1, 3), (0, 0), (1, 1)]).starts_with("reordered"));
        assert!(verdict("-y 2", 4, [(0, 0), (1, 0)]).starts_with("duplicated"));
        assert!(verdict("-y 2", 3, [(0, 0), (1, 2)]).starts_with("lost"));
    }

    #[test]
    fn each_consumer_of_a_stream_must_get_all_its_messages() {
        let readers = "-y 2 --queue-type stream";
        assert_eq!(verdict(readers, 2, [(0, 0), (0, 1), (1, 0), (1, 1)]), "sound");
        assert!(verdict(readers, 2, [(0, 0), (1, 1)]).starts_with("lost"));
        assert!(verdict(readers, 2, [(1, 0), (1, 0)]).starts_with("duplicated"));
        assert_eq!(
            verdict("fanout --queues 2 -y 4 --queue-type stream", 1, (0..4).map(|it| (it, 0))),
            "sound"
        );

        let mut checker = Checker::new(&plan(readers).unwrap()).unwrap();
        checker.tallies[0].sent = 9;
        for (number, has_gaps) in [(0, false), (1, false), (3, true)] {
            checker.check(1, &checker.bodies.body(Stamp { producer: 0, number })).unwrap();
            assert_eq!(checker.check_no_gaps().is_err(), has_gaps);
        }
    }

    #[test]
    fn a_grouping_queue_must_keep_each_key_in_order_across_consumers() {
        let grouped = "-y 2 --keys 2 --queue-args x-group-by=header:key";
        assert_eq!(verdict(grouped, 4, [(0, 1), (0, 0), (1, 3), (1, 2)]), "sound");
        let overtaken = [(0, 2), (1, 0), (0, 1), (0, 3)];
        assert!(verdict(grouped, 4, overtaken).starts_with("reordered"));
        assert_eq!(verdict("-y 2 --keys 2", 4, overtaken), "sound");
    }

    #[test]
    fn higher_priorities_may_overtake_but_equal_ones_may_not() {
        let cycle = Routes::new(&plan("priority").unwrap()).cycle;
        let mut deliveries: Vec<_> = (0..100).map(|number| (0, number)).collect();
        deliveries.sort_by_key(|&(_, number)| std::cmp::Reverse(cycle[number as usize].priority));
        assert_eq!(verdict("priority", 100, deliveries.clone()), "sound");
        deliveries.reverse();
        assert!(verdict("priority", 100, deliveries).starts_with("reordered"));
    }

    #[test]
    fn each_queue_must_get_its_own_messages() {
        assert_eq!(verdict("--queues 2", 2, [(1, 1), (0, 0)]), "sound");
        assert!(verdict("--queues 2", 2, [(1, 0)]).starts_with("misrouted"));
        assert_eq!(verdict("fanout --queues 2 -y 1", 1, [(0, 0), (1, 0)]), "sound");
        assert!(verdict("fanout --queues 2 -y 1", 1, [(0, 0)]).starts_with("lost"));
    }
}
