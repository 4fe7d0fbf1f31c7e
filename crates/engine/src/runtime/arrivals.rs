//! Roughly when each message arrived, so that a queue can tell its oldest's age without reading it.

use leveret_model::{MessageId, Time};

const MAX_SAMPLES: usize = 4096;

/// Pairs of a sequence number and a time by which all messages up to it had arrived. They are a second
/// apart at first, and the older half is thinned whenever there are too many.
#[derive(Debug, Default)]
pub(crate) struct Arrivals(Vec<(u64, Time)>);

impl Arrivals {
    pub fn sample(&mut self, last_sequence: u64, now: Time) {
        if self.0.last().is_some_and(|&(sequence, _)| sequence == last_sequence) {
            return;
        }
        if self.0.len() == MAX_SAMPLES {
            let mut index = 0;
            self.0.retain(|_| {
                index += 1;
                index % 2 == 1 || index > MAX_SAMPLES / 2
            });
        }
        self.0.push((last_sequence, now));
    }

    /// `None` for a message of the present second.
    pub fn arrived_by(&self, id: MessageId) -> Option<Time> {
        self.0.get(self.0.partition_point(|&(sequence, _)| sequence < id.sequence())).map(|&(_, time)| time)
    }
}
