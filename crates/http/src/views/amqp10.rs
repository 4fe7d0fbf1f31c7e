//! The sessions of AMQP 1.0, as far as the engine knows them. Windows, handles and the links on which a client
//! publishes are known only to the node that has the socket.

use leveret_engine::{ConsumerView, SessionView};
use schemars::JsonSchema;
use serde::Serialize;

use super::MessageStats;
use super::clients::channel_name;
use crate::listing::listed_by;
use crate::rates::{Rates, Subject};

listed_by!(name: Amqp10Session);

#[derive(Serialize, JsonSchema)]
pub(crate) struct Amqp10Session {
    name: String,
    /// The client's. It is above 32,767 for a link for direct replies, which has a session to itself here, and for a
    /// channel that the client has used again at once.
    channel_number: u16,
    outgoing_unsettled_deliveries: usize,
    /// Those that consume from a queue.
    outgoing_links: Vec<OutgoingLink>,
    /// Of all the links on which the client publishes.
    unconfirmed_messages: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_stats: Option<MessageStats>,
}

#[derive(Serialize, JsonSchema)]
struct OutgoingLink {
    /// Its name among the consumers.
    consumer_tag: String,
    queue_name: String,
    /// Since the link was attached.
    delivery_count: u64,
    credit: u64,
    unsettled_deliveries: u32,
}

impl Amqp10Session {
    pub fn new(view: SessionView, consumers: Vec<ConsumerView>, rates: &Rates) -> Self {
        let link = |consumer: ConsumerView| {
            let (delivery_count, credit) = consumer.granted.unwrap_or_default();
            OutgoingLink {
                consumer_tag: consumer.tag.to_string(),
                queue_name: consumer.queue.to_string(),
                delivery_count,
                credit,
                unsettled_deliveries: consumer.unacked,
            }
        };
        Self {
            name: channel_name(&view.connection.name(), view.id.number),
            // The engine's session 0 stands for the connection.
            channel_number: view.id.number.wrapping_sub(1),
            outgoing_unsettled_deliveries: view.unacked,
            outgoing_links: consumers.into_iter().map(link).collect(),
            unconfirmed_messages: view.unconfirmed,
            message_stats: MessageStats::new(
                rates,
                &[Subject::Channel(view.id)],
                view.publishes,
                view.deliveries,
            ),
        }
    }
}
