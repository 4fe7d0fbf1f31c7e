//! The last step: what RabbitMQ has left, what was taken from it, and what Leveret has stored.

use std::collections::BTreeMap;
use std::time::Duration;

use leveret_ctl::{counted, number, table};

use crate::error::Error;
use crate::leveret::QueueMigration;
use crate::output::{note, say, say_list, some_of};
use crate::plan::survey::Selection;
use crate::rabbitmq::management::{ListedQueue, QueueName, queues_route};
use crate::supervisor::Supervisor;
use crate::transfer::context::{Context, Status, Transfer};
use crate::transfer::position::Position;

const ROOM_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Default)]
struct Counts {
    position: Position,
    /// Leveret's own count, and its other figures.
    stored: QueueMigration,
    left: u64,
    /// Why it is not done.
    fault: Option<String>,
}

pub(crate) struct Comparison {
    queues: BTreeMap<QueueName, Counts>,
    /// Those with messages that were not chosen, or are left to their clients.
    pub others: Vec<QueueName>,
}

impl Counts {
    async fn of(
        cx: &Context,
        transfer: &Transfer,
        listed: Option<&ListedQueue>,
        is_final: bool,
    ) -> Result<Self, Error> {
        let stored = match cx.leveret.migration(&transfer.name).await {
            Err(error) if error.status() == Some(404) => QueueMigration::default(),
            stored => stored?,
        };
        // RabbitMQ's count includes what its clients hold, but is too old while messages move.
        let counted = listed
            .filter(|it| is_final && !it.is_stream() && !transfer.has_failed())
            .map_or(0, |it| it.messages());
        let (position, left) =
            (Position::of(&stored)?, listed.map_or(0, |_| transfer.left.get().max(counted)));
        let fault = match &*transfer.status.borrow() {
            Status::Failed(cause) | Status::Trouble(cause) => Some(cause.clone()),
            _ if position.taken != stored.moved => {
                Some("Leveret has not stored as many as were taken".into())
            }
            _ if left > 0 && is_final => Some("messages have come to RabbitMQ since".into()),
            _ => None,
        };
        Ok(Self { position, stored, left, fault })
    }

    fn row(&self, name: &QueueName) -> [String; 8] {
        let at_start = self.position.at_start.unwrap_or(self.left);
        let [at_start, taken, left, stored, now] =
            [at_start, self.position.taken, self.left, self.stored.moved, self.stored.messages].map(number);
        let held = if self.stored.held > 0 { number(self.stored.held) } else { String::new() };
        [name.vhost.clone(), name.name.clone(), at_start, taken, stored, left, now, held]
    }
}

impl Comparison {
    /// `is_final` is false for a run that was stopped.
    pub async fn take(cx: &Context, supervisor: &Supervisor, is_final: bool) -> Result<Self, Error> {
        let listed: Vec<ListedQueue> = cx.management.get(queues_route()).await?;
        let listed: BTreeMap<_, _> = listed.iter().map(|queue| (&queue.name, queue)).collect();
        let mut all = BTreeMap::new();
        for (name, transfer) in supervisor.transfers() {
            let counts = Counts::of(cx, &transfer, listed.get(&name).copied(), is_final).await?;
            all.insert(name, counts);
        }
        for (name, why) in &supervisor.staying {
            let left = listed.get(name).map_or(0, |queue| queue.messages());
            all.insert(
                name.clone(),
                Counts { left, fault: (left > 0).then(|| why.clone()), ..Counts::default() },
            );
        }
        let others = listed.values().filter(|it| it.messages() > 0 && !all.contains_key(&it.name));
        Ok(Self { others: others.map(|it| it.name.clone()).collect(), queues: all })
    }

    /// Ends the migration of each queue that is done, and of those that RabbitMQ no longer has. It waits until each has
    /// room for what is held back.
    pub async fn finish(&mut self, cx: &Context, selection: &Selection) -> Result<(), Error> {
        let mut is_noted = false;
        loop {
            let mut full = Vec::new();
            for migration in cx.leveret.migrations().await?.queues {
                let name = migration.name();
                let counts = self.queues.get_mut(&name);
                let is_done = counts.as_ref().is_none_or(|it| it.fault.is_none());
                if !is_done
                    || migration.is_finished
                    || migration.source != cx.source
                    || !selection.has_queue(&name)
                {
                    continue;
                }
                if !cx.leveret.finish(&name).await? {
                    full.push(name);
                } else if let Some(Counts { stored, .. }) = counts {
                    (stored.messages, stored.held) = (migration.messages + migration.held, 0);
                }
            }
            if full.is_empty() {
                return Ok(());
            } else if !std::mem::replace(&mut is_noted, true) {
                note(format!("Waiting for room in {}.", some_of(full)));
            }
            tokio::time::sleep(ROOM_INTERVAL).await;
        }
    }

    pub fn agrees(&self) -> bool {
        self.queues.values().all(|counts| counts.fault.is_none() && counts.left == 0)
    }

    pub fn moved(&self) -> u64 {
        self.queues.values().map(|counts| counts.stored.moved).sum()
    }

    /// Through the stream protocol, every gap in the offsets is known to be RabbitMQ's own.
    pub fn print(&self, has_stream_protocol: bool) {
        let is_of_note =
            |it: &Counts| it.position.at_start > Some(0) || it.position.taken + it.left + it.stored.held > 0;
        let rows: Vec<_> =
            self.queues.iter().filter(|(_, it)| is_of_note(it)).map(|(name, it)| it.row(name)).collect();
        if !rows.is_empty() {
            say("");
            let headings =
                ["VHOST", "QUEUE", "AT START", "TAKEN", "STORED", "LEFT", "NOW IN LEVERET", "HELD BACK"];
            table(headings, rows).iter().for_each(|line| say(format!("  {line}")));
        }
        let (mut doubled, mut gaps, mut faults) = (Vec::new(), Vec::new(), Vec::new());
        for (name, Counts { position, stored, fault, .. }) in &self.queues {
            doubled.extend(stored.descriptions.iter().map(|it| format!("{name}: {it}")));
            if let more @ 1.. = stored.possible_duplicates.saturating_sub(stored.descriptions.len() as u64) {
                doubled
                    .push(format!("{name}: {} more, which the runs printed as they met them", number(more)));
            }
            if let count @ 1.. = position.offsets.gaps()
                && !has_stream_protocol
            {
                gaps.push(format!("{name}: {}", counted(count, "offset")));
            }
            faults.extend(fault.iter().map(|cause| format!("{name}: {cause}")));
        }
        say_list("Possibly copied twice:", &doubled);
        say_list(
            "Offsets without a readable message, which are RabbitMQ's own entries or compressed batches:",
            &gaps,
        );
        say_list("Not done:", &faults);
        if doubled.is_empty() {
            say("");
            say("No message was copied twice.");
        }
    }
}
