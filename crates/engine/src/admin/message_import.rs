//! Importing messages into a queue, wholly or not at all.
//!
//! They gather in a staging queue that no client can reach. One record, which resumes that queue, commits the
//! import. Its messages then move to their queue in slices. A start deletes a staging queue that is still paused,
//! and goes on with one that is not.

use leveret_model::{
    Actor, Envelope, Error, ErrorKind, ImportedMessage, MessageState, Outcome, Publish, QueueDefinition,
    QueueId, QueueType, RepairOutcome, Role,
};

use super::repair::warning_about;
use super::slice::Step;
use super::walk::walk;
use crate::catalog::SYSTEM_VHOST;
use crate::catalog::resource::check_short;
use crate::enqueue::insert::IfFull;
use crate::enqueue::targets::Targets;
use crate::enqueue::{duplicates, put};
use crate::journal::record::Change;
use crate::queue::removal;
use crate::runtime::Context;
use crate::state::State;
use crate::topology::caller::Caller;

const MAX_AT_ONCE: usize = 16;

fn all(state: &State) -> Vec<&QueueDefinition> {
    let queues = state.catalog[SYSTEM_VHOST].queues().values().map(|&id| state.queues[id].definition());
    let mut staging: Vec<_> = queues.filter(|queue| matches!(queue.role, Role::Staging(_))).collect();
    staging.sort_unstable_by_key(|queue| queue.id);
    staging
}

/// Takes the same right as publishing to the queue by its name.
pub(super) fn begin(
    state: &mut State,
    cx: &mut Context,
    caller: &Caller,
    queue: &str,
) -> Result<QueueId, Error> {
    caller.permit_publish(state, b"", b"")?;
    let (target, id) = (caller.existing_queue(state, queue.as_bytes())?, QueueId(state.next_object()));
    if all(state).len() >= MAX_AT_ONCE {
        return Err(
            ErrorKind::ResourceExhausted.because(format!("{MAX_AT_ONCE} imports are running already"))
        );
    }
    let name = format!("import {}", id.0).as_str().into();
    let definition =
        QueueDefinition::internal(id, SYSTEM_VHOST, name, QueueType::Classic, Role::Staging(target));
    state.commit(cx, Change::QueueDeclared(QueueDefinition { is_paused: true, ..definition }));
    Ok(id)
}

fn is_open(state: &State, staging: QueueId) -> bool {
    all(state).iter().any(|queue| queue.id == staging && queue.is_paused)
}

/// The queue of an import that is not committed yet, and the user as a caller there.
fn target_of(state: &State, actor: &Actor, staging: QueueId) -> Result<(QueueId, Caller), Error> {
    let role = is_open(state, staging).then(|| state.queues[staging].definition().role);
    let Some(Role::Staging(target)) = role else {
        return Err(ErrorKind::ResourceExhausted.because("the broker has restarted during the import"));
    };
    let queue =
        state.queues.get(target).ok_or_else(|| Error::invalid("the queue was deleted during the import"))?;
    let caller = Caller::within(&state.catalog, actor, queue.vhost())?;
    caller.permit_publish(state, b"", b"").map(|()| (target, caller))
}

pub(super) fn stage(
    state: &mut State,
    cx: &mut Context,
    actor: &Actor,
    staging: QueueId,
    messages: &[ImportedMessage],
) -> Result<(), Error> {
    let (_, caller) = target_of(state, actor, staging)?;
    if let Some(reason) = &cx.alarms.reason {
        return Err(ErrorKind::ResourceExhausted.because(format!("publishers are blocked: {reason}")));
    }
    for ImportedMessage { line, exchange, routing_key, properties, body } in messages {
        (cx.settings.check_message(routing_key.as_bytes(), properties, body))
            .and_then(|parsed| caller.permit_as_operator(&state.catalog, parsed.user_id))
            .and_then(|()| check_short("name of the exchange", exchange.as_bytes()))
            .map_err(|error| Error::invalid(format!("line {line}: {error}")))?;
        let envelope = Publish::new(exchange.as_bytes(), routing_key.as_bytes(), properties, body).envelope;
        // The answer says that they are on disk, whatever their delivery mode.
        put::enqueue(state, cx, &[staging], &Envelope { persistent: true, ..envelope }, true, IfFull::Accept);
    }
    Ok(())
}

pub(super) fn abandon(state: &mut State, cx: &mut Context, staging: QueueId) {
    if is_open(state, staging) {
        state.commit(cx, Change::QueueDeleted(staging));
    }
}

pub(super) fn drop_uncommitted(state: &mut State, cx: &mut Context) {
    all(state)
        .iter()
        .map(|queue| queue.id)
        .collect::<Vec<_>>()
        .into_iter()
        .for_each(|id| abandon(state, cx, id));
}

/// Moves the messages of a committed import to their queue. Nothing stops it.
pub(super) struct Release {
    staging: QueueId,
    target: QueueId,
    outcome: RepairOutcome,
}

impl Release {
    /// Fails, and commits nothing, unless the queue has room for all. A dry run commits nothing either.
    pub fn commit(
        state: &mut State,
        cx: &mut Context,
        actor: &Actor,
        staging: QueueId,
        is_dry_run: bool,
    ) -> Result<Self, Error> {
        let ((target, _), staged) =
            (target_of(state, actor, staging)?, state.queues[staging].contents().ready());
        let queue = &state.queues[target];
        if staged.count > 0 && !queue.length_limits().have_room_for(staged.count, staged.bytes) {
            return Err(Error::invalid(format!(
                "queue '{}' has no room for {} more messages",
                queue.name(),
                staged.count
            )));
        }
        let warnings = warning_about(queue).into_iter().collect();
        let mut outcome = RepairOutcome { total: staged.count, warnings, ..RepairOutcome::default() };
        if is_dry_run {
            outcome.done = staged.count;
            abandon(state, cx, staging);
        } else {
            state.commit(cx, Change::PauseSet(staging, false));
            state.audit(cx, staged.count > 0, |before| {
                [before
                    .about_queue("messages.imported", before.queues[target].definition())
                    .with_messages(staged.count)]
            });
        }
        Ok(Self { staging, target, outcome })
    }

    /// Those that a crash or a stop has interrupted.
    pub fn unfinished(state: &State) -> Vec<Self> {
        let release = |queue: &QueueDefinition| match queue.role {
            Role::Staging(target) => {
                Some(Self { staging: queue.id, target, outcome: RepairOutcome::default() })
            }
            _ => None,
        };
        all(state).into_iter().filter_map(release).collect()
    }

    pub fn step(&mut self, state: &mut State, cx: &mut Context) -> Step<RepairOutcome> {
        // Had the messages been in the queue, they would have gone with it.
        let is_needed = state.queues.is_live(self.staging) && state.queues.is_live(self.target);
        let step = if is_needed { self.move_slice(state, cx) } else { Step::Done(()) };
        if step == Step::Done(()) && state.queues.is_live(self.staging) {
            if !is_needed {
                self.outcome.stopped = Some("the queue was deleted".into());
            }
            state.commit(cx, Change::QueueDeleted(self.staging));
        }
        step.map(|()| std::mem::take(&mut self.outcome))
    }

    fn move_slice(&mut self, state: &mut State, cx: &mut Context) -> Step<()> {
        let is_behind = |cx: &Context| {
            cx.storage.journal.is_half_behind() || cx.storage.is_behind(false) || cx.storage.is_far_behind()
        };
        if is_behind(cx) {
            return Step::Wait;
        }
        let (found, step) = walk(&mut state.queues[self.staging], cx, MessageState::Ready, None, usize::MAX);
        for (index, (position, message)) in found.iter().enumerate() {
            let (envelope, mut targets) = (message.envelope(), Targets::only(self.target));
            if duplicates::filter(state, cx, &mut targets, &envelope).is_err() {
                let keys = found[index..].iter().map(|(_, message)| message.envelope());
                keys.for_each(|it: Envelope<'_>| {
                    duplicates::prefetch_in(&state.queues, cx, &[self.target], &it)
                });
                return Step::Wait;
            }
            duplicates::drop_all(state, cx, &targets, &envelope);
            let stored = targets.any_stores(&state.queues, cx, &envelope);
            put::enqueue(state, cx, &targets.queues, &envelope, stored, IfFull::Accept);
            let size = envelope.body.len() as u32;
            removal::remove(
                &mut state.queues[self.staging],
                &mut cx.storage,
                *position,
                size,
                Outcome::Moved,
            );
            self.outcome.done += targets.queues.len() as u64;
            self.outcome.duplicates += targets.duplicates.len() as u64;
            if cx.storage.journal.is_batch_full() || is_behind(cx) {
                return Step::Continue;
            }
        }
        step
    }
}
