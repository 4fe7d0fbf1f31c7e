//! One webhook at work: a consumer that posts each delivery, and settles it by the answer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use leveret_model::{
    Actor, Credit, CreditScope, DeliveryTag, Disposition, Event, LocalClient, LocalKind, Operation, QueueId,
    QueueRef, Reply, SessionRequest, Subscription, TagRange,
};
use leveret_node::{Handle, LocalConnection, SessionError, Stopped};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, sleep_until};
use tracing::{info, warn};

use crate::attempts::Failure;
use crate::endpoint::Endpoint;
use crate::health::Health;
use crate::pause::Pause;
use crate::signature::webhook_id;
use crate::supervisor::Webhook;
use crate::{Attempts, Settings};

/// How long a worker waits before it tries again to consume a queue that it could not.
const RESUBSCRIBE_DELAY: Duration = Duration::from_secs(1);

/// A session with one consumer.
struct Consumer {
    connection: LocalConnection,
    queue: QueueId,
    cluster_id: String,
    /// How many deliveries it may hold.
    credit: usize,
}

impl Consumer {
    fn send(&self, request: SessionRequest) {
        // An engine that has stopped takes its messages back, and counts no failure.
        _ = self.connection.send(Operation::Session(request));
    }

    fn set_credit(&mut self, credit: usize) {
        if std::mem::replace(&mut self.credit, credit) != credit {
            self.send(SessionRequest::SetCredit(CreditScope::Session, Credit(credit as u32)));
        }
    }

    fn settle(&self, tag: DeliveryTag, disposition: Disposition) {
        self.send(SessionRequest::Settle(TagRange::One(tag), disposition));
    }
}

pub(crate) struct Worker {
    handle: Handle,
    webhook: Webhook,
    endpoint: Arc<Endpoint>,
    attempts: Arc<Attempts>,
    posts: JoinSet<(DeliveryTag, Result<(), Failure>)>,
    pause: Pause,
    health: Health,
    lacks_queue: bool,
}

impl Worker {
    pub fn new(handle: Handle, webhook: Webhook, settings: Settings, attempts: Arc<Attempts>) -> Self {
        let (posts, pause, health) = Default::default();
        Self {
            handle,
            webhook,
            endpoint: Arc::new(Endpoint::new(settings)),
            attempts,
            posts,
            pause,
            health,
            lacks_queue: false,
        }
    }

    /// Ends once its parameter is cleared or changed, and its posts are settled. It outlasts a stop of the broker.
    pub async fn run(mut self, mut changes: watch::Receiver<()>) -> Webhook {
        while !matches!(self.webhook.is_set(&self.handle), Ok(false)) {
            match self.subscribe().await {
                Ok(consumer) => {
                    self.consume(consumer, &mut changes).await;
                    self.attempts.forget(&self.webhook.vhost, &self.webhook.name);
                    continue;
                }
                Err(SessionError::Closed(refusal)) if !std::mem::replace(&mut self.lacks_queue, true) => {
                    let Webhook { vhost, name, .. } = &self.webhook;
                    warn!(vhost, webhook = name, reason = refusal.reason, "webhook waits for its queue");
                }
                Err(_) => {}
            }
            sleep(RESUBSCRIBE_DELAY).await;
        }
        self.webhook
    }

    async fn subscribe(&mut self) -> Result<Consumer, SessionError> {
        let Webhook { vhost, name, .. } = &self.webhook;
        let client =
            LocalClient { kind: LocalKind::Webhook, actor: Actor::Operator, vhost: vhost.as_str().into() };
        let mut connection = self.handle.connect(&client)?;
        connection.send(Operation::Session(SessionRequest::SetCredit(CreditScope::Session, Credit(0))))?;
        let subscription = Subscription {
            queue: QueueRef::Named(self.endpoint.settings.queue.as_str().into()),
            tag: Some(name.as_str().into()),
            no_ack: false,
            exclusive: false,
            arguments: Default::default(),
            has_grants: false,
        };
        // Only direct reply-to has no queue, and that refuses a consumer that acks.
        let Reply::Subscribed { queue: Some(queue), .. } =
            connection.ask(SessionRequest::Subscribe(subscription.into())).await?
        else {
            return Err(Stopped.into());
        };
        if std::mem::take(&mut self.lacks_queue) {
            info!(vhost, webhook = name, "webhook has found its queue");
        }
        let cluster_id = self.handle.read(|engine| engine.catalog().cluster_id().into())?;
        Ok(Consumer { connection, queue, cluster_id, credit: 0 })
    }

    /// Returns when the consumer has ended, and no post is under way.
    async fn consume(&mut self, mut consumer: Consumer, changes: &mut watch::Receiver<()>) {
        let (mut is_open, mut is_wanted) = (true, true);
        loop {
            let now = Instant::now();
            consumer.set_credit(if is_wanted { self.pause.posts_at_once(now) } else { 0 });
            if !is_wanted && self.posts.is_empty() {
                // Some deliveries may still be on their way. Closing the session would count those as lost.
                return consumer.send(SessionRequest::Settle(TagRange::All, Disposition::Released));
            }
            let wake_at = self.pause.ends_at(now).into_iter().chain(self.health.recovered_at()).min();
            tokio::select! {
                event = consumer.connection.next_event(), if is_open => match event {
                    Ok(Event::Deliver { delivery, .. }) => {
                        // Nothing is posted to a URL that has been replaced.
                        is_wanted &= matches!(self.webhook.is_set(&self.handle), Ok(true));
                        if is_wanted && self.posts.len() < consumer.credit {
                            let id = webhook_id(&consumer.cluster_id, consumer.queue, &delivery);
                            let post = self.endpoint.clone().post(id, delivery.message);
                            self.posts.spawn(async move { (delivery.tag, post.await) });
                        } else {
                            consumer.set_credit(if is_wanted { consumer.credit } else { 0 });
                            consumer.settle(delivery.tag, Disposition::Released);
                        }
                    }
                    Ok(Event::Cancelled { .. }) => is_wanted = false,
                    Ok(_) => {}
                    Err(_) => (is_open, is_wanted) = (false, false),
                },
                // A post is cancelled only when the process ends.
                Some(Ok((tag, result))) = self.posts.join_next() => {
                    let disposition = self.record(&result);
                    // Before the settlement, so that a pause holds back the message that has caused it.
                    consumer.set_credit(if is_wanted { self.pause.posts_at_once(Instant::now()) } else { 0 });
                    consumer.settle(tag, disposition);
                }
                Ok(()) = changes.changed() => is_wanted &= matches!(self.webhook.is_set(&self.handle), Ok(true)),
                () = sleep_until(wake_at.unwrap_or(now).into()), if wake_at.is_some() => {}
            }
            if self.health.take_recovery() {
                info!(vhost = self.webhook.vhost, webhook = self.webhook.name, "webhook delivers again");
            }
        }
    }

    /// Counts and logs the result of a post.
    fn record(&mut self, result: &Result<(), Failure>) -> Disposition {
        self.attempts.count(result);
        let (Webhook { vhost, name, .. }, now) = (&self.webhook, Instant::now());
        if let Err(failure) = result {
            self.attempts.note_failure(vhost, name, failure);
        }
        if !matches!(result, Err(Failure::Deferred(..))) && self.pause.end_if_due(now) {
            info!(vhost, webhook = name, "webhook is no longer paused");
        }
        match result {
            Ok(()) => {
                self.health.succeed();
                Disposition::Accepted
            }
            Err(Failure::Deferred(status, length)) => {
                if self.pause.extend(*length, now) {
                    warn!(vhost, webhook = name, %status, seconds = length.as_secs(), "webhook is paused; its messages wait");
                }
                Disposition::Released
            }
            Err(failure) => {
                if self.health.fail() {
                    warn!(vhost, webhook = name, %failure, "webhook fails; its messages will be retried");
                }
                Disposition::Failed
            }
        }
    }
}
