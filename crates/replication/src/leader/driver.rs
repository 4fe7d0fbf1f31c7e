//! The task that drives a leader's engine. Each step gives it what has come from the gateways and from Raft, lets
//! it work, and sends its outputs to the gateways and its batches to Raft.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use leveret_engine::{Batch, Engine, Urgency};
use leveret_model::GatewayId;
use leveret_persistence::{Synced, bodies};
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{Instant, sleep_until};
use tracing::{info, warn};

use super::commits::CommitProgress;
use super::links::{LinkEvent, LinkId, Links};
use crate::node::RaftNode;
use crate::types::Proposal;
use crate::{JournalReport, LeaderEngine, Lease};

/// While so many proposals are not committed, further batches gather into the next.
const MAX_UNCOMMITTED: usize = 2;
/// How long records that nobody waits for, such as acks, may stay unproposed in the hope of sharing a commit.
const LAZY_DELAY: Duration = Duration::from_millis(5);

pub struct Driver {
    pub node: Arc<RaftNode>,
    pub engine: Arc<dyn LeaderEngine>,
    pub lease: Lease,
    pub wakeup: Arc<Notify>,
    pub link_events: mpsc::UnboundedReceiver<(LinkId, LinkEvent)>,
    pub proposals: mpsc::UnboundedSender<Vec<Proposal>>,
    pub progress: watch::Receiver<CommitProgress>,
    /// Counts the steps, so that an engine which is stuck can be told.
    pub steps: Arc<AtomicU64>,
}

/// The batches that have been proposed, and that this node's journal has not synced.
#[derive(Default)]
struct Pipeline {
    proposed: VecDeque<(Instant, Vec<Batch>)>,
    /// How many of the first are committed.
    committed: usize,
    commit_time: Duration,
    lazy_until: Option<Instant>,
}

impl Pipeline {
    /// Returns whether the journal has synced more.
    fn advance(&mut self, engine: &mut Engine, progress: CommitProgress) -> bool {
        let last_of = |(_, batches): &(Instant, Vec<Batch>)| batches.last().map(|batch| batch.number);
        while let Some(next) =
            self.proposed.get(self.committed).filter(|it| last_of(it) <= Some(progress.committed))
        {
            (self.committed, self.commit_time) = (self.committed + 1, next.0.elapsed());
            engine.disk().committed(progress.committed);
        }
        let before = self.proposed.len();
        while let Some((_, mut batches)) =
            self.proposed.pop_front_if(|it| last_of(it) <= Some(progress.synced))
        {
            self.committed -= 1;
            Synced::by_a_majority(&mut batches).open_gate(engine);
        }
        self.proposed.len() < before
    }

    /// Takes the engine's batches, if they are due and there is room.
    fn take(&mut self, engine: &mut Engine, now: Instant) -> Vec<Batch> {
        let (mut batches, urgency) = (Vec::new(), engine.status().urgency());
        self.lazy_until = (urgency == Urgency::Soon).then(|| self.lazy_until.unwrap_or(now + LAZY_DELAY));
        if self.proposed.len() - self.committed >= MAX_UNCOMMITTED {
            self.lazy_until = None;
        } else if urgency == Urgency::Now || self.lazy_until.take_if(|until| *until <= now).is_some() {
            engine.disk().take_batches(&mut batches);
        }
        batches
    }
}

impl Driver {
    /// Returns when the engine has stopped, or its batches can no longer be committed.
    pub async fn run(mut self) {
        let (mut links, mut pipeline, mut outputs) = (Links::default(), Pipeline::default(), Vec::new());
        let (mut next_heartbeat, mut event, mut is_first) = (Instant::now(), None, true);
        let bytes_before = self.node.replica.written_bytes.load(Ordering::Relaxed);
        let mut timer = Box::pin(sleep_until(next_heartbeat));
        loop {
            let (now, progress) = (Instant::now(), *self.progress.borrow_and_update());
            let is_beat = now >= next_heartbeat;
            let expired = if is_beat { self.expired(&links) } else { Vec::new() };
            let (mut batches, mut has_synced, mut work_in) = (Vec::new(), false, None);
            let is_running = self.engine.step(&mut outputs, &mut |engine, outputs| {
                links.route(outputs);
                if std::mem::take(&mut is_first) {
                    links.detached =
                        engine.gateways().gateways().into_iter().map(|gateway| (gateway, now)).collect();
                }
                for (gateway, cause) in &expired {
                    links.detached.remove(gateway);
                    engine.gateways().expire(*gateway, cause);
                }
                has_synced = pipeline.advance(engine, progress);
                let has_opened = event.take().is_some_and(|(id, event)| links.handle(engine, id, event));
                engine.work();
                // Without its lease, this node may be the only one to think that it leads.
                if (is_beat || has_opened) && self.lease.is_valid() {
                    links.add_heartbeats(engine.status().output_wait_ms());
                }
                batches = pipeline.take(engine, now);
                work_in = engine
                    .next_deadline()
                    .map(|at| Duration::from_millis(at.0.saturating_sub(engine.now().0)));
            });
            self.steps.fetch_add(1, Ordering::Relaxed);
            if !is_running || !self.propose(&batches) {
                return;
            }
            pipeline.proposed.extend((!batches.is_empty()).then_some((now, batches)));
            links.route(&mut outputs);
            links.flush();
            if has_synced {
                let bytes = self.node.replica.written_bytes.load(Ordering::Relaxed) - bytes_before;
                let wants_spare = self.node.replica.wants_spare.load(Ordering::Relaxed);
                self.engine.journal_synced(JournalReport {
                    bytes,
                    wants_spare,
                    commit_time: pipeline.commit_time,
                });
            }
            if is_beat {
                next_heartbeat = now + self.node.heartbeat_interval();
            }

            if work_in == Some(Duration::ZERO) {
                // The links' tasks share this thread.
                tokio::task::yield_now().await;
                event = self.link_events.try_recv().ok();
                continue;
            }
            let due =
                [work_in.map(|time| now + time.min(self.node.heartbeat_interval())), pipeline.lazy_until];
            let due = due.into_iter().flatten().fold(next_heartbeat, Instant::min);
            // An early timer costs a step. Setting it for each step would cost more.
            if timer.is_elapsed() || due < timer.deadline() {
                timer.as_mut().reset(due);
            }
            tokio::select! {
                biased;
                changed = self.progress.changed() => if changed.is_err() { return },
                next = self.link_events.recv() => match next {
                    None => return,
                    next => event = next,
                },
                () = self.wakeup.notified() => {}
                () = &mut timer => {}
            }
        }
    }

    /// The bodies are copied here, outside the engine's lock.
    fn propose(&self, batches: &[Batch]) -> bool {
        let propose = |batch: &Batch| Proposal::new(bodies(&batch.messages), &batch.records);
        let Some(proposals) = batches.iter().map(propose).collect::<Option<Vec<_>>>() else {
            warn!("a batch has 4 GiB, which no entry can hold; the engine starts again");
            return false;
        };
        proposals.is_empty() || self.proposals.send(proposals).is_ok()
    }

    /// The gateways whose connections are to be given up, each with the cause. One that is only out of reach has
    /// closed them itself by then, so that no two clients hold one message.
    fn expired(&self, links: &Links) -> Vec<(GatewayId, &'static str)> {
        let limit = self.node.config.failover_timeout + self.node.config.election_timeout;
        let cause = |(&gateway, &since): (&GatewayId, &Instant)| match () {
            () if self.node.has_ended(gateway, since) => Some((gateway, "its node has stopped")),
            () if since.elapsed() >= limit => Some((gateway, "its node is out of reach")),
            () => None,
        };
        let expired: Vec<_> = links.detached.iter().filter_map(cause).collect();
        for (gateway, cause) in &expired {
            let node = self.node.member(gateway.node).map(|member| member.name);
            info!(node, cause, "the connections through a node are given up, and what they held is requeued");
        }
        expired
    }
}
