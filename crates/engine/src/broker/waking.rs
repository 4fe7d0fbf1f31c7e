//! Waking the consumers that have waited for their channel or their connection to have room.
//!
//! One batch is woken at once. If more wait, the next follows in each step for as long as room is left.

use super::Broker;
use crate::ids::{ChannelId, ConnectionId, ConsumerId};

impl Broker {
    #[inline]
    pub(super) fn feed_starved(&mut self, at: ChannelId) {
        let channel = self.clients.channel(at);
        if !channel.starved.is_empty() && channel.has_room() {
            let (batch, has_more) = (channel.starved.take_batch(), !channel.starved.is_empty());
            self.wake(batch, has_more.then_some(at));
        }
    }

    pub(super) fn feed_connection(&mut self, id: ConnectionId) {
        let connection = self.clients.connections.get_mut(&id).expect("the caller has found the connection");
        if self.clients.gate.has_room(&connection.outbox) {
            let (batch, has_more) = (connection.starved.take_batch(), !connection.starved.is_empty());
            self.wake(batch, has_more.then_some(ChannelId { connection: id, number: 0 }));
        }
    }

    fn wake(&mut self, batch: Vec<ConsumerId>, more_at: Option<ChannelId>) {
        self.meter.add_each(batch.len());
        batch.into_iter().for_each(|consumer| self.line_up(consumer));
        self.agenda.waking.extend(more_at);
    }

    pub(super) fn wake_more_consumers(&mut self) {
        for at in std::mem::take(&mut self.agenda.waking) {
            match self.clients.connections.get(&at.connection) {
                Some(_) if at.number == 0 => self.feed_connection(at.connection),
                Some(connection) if connection.channels.contains_key(&at.number) => self.feed_starved(at),
                _ => {}
            }
        }
    }
}
