//! SUBSCRIBE and UNSUBSCRIBE.

use leveret_model::{
    BindingRequest, Conditions, Credit, CreditScope, Name, QueueRef, SessionRequest, Subscription, text,
};

use super::Session;
use crate::destination::{Destination, TEMP_QUEUE};
use crate::error::ErrorFrame;
use crate::frame::Frame;
use crate::message::Template;
use crate::names::{self, SubscriptionName};
use crate::queue_headers::{self, is_durable};
use crate::requests::Requests;
use crate::subscriptions::{AckMode, Source};

impl Session {
    pub(super) fn subscribe(
        &mut self,
        frame: &Frame<'_>,
        requests: &mut Requests<'_>,
    ) -> Result<(), ErrorFrame> {
        check_durable_has_id(frame)?;
        let destination = Destination::of(frame)?;
        let tag = subscription_name(frame)?.consumer_tag()?;
        let ack_mode = AckMode::of_header(frame.header("ack"))?;
        let credit =
            frame.number("prefetch-count")?.filter(|&count| count > 0).map_or(Credit::UNLIMITED, Credit);
        if self.subscriptions.active(&tag).is_some() {
            let detail = format!("A subscription identified by '{tag}' already exists.");
            return Err(ErrorFrame::new("Duplicated subscription identifier", detail).closing());
        }
        let (exchange, key) = destination.route(&self.settings.default_topic_exchange);
        let (exchange, key) = (Name::from(exchange), Name::from(key));
        let lasting_queue = lasting_queue(frame, &key);
        let queue = match (&destination, &lasting_queue) {
            (Destination::Queue(_) | Destination::ExistingQueue(_), _) => key.clone(),
            (_, Some(queue)) => queue.clone(),
            (_, None) => names::new_subscription_queue()?,
        };

        if std::mem::replace(&mut self.credit, credit) != credit {
            requests.push(SessionRequest::SetCredit(CreditScope::NewConsumers, credit));
        }
        let subscribe = SessionRequest::Subscribe(Box::new(Subscription {
            queue: QueueRef::Named(queue.clone()),
            tag: Some(tag.clone()),
            no_ack: ack_mode == AckMode::Auto,
            exclusive: false,
            arguments: queue_headers::consumer_arguments(frame),
            has_grants: false,
        }));
        let declaration = queue_headers::declaration(frame, &destination, queue.clone());
        let last_request = match destination {
            Destination::ExistingQueue(_) => subscribe,
            Destination::Queue(_) => {
                self.queues.update(&declaration);
                self.queues.ensure(&queue, requests, || declaration);
                subscribe
            }
            Destination::Topic(_) | Destination::Exchange { .. } => {
                requests.ask(SessionRequest::DeclareQueue(declaration.into()));
                let (source, destination, routing_key) = (exchange, Some(queue), key.clone());
                let binding =
                    BindingRequest { source, destination, routing_key, ..BindingRequest::default() };
                let bind = SessionRequest::Bind(binding.into());
                // A queue that may have messages gives none before the binding has passed the permissions. A new one
                // gets its consumer first, so that it is deleted with the session however the binding fails.
                let (first, last) =
                    if lasting_queue.is_some() { (bind, subscribe) } else { (subscribe, bind) };
                requests.push(first);
                last
            }
        };
        self.conclude(frame, last_request, requests);
        let source =
            if matches!(destination, Destination::Topic(_)) { Source::Topic(key) } else { Source::Other };
        let template = Template::new(&tag, &self.name, self.version, ack_mode != AckMode::Auto);
        self.subscriptions.add(tag, ack_mode, source, template);
        Ok(())
    }

    pub(super) fn unsubscribe(
        &mut self,
        frame: &Frame<'_>,
        requests: &mut Requests<'_>,
    ) -> Result<(), ErrorFrame> {
        check_durable_has_id(frame)?;
        let name = subscription_name(frame)?;
        let tag = name.consumer_tag()?;
        let subscription = self.subscriptions.active(&tag).ok_or_else(|| {
            let detail = format!(
                "UNSUBSCRIBE must refer to an existing subscription.\nSubscription to {} not found.\n",
                name.describe()
            );
            ErrorFrame::new("No subscription found", detail)
        })?;
        let durable_queue = match &subscription.source {
            Source::Topic(key) if is_durable(frame) => lasting_queue(frame, key),
            _ => None,
        };
        self.unacked.end(subscription.number);
        self.subscriptions.begin_to_end(&tag);
        // An auto-delete queue goes with its consumer.
        self.queues.begin_round();

        requests.ask(SessionRequest::Cancel(tag));
        self.release(requests);
        match durable_queue.map(QueueRef::Named) {
            Some(queue) => {
                self.conclude(frame, SessionRequest::DeleteQueue(queue, Conditions::default()), requests)
            }
            None => self.conclude_if_asked(frame, SessionRequest::Echo, requests),
        }
        Ok(())
    }
}

fn check_durable_has_id(frame: &Frame<'_>) -> Result<(), ErrorFrame> {
    if is_durable(frame) && frame.header("id").is_none() {
        return Err(ErrorFrame::new("Missing Header", "Header 'id' is required for durable subscriptions"));
    }
    Ok(())
}

fn subscription_name<'a>(frame: &Frame<'a>) -> Result<SubscriptionName<'a>, ErrorFrame> {
    let command = text(frame.command);
    match (frame.header("id"), frame.header("destination")) {
        (Some(id), _) if id.starts_with(TEMP_QUEUE.as_bytes()) => {
            Err(ErrorFrame::new("Invalid id", format!("{command} 'id' may not start with {TEMP_QUEUE}\n")))
        }
        (Some(id), _) => Ok(SubscriptionName::Id(id)),
        (None, Some(destination)) => Ok(SubscriptionName::Destination(destination)),
        (None, None) => {
            let detail = format!("{command} must include a 'destination' or 'id' header");
            Err(ErrorFrame::new("Missing destination or id", detail))
        }
    }
}

/// The queue of a subscription to a topic or an exchange, if another SUBSCRIBE could find it again.
fn lasting_queue(frame: &Frame<'_>, routing_key: &[u8]) -> Option<Name> {
    let durable_id = frame.header("id").filter(|_| is_durable(frame));
    let given = frame.header("x-queue-name").filter(|name| !name.is_empty()).map(Name::from);
    given.or_else(|| Some(names::durable_subscription_queue(routing_key, durable_id?)))
}
