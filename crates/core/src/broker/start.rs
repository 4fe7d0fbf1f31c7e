//! The beginning and the end of a broker's run.

use leveret_amqp::ReplyCode;

use super::Broker;
use crate::bodies::Bodies;
use crate::checkpoint::Recovery;
use crate::definitions::{ExchangeDefinition, ExchangeKind, User, VhostDefinition};
use crate::ids::{ExchangeId, MessageId, Time, VhostId};
use crate::log::Log;
use crate::name::{Arguments, Name};
use crate::password::{HashAlgorithm, PasswordHash};
use crate::queue::Storage;
use crate::random::{Random, Seed};
use crate::record::Change;
use crate::settings::Settings;

/// Each run skips this many sequence numbers, and so also those that the last run used and did not journal.
const SEQUENCES_SKIPPED: u64 = 1 << 36;

const BUILT_IN_EXCHANGES: [(&str, ExchangeKind); 6] = [
    ("", ExchangeKind::Direct),
    ("amq.direct", ExchangeKind::Direct),
    ("amq.fanout", ExchangeKind::Fanout),
    ("amq.headers", ExchangeKind::Headers),
    ("amq.match", ExchangeKind::Headers),
    ("amq.topic", ExchangeKind::Topic),
];

impl Broker {
    pub fn start(recovery: Recovery, settings: Settings, now: Time, seed: Seed) -> Self {
        let mut state = recovery.state;
        state.remains.retain(|_, queue| queue.contents.has_condemned());
        let log = Log::new(MessageId::new(state.last_sequence, true));
        let mut broker = Self {
            storage: Storage { log, bodies: Bodies::new(settings.message_memory_bytes) },
            random: Random::new(seed),
            settings,
            now,
            state,
            clients: Default::default(),
            agenda: Default::default(),
            timers: Default::default(),
            reply_addresses: Default::default(),
            alarm: None,
            notices: Vec::new(),
            router: Default::default(),
            targets: Vec::new(),
            settled: Vec::new(),
        };
        if broker.state.last_object == 0 {
            broker.furnish();
        } else {
            broker.wake_queues();
            broker.commit(Change::SequenceReserved(broker.state.last_sequence + SEQUENCES_SKIPPED));
        }
        broker
    }

    /// Gives a new data directory its first virtual host and user.
    fn furnish(&mut self) {
        self.add_vhost(self.settings.default_vhost.as_str().into());
        let (salt, password) = (self.random.bytes(), self.settings.default_password.as_bytes());
        self.commit(Change::UserSet(User {
            name: self.settings.default_user.as_str().into(),
            password: PasswordHash::new(HashAlgorithm::default(), salt, password),
            tags: vec!["administrator".into()],
        }));
    }

    fn add_vhost(&mut self, name: Name) {
        let vhost = VhostId(self.state.next_object());
        self.commit(Change::VhostSet(VhostDefinition { id: vhost, name }));
        for (name, kind) in BUILT_IN_EXCHANGES {
            self.commit(Change::ExchangeDeclared(ExchangeDefinition {
                id: ExchangeId(self.state.next_object()),
                vhost,
                name: name.into(),
                kind,
                durable: true,
                auto_delete: false,
                internal: false,
                arguments: Arguments::default(),
            }));
        }
    }

    /// Counts all below each mark as delivered, and starts the queues' timers.
    fn wake_queues(&mut self) {
        let newest = MessageId::new(self.state.last_sequence, true);
        for queue in self.state.queues.values_mut().chain(self.state.remains.values_mut()) {
            queue.contents.presume_delivered(newest);
            queue.tighten_marks(&mut self.storage.log);
            queue.touch(self.now, &mut self.timers);
            self.agenda.add(queue);
        }
    }

    /// Closes every connection. What consumers held stays as it is: a stop is nobody's failure, and
    /// deletes no queue. Only syncing and sending remain to be done afterwards.
    pub fn stop(&mut self) {
        let exception =
            ReplyCode::ConnectionForced.because("broker forced connection closure with reason 'shutdown'");
        self.clients.consumers.clear();
        for id in self.clients.connections.keys().copied().collect::<Vec<_>>() {
            let connection = self.clients.connection(id);
            connection.channels.clear();
            connection.starved.clear();
            connection.exclusive_queues.clear();
            self.abort_connection(id, exception.clone());
        }
        self.reply_addresses.clear();
        self.timers = Default::default();
        for queue in self.state.queues.values_mut() {
            queue.rota = Default::default();
            queue.tighten_marks(&mut self.storage.log);
        }
        self.storage.log.await_all();
    }
}
