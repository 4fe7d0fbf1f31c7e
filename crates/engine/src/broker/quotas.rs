//! Refusing the queues, exchanges, bindings and consumers that are over a limit.

use std::fmt::Display;

use leveret_amqp091::{Exception, ReplyCode, Table};

use super::Broker;
use super::access::Caller;
use crate::footprint::Footprint;
use crate::ids::ChannelId;
use crate::quotas::reached;

impl Broker {
    /// What the queues, exchanges and bindings take, by the estimate that `topology_memory` limits.
    pub fn topology_bytes(&self) -> u64 {
        self.state.footprint.bytes
    }

    pub fn set_memory_alarm(&mut self, is_set: bool) {
        let bytes = self.topology_bytes_at_alarm.unwrap_or(self.topology_bytes());
        self.topology_bytes_at_alarm = is_set.then_some(bytes);
    }

    pub(super) fn lack_of_room(&self, more: Footprint) -> Option<String> {
        self.state.footprint.complaint(more, &self.settings.quotas, self.topology_bytes_at_alarm)
    }

    /// The operator declares by importing, and an import is checked as a whole.
    pub(super) fn check_room(
        &self,
        caller: &Caller,
        action: impl Display,
        more: Footprint,
        arguments: Table<'_>,
    ) -> Result<(), Exception> {
        let complaint =
            || self.settings.quotas.too_many_arguments(arguments).or_else(|| self.lack_of_room(more));
        match caller.user.as_ref().and_then(|_| complaint()) {
            Some(complaint) => {
                Err(ReplyCode::PreconditionFailed.because(format!("cannot {action}: {complaint}")))
            }
            None => Ok(()),
        }
    }

    /// Their memory is a part of `client_memory`, so that no topology can keep consumers from draining it.
    pub(super) fn check_room_for_consumer(
        &mut self,
        at: ChannelId,
        arguments: Table<'_>,
    ) -> Result<(), Exception> {
        let (quotas, on_channel) = (self.settings.quotas, self.clients.channel(at).consumers.len());
        if let Some(limit) = reached(quotas.consumer_max_per_channel, on_channel) {
            return Err(
                ReplyCode::NotAllowed.because(format!("reached maximum ({limit}) of consumers per channel"))
            );
        }
        let too_many = reached(quotas.cluster_consumer_limit, self.clients.consumers.len())
            .map(|limit| format!("cluster_consumer_limit ({limit}) is reached"));
        match too_many.or_else(|| quotas.too_many_arguments(arguments)) {
            Some(complaint) => {
                Err(ReplyCode::PreconditionFailed.because(format!("cannot add a consumer: {complaint}")))
            }
            None => Ok(()),
        }
    }
}
