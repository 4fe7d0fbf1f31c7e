//! What a start does to the state that it has recovered, before any client is let in.

use leveret_model::{Cluster, Error, MessageId, Password, Permission, Role, UserSpec, VhostSpec};

use super::apply_policies::ApplyPolicies;
use super::import::take_staged;
use super::import_step::ImportProgress;
use super::slice::{Slice, Step};
use super::vhost_deletion::VhostDeletion;
use super::{audit_trail, console_logins, message_import, migration, permissions, users, vhosts};
use crate::catalog::vhost::Vhost;
use crate::enqueue::{events, undelivered};
use crate::journal::record::Change;
use crate::queue::checkout::tighten_marks;
use crate::queue::table::Queues;
use crate::queue::{Queue, expiry};
use crate::runtime::Context;
use crate::session::clients::Clients;
use crate::session::listing::ClientsReader;
use crate::session::mqtt;
use crate::session::restore::restore;
use crate::session::subscribe::cancel_orphaned;
use crate::settings::DefaultAccount;
use crate::state::State;
use crate::state::connections::{ConnectionChange, ConnectionImages};
use crate::storage::index::key::Salt;
use crate::topology::exchanges::delete_exchange;
use crate::topology::policies;
use crate::topology::queues::{OnDelete, delete_queue};

/// Each run skips this many sequence numbers, and so also those that the last run used and did not journal.
const SEQUENCES_SKIPPED: u64 = 1 << 36;

pub(crate) fn start(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    connections: ConnectionImages,
) {
    let is_new = state.next_object() == 1;
    state.queues.forget_finalized();
    if state.arrivals.is_empty() {
        // Format 1 has no samples, so the ages of its messages count from here.
        state.commit(cx, Change::ArrivalSampled(0, cx.now));
    }
    state.sample_arrivals(cx);
    let Cluster { mut id, name, mut salt, imported_files } = state.catalog.cluster().clone();
    if salt == (0, 0) {
        salt = (cx.random.number(), cx.random.number());
    }
    cx.storage.salt = Salt(salt.0, salt.1);
    migration::reattach_all(state, cx);
    apply_all_policies(state, cx);
    for vhost in state.catalog.vhosts_within(None).map(Vhost::id).collect::<Vec<_>>() {
        undelivered::provide(state, cx, vhost);
    }
    wake_queues(&mut state.queues, cx);
    if id.is_empty() {
        id = cx.random.name("leveret-cluster-id-").to_string();
    } else {
        state.commit(cx, Change::SequenceReserved(state.queues.last_sequence() + SEQUENCES_SKIPPED));
    }
    // An entry takes a sequence number, so none may be written before this.
    audit_trail::provide(state, cx);
    events::provide(state, cx);
    let first_leader = cx.settings.is_clustered.then(|| cx.settings.node_name.clone());
    let name = cx.settings.cluster_name.clone().or(name).or(first_leader);
    state.commit(cx, Change::ClusterSet(Cluster { id, name, salt, imported_files }));
    if cx.settings.is_clustered {
        restore(clients, &mut state.queues, cx, connections);
    } else {
        console_logins::end_where(state, cx, |_| true);
        connections
            .into_images()
            .for_each(|it| ConnectionChange::Disconnected.write(&mut cx.storage.journal, it.id));
    }
    delete_leftovers(clients, state, cx);
    mqtt::ending::resume_all(clients, state, cx);
    message_import::drop_uncommitted(state, cx);
    finish_jobs(clients, state, cx);
    if let Some(account) = cx.settings.default_account.clone().filter(|_| is_new) {
        add_default_account(clients, state, cx, account)
            .expect("its names are checked with the configuration");
    }
}

fn apply_all_policies(state: &mut State, cx: &mut Context) {
    state.exchanges.ids().into_iter().for_each(|id| policies::apply_to_exchange(state, cx, id));
    for id in state.queues.all().map(Queue::id).collect::<Vec<_>>() {
        // There is no consumer yet.
        _ = policies::apply_to_queue(state, cx, id);
    }
}

/// Counts all below each delivery mark as delivered, and starts the queues' timers.
fn wake_queues(queues: &mut Queues, cx: &mut Context) {
    let newest = MessageId::new(queues.last_sequence(), true);
    for queue in queues.all_mut() {
        queue.contents_mut().presume_delivered(newest);
        tighten_marks(queue, &mut cx.storage.journal);
        expiry::touch(queue, cx);
        cx.scheduler.schedule(queue.id());
    }
}

/// Deletes what has outlived its reason: a cluster's transient queues and exchanges on a single node, exclusive
/// queues without their connection, and `.dead` queues without their temporary queue.
fn delete_leftovers(clients: &mut Clients, state: &mut State, cx: &mut Context) {
    let (connections, is_clustered) =
        (ClientsReader::new(clients, state, cx).all_connections(|_| true), cx.settings.is_clustered);
    let on_delete_of = |queue: &Queue| match (queue.definition(), queue.owner()) {
        (_, Some(owner)) => connections.binary_search(&owner).is_err().then_some(OnDelete::Drop),
        (definition, None) if !definition.durable && !is_clustered => Some(OnDelete::Drop),
        (definition, None) => {
            matches!(definition.role, Role::TemporaryFallback(of) if !state.queues.is_live(of))
                .then_some(OnDelete::Keep)
        }
    };
    let mut leftovers: Vec<_> =
        state.queues.live().filter_map(|queue| Some((queue.id(), on_delete_of(queue)?))).collect();
    leftovers.sort_unstable_by_key(|&(id, _)| id);
    for (id, on_delete) in leftovers {
        if state.queues.is_live(id) {
            let orphaned = delete_queue(state, cx, id, on_delete);
            cancel_orphaned(clients, cx, orphaned);
        }
    }
    for id in state.exchanges.ids().into_iter().filter(|_| !is_clustered) {
        if state.exchanges.get(id).is_some_and(|exchange| !exchange.definition().durable) {
            delete_exchange(state, cx, id);
        }
    }
}

/// Finishes the import and the deletions of virtual hosts that the last run had begun.
fn finish_jobs(clients: &mut Clients, state: &mut State, cx: &mut Context) {
    let staged = state.import().steps().len() as u64;
    if staged > 0 && !state.import().has_begun() {
        state.commit(cx, Change::ImportAdvanced(staged));
    } else if staged > 0 {
        while !state.import().steps().is_empty() {
            take_staged(&mut ImportProgress::default(), clients, state, cx, &mut Slice::new(&cx.meter));
            cx.storage.journal.seal_if_full();
        }
        let vhosts = state.catalog.vhosts_within(None).map(Vhost::id).collect();
        let mut policies = ApplyPolicies::to_vhosts(state, &vhosts);
        while policies.step(clients, state, cx, &mut Slice::new(&cx.meter)) != Step::Done(()) {}
    }
    for id in state.catalog.deleted_vhosts().collect::<Vec<_>>() {
        let mut deletion = VhostDeletion::of(id);
        while deletion.step(clients, state, cx, &mut Slice::new(&cx.meter)) != Step::Done(()) {
            cx.storage.journal.seal_if_full();
        }
    }
}

/// Gives a new data directory its first virtual host and user.
fn add_default_account(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    account: DefaultAccount,
) -> Result<(), Error> {
    let DefaultAccount { vhost, user, password, tags, configure, write, read } = account;
    let permission =
        Permission { vhost: vhost.as_str().into(), user: user.as_str().into(), configure, write, read };
    let description = Some("Default virtual host".into());
    vhosts::put(clients, state, cx, &VhostSpec { name: vhost, description, ..VhostSpec::default() })?;
    let password = Some(Password::Plain(password, None));
    users::store(clients, state, cx, &UserSpec { name: user, password, tags: Some(tags), limits: None })?;
    permissions::put(clients, state, cx, &permission).map(drop)
}
