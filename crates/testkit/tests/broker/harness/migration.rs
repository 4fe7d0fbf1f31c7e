//! One run of `leveret migrate`, for one queue.

use leveret_engine::MigrationView;
use leveret_model::{Actor, Command, Error, MigratedMessage, MigrationBatch, MigrationStep};

use super::client::TRANSIENT;
use super::node::Node;

pub struct MigrationRun<'a> {
    pub node: &'a Node,
    pub vhost: &'a str,
    pub queue: &'a str,
    pub run: u64,
}

/// A transient message with the route `events` and `paid`.
pub fn migrated(body: impl ToString) -> MigratedMessage {
    MigratedMessage {
        exchange: b"events".into(),
        routing_key: b"paid".into(),
        properties: TRANSIENT.encode(),
        body: body.to_string().into(),
        ..MigratedMessage::default()
    }
}

impl<'a> MigrationRun<'a> {
    pub fn claim(node: &'a Node, vhost: &'a str, queue: &'a str, run: u64) -> Self {
        let claimed = Self { node, vhost, queue, run };
        claimed.take(MigrationStep::Claim { source: "rabbit".into(), run }).unwrap();
        claimed
    }

    pub fn command(&self, step: MigrationStep) -> Command {
        Command::Migrate { vhost: self.vhost.into(), queue: self.queue.into(), step: step.into() }
    }

    pub fn take(&self, step: MigrationStep) -> Result<(), Error> {
        self.node.execute(Actor::Operator, self.command(step))
    }

    pub fn view(&self) -> MigrationView {
        self.node
            .act(|it| it.migrations().view(it.topology().queue_id(self.vhost, self.queue).unwrap()).unwrap())
    }

    /// The next one. Its position is the number of messages that have been moved with it.
    pub fn batch(&self, messages: impl IntoIterator<Item = MigratedMessage>) -> MigrationBatch {
        let (last, messages) = (self.view().progress, Vec::from_iter(messages));
        let position = (last.moved + messages.len() as u64).to_string().into();
        MigrationBatch {
            run: self.run,
            number: last.batch + 1,
            messages,
            position,
            ..MigrationBatch::default()
        }
    }

    pub fn store(&self, messages: impl IntoIterator<Item = MigratedMessage>) -> Result<(), Error> {
        self.take(MigrationStep::Store(self.batch(messages)))
    }
}
