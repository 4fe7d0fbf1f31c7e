//! The work that routing one message may take.

use leveret_model::Error;

/// Each delayed exchange stores the message again and routes it anew, which multiplies the other limits.
pub(super) const MAX_DELAYED_EXCHANGES: usize = 32;
/// A routing key of AMQP 0-9-1 cannot have more, but a key in `CC` or a topic of MQTT can.
pub(super) const MAX_TOPIC_WORDS: usize = 256;
/// Hashing or comparing this much counts as one step.
const BYTES_PER_STEP: usize = 32;

/// The limit that keeps a message from being routed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OverLimit {
    Steps(u32),
    Copies(u32),
    DelayedExchanges,
    TopicWords,
}

impl From<OverLimit> for Error {
    fn from(limit: OverLimit) -> Self {
        Error::invalid(match limit {
            OverLimit::Steps(limit) => {
                format!("routing the message takes more steps than publish.max_routing_steps ({limit})")
            }
            OverLimit::Copies(limit) => {
                format!("the message is routed to more queues than publish.max_copies ({limit})")
            }
            OverLimit::DelayedExchanges => {
                format!("the message would wait in more than {MAX_DELAYED_EXCHANGES} delayed exchanges")
            }
            OverLimit::TopicWords => {
                format!(
                    "a routing key, or a key in CC or BCC, has more than {MAX_TOPIC_WORDS} words for a topic exchange"
                )
            }
        })
    }
}

#[derive(Debug, Default)]
pub(super) struct Budget {
    limit: u32,
    spent: u64,
}

impl Budget {
    #[inline]
    pub fn new(limit: u32) -> Self {
        Self { limit, spent: 0 }
    }

    /// Work that was refused has not been done.
    #[inline]
    pub fn spent(&self) -> u64 {
        self.spent.min(self.limit.into())
    }

    /// Comes before the work, so that none is done beyond the limit.
    #[inline]
    pub fn spend(&mut self, steps: usize) -> Result<(), OverLimit> {
        self.spent += steps as u64;
        if self.spent > self.limit.into() { Err(OverLimit::Steps(self.limit)) } else { Ok(()) }
    }

    /// For hashing or comparing these bytes.
    #[inline]
    pub fn spend_on(&mut self, bytes: &[u8]) -> Result<(), OverLimit> {
        self.spend(1 + bytes.len() / BYTES_PER_STEP)
    }

    /// For going through the entries of an encoded table, which can be as short as two bytes.
    pub fn spend_on_entries(&mut self, table: &[u8]) -> Result<(), OverLimit> {
        self.spend(1 + table.len() / 4)
    }
}

/// A binding key that is longer than 255 bytes must pass this, which bounds the depth of a topic exchange's tree.
pub(crate) fn check_topic_pattern(key: &[u8]) -> Result<(), Error> {
    if key.len() > u16::MAX.into() || key.split(|&byte| byte == b'.').count() > MAX_TOPIC_WORDS {
        return Err(Error::invalid(format!(
            "a topic or a pattern may have at most {MAX_TOPIC_WORDS} words and 65535 bytes"
        )));
    }
    Ok(())
}
