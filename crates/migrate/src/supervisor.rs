//! Watching both brokers while the transfers run: it starts one for each new queue, and decides when all is moved.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::time::{Duration, Instant};

use leveret_ctl::{Route, counted};
use serde_json::Value;
use tokio::task::{JoinSet, spawn_local};
use tokio::time::sleep;

use crate::error::Error;
use crate::handover::Handover;
use crate::leveret::Import;
use crate::output::{note, say, say_list, some_of};
use crate::plan::definitions::Importer;
use crate::plan::queues::{Fate, Rules, ends_with_its_client};
use crate::plan::report::describe_counts;
use crate::plan::survey::Survey;
use crate::progress::Progress;
use crate::rabbitmq::management::{ListedQueue, QueueName, STATISTICS_AGE, queues_route};
use crate::transfer;
use crate::transfer::context::{Context, Status, Transfer};
use crate::transfer::queue::CONSUMER_GRACE;

const LOOK_INTERVAL: Duration = Duration::from_millis(500);
const HELD_INTERVAL: Duration = Duration::from_millis(50);
/// Each survey exports the definitions, which Leveret's audit trail records.
const SURVEY_INTERVAL: Duration = Duration::from_secs(30);
/// RabbitMQ notices within this time that the machine of an earlier run is gone.
const LOCK_PATIENCE: Duration = Duration::from_secs(30);
const IDLE_PAUSE: Duration = Duration::from_millis(200);
/// With many queues, RabbitMQ gets about a thousand questions a second.
const IDLE_PAUSE_PER_QUEUE: Duration = Duration::from_millis(1);

pub(crate) type Transfers = BTreeMap<QueueName, Rc<Transfer>>;

pub(crate) struct Supervisor {
    cx: Rc<Context>,
    rules: Rules,
    /// Whether clients may still be connected to RabbitMQ at the end.
    ends_when_empty: bool,
    importer: Importer,
    /// It is shared with the task that asks what Leveret holds back.
    transfers: Rc<RefCell<Transfers>>,
    tasks: JoinSet<()>,
    held: Rc<Cell<u64>>,
    /// The chosen queues that cannot be moved, and why.
    pub staying: BTreeMap<QueueName, String>,
    pub handover: Handover,
    /// RabbitMQ's, as the last look has found them.
    parameters: Vec<Value>,
    began_at: Instant,
    surveyed_at: Instant,
    /// Since when each look has found nothing in RabbitMQ that could bring another message.
    quiet_since: Option<Instant>,
    /// The clients that the last look has found in RabbitMQ.
    pub clients: Vec<String>,
}

impl Supervisor {
    pub fn new(cx: Rc<Context>, rules: Rules, ends_when_empty: bool) -> Self {
        let (importer, transfers, tasks, held, staying, handover, parameters, clients) = Default::default();
        let (began_at, surveyed_at, quiet_since) = (Instant::now(), Instant::now(), None);
        Self {
            cx,
            rules,
            ends_when_empty,
            importer,
            transfers,
            tasks,
            held,
            staying,
            handover,
            parameters,
            began_at,
            surveyed_at,
            quiet_since,
            clients,
        }
    }

    pub fn transfers(&self) -> Transfers {
        self.transfers.borrow().clone()
    }

    /// Imports the definitions, and claims every queue before any message moves. `known` are the remarks of the report.
    pub async fn begin(&mut self, survey: &Survey, known: &[String]) -> Result<(), Error> {
        let remarks = self.import(survey).await?;
        say_list(
            "The import remarks:",
            &Vec::from_iter(remarks.into_iter().filter(|it| !known.contains(it))),
        );
        let new = self.new_transfers(survey);
        let mut locked_since = None;
        for transfer in &new {
            while let Err(error) = transfer::claim(&self.cx, transfer).await {
                if locked_since.is_none() && matches!(error, Error::Locked) {
                    note(format!("Waiting: {error}."));
                }
                if !error.is_temporary()
                    || locked_since.get_or_insert_with(Instant::now).elapsed() > LOCK_PATIENCE
                {
                    return Err(Error::Refused(format!("cannot begin with {}: {error}", transfer.name)));
                }
                sleep(IDLE_PAUSE).await;
            }
        }
        self.start(new);
        spawn_local(watch_held(Rc::clone(&self.cx), Rc::clone(&self.transfers), Rc::clone(&self.held)));
        Ok(())
    }

    async fn import(&mut self, survey: &Survey) -> Result<Vec<String>, Error> {
        let mut proposal = self.importer.propose(survey, &self.rules.selection)?;
        let mut remarks = Vec::new();
        if let Some(document) = proposal.document() {
            let outcome = self.cx.leveret.import(&document, Import::Apply).await?;
            remarks = [outcome.skipped, outcome.remarks].concat();
        }
        if !proposal.counts.is_empty() {
            say(format!("Imported {}.", describe_counts(&proposal.counts)));
        }
        self.handover.refusal = None;
        if let Some(document) = proposal.waiting_document() {
            match self.cx.leveret.import(&document, Import::DryRun).await {
                Err(error) if error.status() == Some(400) => self.handover.refusal = Some(error.to_string()),
                outcome => drop(outcome?),
            }
        }
        self.handover.note_survey(survey, &self.rules.selection);
        (self.handover.waiting, self.surveyed_at) =
            (std::mem::take(&mut proposal.waiting_links), Instant::now());
        self.importer.note_imported(proposal);
        Ok(remarks)
    }

    fn new_transfers(&mut self, survey: &Survey) -> Vec<Rc<Transfer>> {
        let (mut new, running) = (Vec::new(), self.transfers.borrow());
        self.staying.clear();
        for (queue, fate) in
            self.rules.fates(survey).into_iter().filter(|it| !running.contains_key(&it.0.name))
        {
            match fate {
                Fate::Stays(why) => drop(self.staying.insert(queue.name.clone(), why)),
                Fate::OfItsClient => {}
                _ => new.push(Rc::new(Transfer::new(queue.clone(), fate == Fate::DelayQueue))),
            }
        }
        new
    }

    fn start(&mut self, new: Vec<Rc<Transfer>>) {
        let mut transfers = self.transfers.borrow_mut();
        for transfer in new {
            self.tasks.spawn_local(transfer::run(Rc::clone(&self.cx), Rc::clone(&transfer)));
            transfers.insert(transfer.name.clone(), transfer);
        }
        self.cx.longest_pause.set(IDLE_PAUSE.max(IDLE_PAUSE_PER_QUEUE * transfers.len() as u32));
    }

    /// Returns once all that can be moved has been, or nothing can go on.
    pub async fn watch(&mut self) -> Result<(), Error> {
        let (mut progress, mut trouble) = (Progress::default(), None);
        loop {
            let began = Instant::now();
            let waits = match self.look().await {
                Ok(None) => return Ok(()),
                Ok(Some(waits)) => {
                    trouble = None;
                    waits
                }
                Err(error) if error.is_temporary() => {
                    if trouble.replace(error.to_string()) != Some(error.to_string()) {
                        note(format!("{error}. Trying again."));
                    }
                    self.quiet_since = None;
                    vec!["a broker to answer".into()]
                }
                Err(error) => return Err(error),
            };
            progress.show(
                &Vec::from_iter(self.transfers().values().map(Rc::as_ref)),
                self.held.get(),
                &waits,
            );
            // A large broker takes long to list its queues.
            let interval = if self.quiet_since.is_some() { LOOK_INTERVAL / 4 } else { LOOK_INTERVAL };
            sleep(interval.max(began.elapsed() * 2)).await;
        }
    }

    /// `None` if all is moved. Otherwise what it waits for, beyond what the transfers say.
    async fn look(&mut self) -> Result<Option<Vec<String>>, Error> {
        let (cx, selection) = (Rc::clone(&self.cx), self.rules.selection.clone());
        let mut clients = cx.management.clients(cx.connections.counts()).await?;
        clients.retain(|it| selection.has_vhost(&it.vhost));
        self.clients = clients.iter().filter_map(|it| it.description.clone()).collect();
        let awaits_clients = !self.ends_when_empty || self.began_at.elapsed() < CONSUMER_GRACE;
        cx.spares_auto_delete.set(awaits_clients && !clients.is_empty());
        let mut delayed = cx.management.delayed().await?;
        delayed.retain(|(exchange, _)| selection.has_vhost(&exchange.vhost));
        let listed: Vec<ListedQueue> = cx.management.get(queues_route()).await?;
        let has_exclusive = listed
            .iter()
            .any(|it| it.is_exclusive() && it.messages() > 0 && selection.has_vhost(&it.name.vhost));
        let is_running_out = self.transfers().values().any(|it| *it.status.borrow() == Status::RunningOut);
        let has_new = self.note_listing(listed);
        let parameters: Vec<Value> = cx.management.get(Route::new(["parameters"])).await?;
        let plugins = self.handover.plugins();
        let may_start_links = !plugins.is_empty()
            && cx
                .management
                .plugins()
                .await?
                .is_some_and(|running| plugins.iter().any(|it| !running.contains(&it.to_string())));
        if has_new
            || may_start_links
            || parameters != self.parameters
            || self.surveyed_at.elapsed() > SURVEY_INTERVAL
        {
            self.survey_again().await?;
        }
        self.parameters = parameters;
        self.handover.note_senders(&clients, has_exclusive || is_running_out || !delayed.is_empty());

        let mut waits = Vec::new();
        if !self.clients.is_empty() && !self.ends_when_empty {
            waits.push(format!(
                "{} to leave RabbitMQ: {}",
                counted(self.clients.len() as u64, "client"),
                some_of(&self.clients)
            ));
        }
        if self.clients.is_empty() && !clients.is_empty() && !self.ends_when_empty {
            waits.push("RabbitMQ to list its newest connections".into());
        }
        if !delayed.is_empty() {
            waits.push(counted(delayed.iter().map(|(_, count)| count).sum(), "delayed message"));
        }
        if !self.ends_when_empty {
            waits.extend(self.handover.plugins().iter().map(|plugin| self.handover.advice(plugin)));
        }
        let transfers = self.transfers();
        let stuck = transfers.values().filter(|it| !it.has_failed() && it.is_listed.get());
        let stuck = some_of(stuck.filter(|it| it.listed.borrow().dead_letters() > 0).map(|it| &it.name));
        if !stuck.is_empty() {
            waits.push(format!("RabbitMQ to find a queue with room for the dead letters of {stuck}"));
        }
        let has_failed_wholly = !transfers.is_empty() && transfers.values().all(|it| it.has_failed());
        if has_failed_wholly
            || (self.is_all_moved(waits.is_empty(), clients.is_empty()) && !self.survey_again().await?)
        {
            return Ok(None);
        }
        Ok(Some(waits))
    }

    /// Returns whether RabbitMQ has a queue that is still to be dealt with.
    fn note_listing(&self, listed: Vec<ListedQueue>) -> bool {
        let chosen = listed.into_iter().filter(|it| self.rules.selection.has_queue(&it.name));
        let mut listed: HashMap<_, _> = chosen.map(|it| (it.name.clone(), it)).collect();
        for (name, transfer) in self.transfers.borrow().iter() {
            let found = listed.remove(name);
            transfer.is_listed.set(found.is_some());
            found.into_iter().for_each(|queue| drop(transfer.listed.replace(queue)));
        }
        listed.values().any(|it| !ends_with_its_client(it) && !self.staying.contains_key(&it.name))
    }

    /// Returns whether it has found new queues.
    async fn survey_again(&mut self) -> Result<bool, Error> {
        let survey = Survey::take(&self.cx.management, &self.cx.leveret).await?;
        self.cx.max_message_size.set(survey.max_message_size);
        self.import(&survey).await?.iter().for_each(say);
        let new = self.new_transfers(&survey);
        let has_new = !new.is_empty();
        self.start(new);
        Ok(has_new)
    }

    /// RabbitMQ must have counted no message twice in a row, and each queue must have been found empty in between.
    fn is_all_moved(&mut self, has_no_sender: bool, has_no_client: bool) -> bool {
        let transfers = self.transfers();
        let going = || transfers.values().filter(|it| !it.has_failed());
        let is_counted_empty = |transfer: &Rc<Transfer>| {
            let listed = transfer.listed.borrow();
            !transfer.is_listed.get() || listed.is_stream() || listed.messages() == 0
        };
        if !(has_no_sender && going().all(is_counted_empty)) {
            self.quiet_since = None;
            return false;
        }
        let since = *self.quiet_since.get_or_insert_with(Instant::now);
        let is_confirmed = |transfer: &Transfer| {
            transfer.empty_at.get() >= Some(since)
                && (self.ends_when_empty || *transfer.status.borrow() == Status::Empty)
        };
        let unconfirmed: Vec<_> = going().filter(|it| !is_confirmed(it)).collect();
        unconfirmed.iter().for_each(|it| it.wake.notify_one());
        let is_unconsumed = going().all(|it| *it.status.borrow() == Status::Empty);
        unconfirmed.is_empty() && ((has_no_client && is_unconsumed) || since.elapsed() > STATISTICS_AGE)
    }

    /// Each transfer ends its turn first, so that RabbitMQ gets nothing back.
    pub async fn stop(&mut self) {
        self.cx.is_stopping.set(true);
        self.transfers.borrow().values().for_each(|it| it.wake.notify_one());
        while self.tasks.join_next().await.is_some() {}
        self.cx.connections.close_all().await;
    }
}

/// Wakes the transfers for which Leveret holds messages back, so that those wait no longer than they must.
async fn watch_held(cx: Rc<Context>, transfers: Rc<RefCell<Transfers>>, held: Rc<Cell<u64>>) {
    while !cx.is_stopping.get() {
        // The supervisor reports a Leveret that does not answer.
        if let Ok(migrations) = cx.leveret.held().await {
            cx.has_alarm.set(migrations.has_alarm);
            cx.max_message_size.set(migrations.max_message_size);
            held.set(migrations.queues.iter().map(|it| it.held).sum());
            let transfers = transfers.borrow();
            for transfer in migrations.queues.iter().filter_map(|it| transfers.get(&it.name())) {
                // One that could not release last time looks again at its own pace.
                if transfer.held_through.replace(Some(migrations.sequence)).is_none() {
                    transfer.wake.notify_one();
                }
            }
        }
        sleep(HELD_INTERVAL).await;
    }
}
