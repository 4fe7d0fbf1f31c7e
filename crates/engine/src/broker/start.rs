//! The beginning and the end of a broker's run.

use leveret_amqp091::{Exception, ReplyCode};

use super::Broker;
use crate::accounts::Permission;
use crate::bodies::Bodies;
use crate::checkpoint::Recovery;
use crate::definitions::Cluster;
use crate::ids::{MessageId, Time};
use crate::log::Log;
use crate::random::{Random, Seed};
use crate::record::Change;
use crate::routing::Router;
use crate::rows::{Rows, Salt};
use crate::settings::{Furnishing, Settings};
use crate::specs::{Password, UserSpec, VhostSpec};
use crate::state::State;
use crate::storage::Storage;

/// Each run skips this many sequence numbers, and so also those that the last run used and did not journal.
const SEQUENCES_SKIPPED: u64 = 1 << 36;

impl Broker {
    pub fn start(recovery: Recovery, settings: Settings, now: Time, seed: Seed) -> Self {
        let Recovery { mut state, rows, .. } = recovery;
        state.forget_empty_remains();
        let mut broker = Self::new(state, rows, settings, now, seed);
        let Cluster { mut id, name, mut salt, imported_files } = broker.state.cluster.clone();
        if salt == (0, 0) {
            salt = (broker.random.number(), broker.random.number());
        }
        broker.storage.salt = Salt(salt.0, salt.1);
        broker.apply_policies(|_| true);
        for vhost in broker.state.vhost_names.values().copied().collect::<Vec<_>>() {
            broker.provide_undelivered(vhost);
        }
        broker.wake_queues();
        if id.is_empty() {
            id = broker.random.name("leveret-cluster-id-").to_string();
        } else {
            broker.commit(Change::SequenceReserved(broker.state.last_sequence + SEQUENCES_SKIPPED));
        }
        let first_leader = broker.settings.is_clustered.then(|| broker.settings.node_name.clone());
        let name = broker.settings.cluster_name.clone().or(name).or(first_leader);
        broker.commit(Change::ClusterSet(Cluster { id, name, salt, imported_files }));

        broker.delete_orphaned_refuges();
        if let Some(furnishing) = broker.settings.furnishing.clone().filter(|_| broker.state.last_object == 0)
        {
            broker.furnish(furnishing).expect("the names in a furnishing are checked with the configuration");
        }
        broker
    }

    pub(super) fn new(state: State, rows: Rows, settings: Settings, now: Time, seed: Seed) -> Self {
        let log = Log::new(MessageId::new(state.last_sequence, true));
        let (bodies, mut random) = (Bodies::new(settings.message_memory_bytes), Random::new(seed));
        let (lookups, checksums, salt, ledger_events) = Default::default();
        let router = Router::new(&settings.quotas, now.0);
        Self {
            storage: Storage {
                log,
                bodies,
                rows,
                lookups,
                checksums,
                salt,
                run: random.number(),
                ledger_events,
            },
            random,
            settings,
            now,
            state,
            clients: Default::default(),
            agenda: Default::default(),
            timers: Default::default(),
            reply_addresses: Default::default(),
            alarm: None,
            notices: Vec::new(),
            router,
            topology_bytes_at_alarm: None,
            meter: Default::default(),
            targets: Vec::new(),
            duplicates: Vec::new(),
            drops: Default::default(),
            kept_for_copies: Default::default(),
            settled: Vec::new(),
            receipt_writer: Default::default(),
            traced_deliveries: Vec::new(),
            started_at: now,
            counts: Default::default(),
            arrivals: Default::default(),
            logins: Default::default(),
        }
    }

    /// Gives a new data directory its first virtual host and user.
    fn furnish(&mut self, furnishing: Furnishing) -> Result<(), Exception> {
        let Furnishing { vhost, user, password, tags, configure, write, read } = furnishing;
        let permission =
            Permission { vhost: vhost.as_str().into(), user: user.as_str().into(), configure, write, read };
        let description = Some("Default virtual host".into());
        self.put_vhost(&VhostSpec { name: vhost, description, ..VhostSpec::default() })?;
        let password = Some(Password::Plain(password, None));
        self.store_user(&UserSpec { name: user, password, tags: Some(tags), limits: None })?;
        self.put_permission(&permission).map(drop)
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
            connection.starved = Default::default();
            connection.exclusive_queues.clear();
            self.abort_connection(id, exception.clone());
        }
        self.reply_addresses.clear();
        self.log_drops();
        self.timers = Default::default();
        for queue in self.state.queues.values_mut() {
            queue.rota = Default::default();
            queue.tighten_marks(&mut self.storage.log);
        }
        self.storage.log.await_all();
    }
}
