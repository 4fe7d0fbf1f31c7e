//! Why a delivery fails, and how long its message then waits for the retry.

use std::sync::Arc;

use leveret_model::{MAX_TTL_MS, Table, Value};
use minicbor::{Decode, Encode};

use crate::catalog::arguments::queue::{
    RETRY_DISABLED, RETRY_INTERVALS, RETRY_MAX, RETRY_MIN, RETRY_MULTIPLIER, RETRY_TYPE,
};
use crate::catalog::arguments::{duration, retry_factor};

/// Why a delivery came to nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum RedeliveryCause {
    #[n(0)]
    Requeued,
    #[n(1)]
    TimedOut,
    /// It was given back with all else that its channel held.
    #[n(2)]
    Lost,
}

impl RedeliveryCause {
    pub fn name(self) -> &'static str {
        ["requeued", "timeout", "channel_closed"][self as usize]
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum RetryDelays {
    List(Arc<[u64]>),
    Formula { min_ms: u64, max_ms: u64, multiplier: Option<f64> },
}

impl RetryDelays {
    /// If the queue's arguments and its policy use different forms, the arguments' form holds.
    pub(super) fn new(effective: Table<'_>, declared: Table<'_>) -> Option<Self> {
        let ms = |name| effective.get(name).and_then(duration::milliseconds);
        // An override can have replaced what was declared.
        let own = |name| declared.get(name).and(effective.get(name));
        let list =
            effective.get(RETRY_INTERVALS).and_then(duration::list).filter(|_| own(RETRY_MIN).is_none());
        if let Some(list) = list.filter(|_| own(RETRY_TYPE) != Some(RETRY_DISABLED)) {
            return Some(Self::List(list.into()));
        }
        let multiplier = effective.get(RETRY_MULTIPLIER).and_then(retry_factor);
        let max_ms = ms(RETRY_MAX).unwrap_or(MAX_TTL_MS.unsigned_abs());
        let min_ms = ms(RETRY_MIN).filter(|_| effective.get(RETRY_TYPE) != Some(RETRY_DISABLED))?;
        Some(Self::Formula { min_ms, max_ms, multiplier })
    }

    /// For a queue that has none of its own and feeds a webhook. They add up to about a day.
    pub(super) fn of_webhooks() -> Self {
        let list = duration::list(Value::text("1s,5s,30s,2m,10m,30m,1h,2h,4h,8h,8h"));
        Self::List(list.expect("these are durations").into())
    }

    /// The argument that stands for its form.
    pub fn form(&self) -> &'static str {
        match self {
            Self::List(_) => RETRY_INTERVALS,
            Self::Formula { .. } => RETRY_MIN,
        }
    }

    pub(super) fn default_limit(&self) -> Option<u64> {
        match self {
            Self::List(list) => Some(list.len() as u64),
            Self::Formula { .. } => None,
        }
    }

    /// The first failure is number 1.
    pub(super) fn after_ms(&self, failure: u32) -> u64 {
        match *self {
            Self::List(ref list) => list[(failure as usize).min(list.len()) - 1],
            Self::Formula { min_ms, max_ms, multiplier } => {
                let factor = multiplier.map_or(failure.into(), |base| base.powf((failure - 1).into()));
                ((min_ms as f64 * factor) as u64).min(max_ms)
            }
        }
    }
}
