//! Taking over a queue's messages from another broker, for `leveret migrate`.
//!
//! A run claims the queue, and then stores batches. Each batch is in one entry with the position from which a later
//! run goes on. Meanwhile, whatever else is sent to the queue gathers in a holding queue that no client can reach, so
//! that it cannot overtake the backlog. The run releases those messages once it has moved all that are older.

mod batch;
mod holding;

use leveret_model::{Actor, Error, ErrorKind, FeatureLevel, MigrationProgress, MigrationStep, Name, QueueId};

pub(super) use self::holding::reattach_all;
use super::slice::Step;
use crate::journal::record::Change;
use crate::runtime::Context;
use crate::state::State;
use crate::stream::options::check_reference;
use crate::topology::caller::Caller;

const MAX_NAME_BYTES: usize = 1024;

/// It is a job because a batch waits for the journal, and a release for its messages to be read.
pub(super) struct MigrationJob {
    queue: QueueId,
    step: MigrationStep,
}

impl MigrationJob {
    /// No permission binds it. The caller checks that an administrator asks.
    pub fn new(state: &State, vhost: &str, queue: &str, step: MigrationStep) -> Result<Self, Error> {
        let caller = Caller::of(&state.catalog, &Actor::Operator, vhost)?;
        Ok(Self { queue: caller.existing_queue(state, queue.as_bytes())?, step })
    }

    pub fn step(&mut self, state: &mut State, cx: &mut Context) -> Result<Step<()>, Error> {
        let id = self.queue;
        if !state.queues.is_live(id) {
            return Err(ErrorKind::NotFound.because("the queue has been deleted"));
        }
        match &self.step {
            MigrationStep::Claim { source, run } => claim(state, cx, id, source, *run).map(Step::Done),
            MigrationStep::Store(batch) => batch::store(state, cx, id, batch),
            MigrationStep::Release(through) => holding::release(state, cx, id, *through),
            MigrationStep::Track { consumed, sequences } => {
                track(state, cx, id, consumed, sequences).map(Step::Done)
            }
            MigrationStep::Finish => {
                Ok(holding::release(state, cx, id, u64::MAX)?.map(|()| finish(state, cx, id)))
            }
        }
    }
}

fn progress_of(state: &State, id: QueueId) -> MigrationProgress {
    state.queues[id].migration().map(|it| it.progress.clone()).unwrap_or_default()
}

fn claim(state: &mut State, cx: &mut Context, id: QueueId, source: &Name, run: u64) -> Result<(), Error> {
    if cx.settings.feature_level < FeatureLevel::SECOND {
        return Err(Error::invalid("a migration needs every node of the cluster to be upgraded"));
    } else if source.len() > MAX_NAME_BYTES {
        return Err(Error::invalid(format!("the name of the source is longer than {MAX_NAME_BYTES} bytes")));
    }
    let mut progress = progress_of(state, id);
    if progress.source != *source {
        if progress.run.is_some() {
            return Err(Error::invalid("its migration from another broker is not finished"));
        }
        progress = MigrationProgress { source: source.clone(), batch: progress.batch, ..Default::default() };
    }
    let is_begun = progress.run.is_some();
    state.commit(cx, Change::Migrated(id, MigrationProgress { run: Some(run), ..progress }, Vec::new()));
    holding::begin(state, cx, id);
    if !is_begun {
        state.audit(cx, true, |it| [it.about_queue("queue.migration.begun", it.queues[id].definition())]);
    }
    Ok(())
}

/// Nothing is held any more.
fn finish(state: &mut State, cx: &mut Context, id: QueueId) {
    holding::end(state, cx, id);
    let progress = progress_of(state, id);
    if progress.run.is_some() {
        let moved = progress.moved;
        state.commit(cx, Change::Migrated(id, MigrationProgress { run: None, ..progress }, Vec::new()));
        state.audit(cx, true, |it| {
            [it.about_queue("queue.migration.finished", it.queues[id].definition()).with_messages(moved)]
        });
    }
}

/// No consumer's offset is set beyond a message that was published here, which it cannot have had at the source.
fn track(
    state: &mut State,
    cx: &mut Context,
    id: QueueId,
    consumed: &[(Name, u64)],
    sequences: &[(Name, u64)],
) -> Result<(), Error> {
    let leading = progress_of(state, id).leading;
    let stream = state.queues[id].stream_mut().ok_or_else(|| Error::invalid("the queue is not a stream"))?;
    consumed.iter().chain(sequences).try_for_each(|(name, _)| check_reference(name))?;
    for (name, count) in consumed {
        let next_offset = Some(leading.min(*count)).filter(|&offset| offset > 0);
        if next_offset > stream.log.references().next_offset(name) && !stream.readers.is_in_use(name) {
            stream.log.references().check_room_for_offset(name)?;
            stream.log.set_next_offset(&mut cx.storage.journal, name, next_offset);
        }
    }
    for (name, sequence) in sequences {
        if Some(*sequence) > stream.log.references().sequence(name) {
            stream.log.set_sequence(&mut cx.storage.journal, name, *sequence);
        }
    }
    Ok(())
}
