//! The engine's counts under RabbitMQ's names, in groups that change together.

use leveret_engine::{
    Churn, ConnectionView, DeliveryCounts, DiskCounts, ExchangeCounts, Lag, PublishCounts, QueueCounts,
    StreamView, Tally,
};
use leveret_node::NodeStats;

use super::figures::Family;

pub(crate) trait Measure: Copy + Default + PartialEq + 'static {
    const TITLE: &str;
    const FAMILY: Family;
    /// Of each number, and of its details.
    const NAMES: &[(&str, &str)];

    fn values(self) -> Vec<u64>;

    fn from_values(value: impl FnMut() -> u64) -> Self;
}

macro_rules! measures {
    ($($name:ident in $family:ident from $source:tt: $kind:ty { $($field:ident: $value:expr,)* })*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub(crate) struct $name { $(pub $field: u64,)* }

        impl From<$kind> for $name {
            fn from($source: $kind) -> Self {
                Self { $($field: $value,)* }
            }
        }

        impl Measure for $name {
            const TITLE: &str = stringify!($name);
            const FAMILY: Family = Family::$family;
            const NAMES: &[(&str, &str)] = &[$((stringify!($field), concat!(stringify!($field), "_details")),)*];

            fn values(self) -> Vec<u64> {
                vec![$(self.$field,)*]
            }

            fn from_values(mut value: impl FnMut() -> u64) -> Self {
                Self { $($field: value(),)* }
            }
        }
    )*};
}

measures! {
    Lengths in Lengths from [ready, unacked, waiting]: [Tally; 3] {
        messages: ready.count + unacked.count + waiting.count,
        messages_ready: ready.count,
        messages_unacknowledged: unacked.count,
        messages_waiting: waiting.count,
    }
    Published in Messages from counts: PublishCounts {
        publish: counts.received,
        confirm: counts.confirmed,
        drop_unroutable: counts.unroutable_dropped,
        return_unroutable: counts.unroutable_returned,
    }
    Enqueued in Messages from counts: QueueCounts {
        publish: counts.published,
    }
    DeadLetters in Messages from counts: QueueCounts {
        made: counts.dead_letters.as_flattened().iter().sum(),
        received: counts.guarantees.dead_letters_received,
        dropped: counts.guarantees.dead_letters_dropped,
    }
    Unnamed in Messages from counts: QueueCounts {
        without_key: counts.guarantees.without_key,
        without_id: counts.guarantees.without_id,
    }
    Delivered in Messages from counts: DeliveryCounts {
        deliver: counts.consumed_manual_ack,
        deliver_no_ack: counts.consumed_auto_ack,
        get: counts.got_manual_ack,
        get_no_ack: counts.got_auto_ack,
        get_empty: counts.got_empty,
        deliver_get: counts.total(),
        redeliver: counts.redelivered,
        ack: counts.acknowledged,
    }
    StreamStart in Messages from stream: &StreamView {
        first_offset: stream.range.map_or(stream.next_offset, |range| range.first),
    }
    Position in Messages from lag: Lag {
        next_offset: lag.next_offset,
        missed: lag.missed,
    }
    DiskTraffic in Messages from counts: DiskCounts {
        disk_reads: counts.reads,
        disk_writes: counts.writes,
    }
    Routed in Messages from counts: ExchangeCounts {
        publish_in: counts.published_in,
        publish_out: counts.published_out,
    }
    Octets in Data from connection: &ConnectionView {
        recv_oct: connection.received_bytes,
        send_oct: connection.sent_bytes,
    }
    Churned in Node from churn: Churn {
        connection_created: churn.connections_opened,
        connection_closed: churn.connections_closed,
        channel_created: churn.channels_opened,
        channel_closed: churn.channels_closed,
        queue_declared: churn.queues_declared,
        queue_created: churn.queues_created,
        queue_deleted: churn.queues_deleted,
    }
    Used in Node from node_stats: &NodeStats {
        mem_used: node_stats.resources.resident_bytes,
        fd_used: node_stats.open_descriptors,
        disk_free: node_stats.resources.disk_free_bytes.unwrap_or_default(),
    }
}
