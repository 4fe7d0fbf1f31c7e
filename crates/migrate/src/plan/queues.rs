//! What becomes of each of RabbitMQ's queues.

use leveret_model::Access;

use super::survey::{Selection, Survey};
use crate::rabbitmq::connections::lock_names;
use crate::rabbitmq::management::ListedQueue;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Moved,
    /// Its messages are left to expire in RabbitMQ, since their clock would start again here.
    DelayQueue,
    /// It ends with its client, which declares it anew in Leveret.
    OfItsClient,
    /// With the reason.
    Stays(String),
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "What to move", about = None, long_about = None)]
pub(crate) struct Rules {
    #[command(flatten)]
    pub selection: Selection,
    /// A queue with a time to live up to this, a dead-letter exchange and no consumer is left to run out in RabbitMQ
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    longest_delay: u64,
    /// Read a quorum queue even if one more interruption could bring its messages to their delivery limit
    #[arg(long)]
    pub ignore_delivery_limits: bool,
}

/// A copy of it would gather messages for a client that never comes.
pub(crate) fn ends_with_its_client(queue: &ListedQueue) -> bool {
    let may_have_consumers = queue.consumers().map_or(queue.messages() == 0, |count| count > 0);
    queue.is_exclusive() || (queue.is_auto_delete() && may_have_consumers)
}

impl Rules {
    /// For the chosen queues, in the order of their names.
    pub fn fates<'a>(&self, survey: &'a Survey) -> Vec<(&'a ListedQueue, Fate)> {
        let chosen = survey.rabbitmq.queues.values().filter(|queue| self.selection.has_queue(&queue.name));
        let is_lock =
            |queue: &ListedQueue| queue.is_exclusive() && lock_names().any(|it| it == queue.name.name);
        let mut fates: Vec<_> =
            chosen.filter(|queue| !is_lock(queue)).map(|queue| (queue, self.fate(survey, queue))).collect();
        fates.sort_unstable_by_key(|(queue, _)| &queue.name);
        fates
    }

    fn fate(&self, survey: &Survey, queue: &ListedQueue) -> Fate {
        let (name, existing) = (&queue.name, survey.leveret.queues.get(&queue.name));
        let is_begun = survey.migrations.get(name).is_some_and(|it| !it.is_finished);
        let is_short = |ttl_ms| ttl_ms <= self.longest_delay.saturating_mul(1000);
        Fate::Stays(match existing {
            _ if ends_with_its_client(queue) && !is_begun => return Fate::OfItsClient,
            _ if queue.kind().is_none() => format!("Leveret has no queues of type '{}'", queue.type_name()),
            _ if name.name.starts_with("amq.") => "its name is reserved, so it cannot be declared in Leveret".into(),
            _ if !survey.may(Access::Read, &name.vhost, &name.name) => {
                format!("RabbitMQ's user '{}' may not read it", survey.rabbitmq.user)
            }
            Some(ours) if ours.is_stream() != queue.is_stream() => {
                format!("Leveret has one of that name and of the type '{}'", ours.type_name())
            }
            Some(ours) if ours.is_exclusive() || (queue.is_durable() && !ours.is_durable()) => {
                "Leveret has a transient queue of that name, which a restart would empty".into()
            }
            Some(ours) if ours.is_auto_delete() && !queue.is_auto_delete() => {
                "Leveret has an auto-delete queue of that name, which would end with its consumer".into()
            }
            _ if queue.delivery_limit() == Some(0) && !self.ignore_delivery_limits => {
                "its delivery limit is 0, so an interruption would make RabbitMQ drop the messages on their way. \
                 Raise the limit, or use --ignore-delivery-limits"
                    .into()
            }
            _ if queue.limit("message-ttl").is_some_and(is_short)
                && queue.has("dead-letter-exchange")
                && queue.consumers() <= Some(0) =>
            {
                return Fate::DelayQueue;
            }
            _ => return Fate::Moved,
        })
    }
}
