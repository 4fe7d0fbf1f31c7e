//! What a queue's guarantees have done, under the names that the API and the metrics share.

use leveret_engine::GuaranteeCounts;
use schemars::JsonSchema;
use serde::Serialize;

pub(crate) struct Count {
    pub name: &'static str,
    pub meaning: &'static str,
    pub read: fn(&GuaranteeCounts) -> u64,
}

macro_rules! counts {
    ($($name:ident from $field:ident: $meaning:literal,)*) => {
        /// Since the broker started.
        #[derive(Serialize, JsonSchema)]
        pub(crate) struct GuaranteeStats { $(#[doc = $meaning] $name: u64,)* }

        impl From<GuaranteeCounts> for GuaranteeStats {
            fn from(counts: GuaranteeCounts) -> Self {
                Self { $($name: counts.$field,)* }
            }
        }

        pub(crate) const COUNTS: &[Count] =
            &[$(Count { name: stringify!($name), meaning: $meaning, read: |counts| counts.$field },)*];
    };
}

counts! {
    retries from retries: "Failures that were followed by a retry delay",
    duplicates from duplicates: "Duplicates dropped",
    receipts from receipts: "Receipts sent",
    receipts_dropped from receipts_dropped: "Receipts whose queue was gone",
    lease_renewals from lease_renewals: "Leases renewed",
    ack_timeouts from ack_timeouts: "Deliveries that were not answered in time",
    sent_to_dead_queue from sent_to_fallback: "Messages that went to NAME.dead",
    sent_to_undelivered from sent_to_undelivered: "Messages that went to amq.leveret.undelivered",
    dead_letters_dropped from dead_letters_dropped: "Dead letters that no queue took, and that were not kept",
    messages_without_key from without_key: "Messages that deduplication had no key for",
    messages_without_id from without_id: "Messages that the ledger had no id for",
    dead_letters_received from dead_letters_received: "Dead letters that came from other queues",
    replayed from replayed: "Messages that a replay took out",
}
