//! One webhook at work: borrowing messages, posting them, and settling every loan.

use std::sync::Arc;
use std::time::Instant;

use leveret_amqp091::Exception;
use leveret_engine::{Broker, Loan};
use leveret_node::{Handle, Stopped};
use tokio::sync::watch;
use tokio::task::{JoinError, JoinSet};
use tracing::{info, warn};

use crate::attempts::Failure;
use crate::endpoint::Endpoint;
use crate::health::Health;
use crate::pause::Pause;
use crate::signature::webhook_id;
use crate::supervisor::Webhook;
use crate::{Attempts, Settings};

type Posted = (Loan, Result<(), Failure>);

enum Offer {
    Loans {
        cluster_id: String,
        loans: Vec<Loan>,
    },
    NoQueue(Exception),
    /// The parameter has been cleared or changed.
    Dismissed,
}

pub(crate) struct Courier {
    webhook: Webhook,
    endpoint: Arc<Endpoint>,
    attempts: Arc<Attempts>,
    posts: JoinSet<Posted>,
    unsettled: Vec<Posted>,
    pause: Pause,
    health: Health,
    lacks_queue: bool,
}

impl Courier {
    pub fn new(webhook: Webhook, settings: Settings, attempts: Arc<Attempts>) -> Self {
        Self {
            webhook,
            endpoint: Arc::new(Endpoint::new(settings)),
            attempts,
            posts: JoinSet::new(),
            unsettled: Vec::new(),
            pause: Pause::default(),
            health: Health::default(),
            lacks_queue: false,
        }
    }

    /// Ends once it is dismissed and has settled all. It outlasts a stop of the broker, which takes
    /// its messages back without counting a failure, and ignores those loans from then on.
    pub async fn run(mut self, handle: Handle, mut calls: watch::Receiver<()>) {
        loop {
            match handle.call(|broker| self.settle_and_borrow(broker)).await {
                Ok(Offer::Loans { cluster_id, loans }) => self.post(&cluster_id, loans),
                Ok(Offer::NoQueue(refusal)) => self.miss_queue(&refusal),
                Ok(Offer::Dismissed) if self.posts.is_empty() => return,
                Ok(Offer::Dismissed) | Err(Stopped) => {}
            }
            tokio::select! {
                Some(posted) = self.posts.join_next() => self.note(posted),
                call = calls.changed() => if call.is_err() { return },
            }
            while let Some(posted) = self.posts.try_join_next() {
                self.note(posted);
            }
            if self.health.take_recovery() {
                info!(vhost = self.webhook.vhost, webhook = self.webhook.name, "webhook delivers again");
            }
        }
    }

    fn settle_and_borrow(&mut self, broker: &mut Broker) -> Offer {
        for (loan, result) in self.unsettled.drain(..) {
            match result {
                Err(Failure::Deferred(..)) => broker.return_loan(loan),
                result => broker.settle_loan(loan, result.is_ok()),
            }
        }
        // Under the same lock as the loan, so that nothing is borrowed for a URL that has been replaced.
        if !self.webhook.is_set_in(broker) {
            return Offer::Dismissed;
        }
        let Webhook { vhost, name, .. } = &self.webhook;
        // The supervisor's tick brings the courier here when a pause is over.
        let room = self.pause.posts_at_once(Instant::now()).saturating_sub(self.posts.len());
        match broker.lend(vhost, &self.endpoint.settings.queue, name, room) {
            Ok(loans) => Offer::Loans { cluster_id: broker.cluster_id().into(), loans },
            Err(refusal) => Offer::NoQueue(refusal),
        }
    }

    fn post(&mut self, cluster_id: &str, loans: Vec<Loan>) {
        if std::mem::take(&mut self.lacks_queue) {
            info!(vhost = self.webhook.vhost, webhook = self.webhook.name, "webhook has found its queue");
        }
        for loan in loans {
            let post = self.endpoint.clone().post(webhook_id(cluster_id, &loan), loan.message.clone());
            self.posts.spawn(async move { (loan, post.await) });
        }
    }

    fn miss_queue(&mut self, refusal: &Exception) {
        if !std::mem::replace(&mut self.lacks_queue, true) {
            let Webhook { vhost, name, .. } = &self.webhook;
            warn!(vhost, webhook = name, reason = refusal.reason, "webhook waits for its queue");
        }
    }

    fn note(&mut self, posted: Result<Posted, JoinError>) {
        // A post is cancelled only when the process ends.
        let Ok((loan, result)) = posted else { return };
        self.attempts.count(&result);
        let (Webhook { vhost, name, .. }, now) = (&self.webhook, Instant::now());
        if !matches!(result, Err(Failure::Deferred(..))) && self.pause.end_if_due(now) {
            info!(vhost, webhook = name, "webhook is no longer paused");
        }
        match &result {
            Ok(()) => self.health.succeed(),
            Err(Failure::Deferred(status, length)) => {
                if self.pause.extend(*length, now) {
                    let seconds = length.as_secs();
                    warn!(vhost, webhook = name, %status, seconds, "webhook is paused; its messages wait");
                }
            }
            Err(failure) => {
                if self.health.fail() {
                    warn!(vhost, webhook = name, %failure, "webhook fails; its messages will be retried");
                }
            }
        }
        self.unsettled.push((loan, result));
    }
}
