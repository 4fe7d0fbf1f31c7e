//! Ending consumers whose user has lost the permission to read. Deliveries themselves check no permission.

use leveret_amqp091::method::BasicCancel;

use crate::broker::Broker;
use crate::ids::ConsumerId;

impl Broker {
    /// The client hears what it would if the queue were deleted, and can still settle what it holds.
    pub(super) fn cancel_unpermitted_consumers(&mut self, user: &[u8]) {
        for id in self.consumers_of_user(user) {
            let Some(consumer) = self.clients.consumers.get(&id) else { continue };
            let (at, tag) = (consumer.channel, consumer.tag.clone());
            let queue = &self.state.queues[&consumer.queue].definition.name;
            if self.queue_to_read(&self.caller(at), queue).is_ok() {
                continue;
            }
            self.revoke_consumer(id);
            if self.clients.connection(at.connection).capabilities.cancel_notify {
                self.reply(at, BasicCancel { consumer_tag: &tag, no_wait: true });
            }
        }
    }

    fn consumers_of_user(&self, user: &[u8]) -> Vec<ConsumerId> {
        if !self.clients.usage.contains_key(user) {
            return Vec::new();
        }
        let connections = self.clients.connections.values().filter(|connection| *connection.user == *user);
        let channels = connections.flat_map(|connection| connection.channels.values());
        let mut ids: Vec<_> = channels.flat_map(|channel| channel.consumers.values().copied()).collect();
        ids.sort_unstable();
        ids
    }
}
