//! From each command to the code that carries it out.

use std::collections::VecDeque;

use leveret_model::{
    Answer, AuditEvent, Command, ConnectionId, Error, Put, Requester, TableBuf, Value, text,
};

use super::apply_policies::ApplyPolicies;
use super::audit_trail::AuditSearch;
use super::import::Import;
use super::message_import::{self, Release};
use super::migration::MigrationJob;
use super::peek::PeekJob;
use super::policy_change::PolicyChange;
use super::proposal::Proposal;
use super::queue_control::{self, ForgetKey};
use super::repair::export::ExportJob;
use super::repair::job::RepairJob;
use super::slice::{Slice, Step};
use super::streams::{self, ReadStreamJob};
use super::vhost_deletion::VhostDeletion;
use super::{console_logins, parameters, permissions, preconditions, resources, users, vhosts};
use crate::journal::record::Change;
use crate::runtime::Context;
use crate::runtime::timers::Timer;
use crate::session::clients::Clients;
use crate::session::close::force_close;
use crate::session::listing::ClientsReader;
use crate::session::subscribe::cancel_orphaned;
use crate::state::State;
use crate::topology::caller::Caller;
use crate::topology::exchanges::delete_exchange_if;
use crate::topology::queues::{DeclareAs, delete_queue_if, purge_queue};
use crate::topology::streams::delete_super_stream;
use crate::topology::{bindings, policies};

pub(super) enum Started {
    Done(Answer),
    Job(Job),
    /// The command is answered, and the job goes on by itself.
    Background(Answer, Job),
}

pub(super) enum Job {
    ChangePolicy(Box<PolicyChange>),
    UpdateDeadlines(ApplyPolicies),
    DeleteVhost(VhostDeletion),
    Import(Box<Import>),
    CloseConnections { connections: VecDeque<ConnectionId>, reason: String, closed: u64 },
    Peek(Box<PeekJob>),
    ReadStream(Box<ReadStreamJob>),
    Export(Box<ExportJob>),
    Repair(Box<RepairJob>),
    ReleaseImported(Box<Release>),
    Migrate(Box<MigrationJob>),
    ForgetKey(ForgetKey),
    SearchAudit(Box<AuditSearch>),
}

pub(super) fn changes_definitions(command: &Command) -> bool {
    if let Command::If(_, command) = command {
        return changes_definitions(command);
    }
    !matches!(
        command,
        Command::AwaitDurable
            | Command::Peek(_)
            | Command::ReadStream(_)
            | Command::SetStreamOffset { .. }
            | Command::Export(_)
            | Command::Repair(_)
            | Command::StartRepair(_)
            | Command::StopRepair(_)
            | Command::CancelDelayed { .. }
            | Command::BeginMessageImport { .. }
            | Command::StageMessages(..)
            | Command::CommitMessageImport { .. }
            | Command::AbandonMessageImport(_)
            | Command::Migrate { .. }
            | Command::SetPaused { .. }
            | Command::ForgetKey { .. }
            | Command::Audit(_)
            | Command::ReadAudit(_)
            | Command::PurgeQueue { .. }
            | Command::CloseConnections { .. }
            | Command::BeginConsoleLogin(_)
            | Command::RenewConsoleLogin(..)
            | Command::EndConsoleLogin(_)
    )
}

/// The actor's permissions bind the commands about queues, exchanges, bindings and messages. Whether it may give
/// the others is for the caller to check.
pub(super) fn start(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    by: &Requester,
    command: Command,
) -> Result<Started, Error> {
    let (actor, job) = (&by.actor, |job| Ok(Started::Job(job)));
    let caller = |state: &State, vhost: &str| Caller::of(&state.catalog, actor, vhost);
    let (command, max_messages) = match command {
        Command::If(required, command) => {
            preconditions::check(clients, state, cx, actor, &required, &command)?;
            (*command, required.max_messages)
        }
        command => (command, None),
    };
    Ok(Started::Done(match command {
        Command::AwaitDurable => Answer::Done,
        Command::If(..) => return Err(Error::invalid("a command takes one set of preconditions")),
        Command::PutVhost(spec) => vhosts::put_as(clients, state, cx, actor, &spec)?.into(),
        Command::AddVhost(spec) if state.catalog.vhost_named(spec.name.as_bytes()).is_some() => {
            Put::Existed.into()
        }
        Command::AddVhost(spec) => vhosts::put(clients, state, cx, &spec)?.into(),
        Command::PutVhostLimits { vhost, limits } => {
            vhosts::put_limits(clients, state, cx, vhost, limits)?.into()
        }
        Command::UpdateVhost(spec) => vhosts::update(clients, state, cx, &spec)?.into(),
        Command::SetVhostLimit { vhost, limit, value } => {
            vhosts::set_limit(clients, state, cx, vhost, &limit, value)?.into()
        }
        Command::DeleteVhost(name) => {
            return job(Job::DeleteVhost(VhostDeletion::new(&state.catalog, &name)?));
        }
        Command::PutUser(spec, permissions) => {
            let put = users::put(clients, state, cx, &spec)?;
            for permission in permissions.iter().filter(|_| put == Put::Created) {
                permissions::put(clients, state, cx, permission)?;
            }
            put.into()
        }
        Command::AddUser(spec) if state.catalog.existing_user(spec.name.as_bytes()).is_ok() => {
            Put::Existed.into()
        }
        Command::AddUser(spec) => users::put(clients, state, cx, &spec)?.into(),
        Command::DeleteUsers(names) => {
            // The only error is that the user does not exist.
            names.iter().for_each(|name| _ = users::delete(clients, state, cx, name));
            Answer::Done
        }
        Command::UpdateUser(spec) => users::update(clients, state, cx, &spec)?.into(),
        Command::SetUserLimit { user, limit, value } => {
            users::set_limit(clients, state, cx, user, &limit, value)?.into()
        }
        Command::AcceptUsers(names) => users::accept(state, cx, &names)?.into(),
        Command::DeleteUser(name) => users::delete(clients, state, cx, &name)?.into(),
        Command::PutPermission(permission) => permissions::put(clients, state, cx, &permission)?.into(),
        Command::DeletePermission { vhost, user } => {
            permissions::delete(clients, state, cx, &vhost, &user)?.into()
        }
        Command::PutTopicPermission(permission) => {
            permissions::put_for_topics(state, cx, &permission)?.into()
        }
        Command::DeleteTopicPermissions { vhost, user, exchange } => {
            permissions::delete_for_topics(state, cx, &vhost, &user, exchange.as_deref())?.into()
        }
        Command::PutPolicy { policy, is_forced } => {
            let change = PolicyChange::new(state, Proposal::to_put(policy)?, is_forced, max_messages)?;
            return job(Job::ChangePolicy(change.into()));
        }
        Command::DeletePolicy { kind, vhost, name } => {
            let proposal = Proposal::to_delete(&state.catalog, kind, &vhost, &name)?;
            return job(Job::ChangePolicy(PolicyChange::new(state, proposal, false, max_messages)?.into()));
        }
        Command::SetOverrides { vhost, queue, overrides } => {
            let id = policies::check_overrides(state, &caller(state, &vhost)?, &queue, &overrides)?;
            state.commit(cx, Change::OverridesSet(id, overrides));
            return job(Job::UpdateDeadlines(ApplyPolicies::to_queue(id)));
        }
        Command::SetConsumerTimeout(timeout_ms) => {
            cx.settings.consumer_timeout_ms = timeout_ms;
            return job(Job::UpdateDeadlines(ApplyPolicies::to_deliveries()));
        }
        Command::PutParameter(parameter) => parameters::put(state, cx, &parameter)?.into(),
        Command::DeleteParameter { vhost, component, name } => {
            parameters::delete(state, cx, &vhost, component, name)?.into()
        }
        Command::PutGlobalParameter { name, value } => {
            parameters::put_global(state, cx, &name, &value)?.into()
        }
        Command::DeleteGlobalParameter(name) => parameters::delete_global(state, cx, name)?.into(),
        Command::SetClusterName(name) => parameters::set_cluster_name(state, cx, &name)?.into(),
        Command::PutExchange(spec) => resources::put_exchange(state, cx, actor, &spec)?.into(),
        Command::DeleteExchange { vhost, name, conditions } => {
            let caller = caller(state, &vhost)?;
            state.catalog[caller.vhost].existing_exchange(name.as_bytes())?;
            delete_exchange_if(state, cx, &caller, name.as_bytes(), conditions.if_unused)?.into()
        }
        Command::PutQueue(spec) => {
            resources::put_queue(state, cx, actor, &spec, DeclareAs::default())?.1.into()
        }
        Command::DeleteQueue { vhost, name, conditions } => {
            let caller = caller(state, &vhost)?;
            let deleted = delete_queue_if(state, cx, &caller, name.as_bytes(), conditions)?;
            let (count, orphaned) = deleted
                .ok_or_else(|| state.catalog[caller.vhost].queue_resource(name.as_bytes()).not_found())?;
            cancel_orphaned(clients, cx, orphaned);
            count.into()
        }
        Command::PurgeQueue { vhost, name } => {
            let id = caller(state, &vhost)?.queue_to_purge(state, name.as_bytes())?;
            purge_queue(state, cx, id).into()
        }
        Command::PutBinding(spec) => {
            bindings::bind(state, cx, &caller(state, &spec.vhost)?, &resources::binding_request(&spec))?
                .into()
        }
        Command::DeleteBinding(spec) => {
            let existed = bindings::unbind(
                state,
                cx,
                &caller(state, &spec.vhost)?,
                &resources::binding_request(&spec),
            )?;
            existed
                .then_some(Answer::Done)
                .ok_or_else(|| Error::missing("binding with key", spec.routing_key.as_bytes()))?
        }
        Command::BeginConsoleLogin(login) => {
            console_logins::begin(state, cx, login);
            ().into()
        }
        Command::RenewConsoleLogin(digest, user) => {
            console_logins::renew(state, cx, &digest, user);
            ().into()
        }
        Command::EndConsoleLogin(digest) => {
            console_logins::end_where(state, cx, |it| it.cookie_digest == digest);
            ().into()
        }
        Command::CloseConnections { connections, reason } => {
            return job(Job::CloseConnections { connections: connections.into(), reason, closed: 0 });
        }
        Command::Import(definitions) => {
            return job(Job::Import(Import::new(state, cx, *definitions, max_messages).into()));
        }
        Command::Peek(peek) => return job(Job::Peek(PeekJob::new(actor.clone(), peek)?.into())),
        Command::ReadStream(read) => {
            return job(Job::ReadStream(ReadStreamJob::new(actor.clone(), read).into()));
        }
        Command::SetStreamOffset { vhost, stream, name, next_offset } => {
            streams::set_next_offset(state, cx, &caller(state, &vhost)?, (&stream, name), next_offset)?.into()
        }
        Command::CreateSuperStream { vhost, name, partitions, arguments } => {
            let caller = caller(state, &vhost)?;
            streams::create_super_stream(state, cx, &caller, &name, &partitions, &arguments)?.into()
        }
        Command::DeleteSuperStream { vhost, name } => {
            let orphaned = delete_super_stream(state, cx, &caller(state, &vhost)?, &name)?;
            cancel_orphaned(clients, cx, orphaned);
            Answer::Done
        }
        Command::Export(export) => {
            return job(Job::Export(ExportJob::new(actor.clone(), *export, state, cx)?.into()));
        }
        Command::Repair(repair) => {
            return job(Job::Repair(RepairJob::new(by.clone(), *repair, state, cx)?.into()));
        }
        Command::StartRepair(repair) => {
            let repair = RepairJob::new(by.clone(), *repair, state, cx)?;
            return Ok(Started::Background(repair.id().clone().into(), Job::Repair(repair.into())));
        }
        Command::StopRepair(id) => {
            cx.repairs.ask_to_stop(&id, text(by.origin.who()).into());
            cx.scheduler.timers.fire_by(Timer::Jobs, cx.now);
            Answer::Done
        }
        Command::CancelDelayed { vhost, exchange } => {
            queue_control::cancel_delayed(state, cx, &caller(state, &vhost)?, exchange)?.into()
        }
        Command::BeginMessageImport { vhost, queue } => {
            message_import::begin(state, cx, &caller(state, &vhost)?, &queue)?.into()
        }
        Command::StageMessages(staging, messages) => {
            message_import::stage(state, cx, actor, staging, &messages)?.into()
        }
        Command::CommitMessageImport { staging, is_dry_run } => {
            return job(Job::ReleaseImported(Release::commit(state, cx, actor, staging, is_dry_run)?.into()));
        }
        Command::AbandonMessageImport(staging) => {
            message_import::abandon(state, cx, staging);
            Answer::Done
        }
        Command::Migrate { vhost, queue, step } => {
            return job(Job::Migrate(MigrationJob::new(state, &vhost, &queue, *step)?.into()));
        }
        Command::SetPaused { vhost, queue, is_paused } => {
            queue_control::set_paused(state, cx, &caller(state, &vhost)?, &queue, is_paused)?.into()
        }
        Command::ForgetKey { vhost, queue, key } => {
            return job(Job::ForgetKey(ForgetKey { actor: actor.clone(), vhost, queue, key }));
        }
        Command::Audit(event) => {
            state.audit_event(cx, *event);
            Answer::Done
        }
        Command::ReadAudit(query) => return job(Job::SearchAudit(AuditSearch::new(*query).into())),
    }))
}

/// Returns whether the connection was open.
fn close_connection(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    id: ConnectionId,
    reason: &str,
) -> bool {
    if let Some(connection) = ClientsReader::new(clients, state, cx).connection_identity(id) {
        let details =
            TableBuf::of([("user", Value::Text(&connection.user)), ("reason", Value::text(reason))]);
        let event = AuditEvent::new("connection.terminated", "connection", connection.name().as_bytes());
        state.audit(cx, false, |_| [event.within(&connection.vhost).with_details(&details)]);
    }
    force_close(clients, state, cx, id, reason)
}

impl Job {
    /// Ends a job that nobody waits for any more. Returns false if it must go on all the same.
    pub fn cancel(&mut self, state: &mut State, cx: &mut Context, cause: &str) -> bool {
        if let Self::Repair(repair) = self {
            repair.end(state, cx, Some(cause));
        }
        !matches!(self, Self::ReleaseImported(_))
    }

    pub fn step(
        &mut self,
        clients: &mut Clients,
        state: &mut State,
        cx: &mut Context,
    ) -> Result<Step<Answer>, Error> {
        let slice = &mut Slice::new(&cx.meter);
        Ok(match self {
            Self::ChangePolicy(change) => change.step(clients, state, cx, slice)?,
            Self::UpdateDeadlines(apply) => apply.step(clients, state, cx, slice).map(Answer::from),
            Self::DeleteVhost(deletion) => deletion.step(clients, state, cx, slice).map(Answer::from),
            Self::Import(import) => import.step(clients, state, cx, slice)?.map(Answer::from),
            Self::CloseConnections { connections, reason, closed } => {
                while let Some(id) = slice.next(&cx.meter, connections) {
                    *closed += u64::from(close_connection(clients, state, cx, id, reason));
                }
                if connections.is_empty() { Step::Done((*closed).into()) } else { Step::Continue }
            }
            Self::Peek(peek) => peek.step(clients, state, cx)?.map(Answer::from),
            Self::ReadStream(read) => read.step(state, cx)?.map(Answer::from),
            Self::Export(export) => export.step(state, cx)?.map(Answer::from),
            Self::Repair(repair) => repair.step(state, cx)?.map(Answer::from),
            Self::ReleaseImported(release) => release.step(state, cx).map(Answer::from),
            Self::Migrate(migration) => migration.step(state, cx)?.map(Answer::from),
            Self::ForgetKey(forget) => forget.step(state, cx)?.map(Answer::from),
            Self::SearchAudit(search) => search.step(state, cx).map(Answer::from),
        })
    }
}
