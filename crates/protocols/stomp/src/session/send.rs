//! SEND.

use leveret_model::{Error, Name, Publish, QueueDeclaration, QueueRef, SessionRequest, Subscription, Token};

use super::{Handled, Session};
use crate::destination::{Destination, TEMP_QUEUE};
use crate::error::ErrorFrame;
use crate::frame::Frame;
use crate::message::Template;
use crate::names::SubscriptionName;
use crate::properties::PropertiesBuffer;
use crate::queue_headers;
use crate::requests::{REPLY_QUEUE, Requests, SESSION, header};
use crate::subscriptions::{AckMode, Source};

impl Session {
    #[inline]
    pub(super) fn send(
        &mut self,
        frame: &Frame<'_>,
        buffer: &mut PropertiesBuffer,
        requests: &mut Requests<'_>,
    ) -> Result<Handled, ErrorFrame> {
        let (destination, transaction) = (Destination::of(frame)?, frame.header("transaction"));
        transaction.map_or(Ok(()), |name| self.transactions.check_open(name))?;
        let (size, max_size) = (frame.body.len() as u64, self.settings.max_message_size);
        if size > max_size {
            let reason = format!("message size {size} is larger than configured max size {max_size}");
            return Err(ErrorFrame::of_engine(&Error::invalid(reason)));
        }
        let mut reply_queue = None;
        if let Some(id) = frame.header("reply-to").filter(|it| it.starts_with(TEMP_QUEUE.as_bytes())) {
            let tag = SubscriptionName::Id(id).consumer_tag()?;
            match self.subscriptions.active(&tag).map(|it| &it.source) {
                Some(Source::TempQueue(Some(queue))) => reply_queue = Some(&**queue),
                _ => return Ok(self.open_temp_queue(tag, requests)),
            }
        }
        let properties = buffer.encode(frame, reply_queue, self.settings.max_properties_bytes)?;
        let (exchange, routing_key) = destination.route(&self.settings.default_topic_exchange);
        let (publish, receipt) =
            (Publish::new(exchange, routing_key, properties, frame.body), frame.header("receipt"));

        let is_queue = matches!(destination, Destination::Queue(_));
        if is_queue {
            let declare = || queue_headers::declaration(frame, &destination, routing_key.into());
            self.queues.ensure(routing_key, requests, declare);
        }
        if let Some(name) = transaction {
            let queue = self.queues.declaration_of(routing_key).filter(|_| is_queue);
            self.transactions.add_publish(name, &publish, receipt, queue)?;
        } else {
            requests.publish(&publish);
            self.answers.await_confirm(requests.frame, receipt, is_queue);
        }
        Ok(Handled::Done)
    }

    /// The engine names the queue, as users' permissions expect its `amq.gen-` prefix.
    #[cold]
    fn open_temp_queue(&mut self, tag: Name, requests: &mut Requests<'_>) -> Handled {
        let declaration =
            QueueDeclaration { exclusive: true, auto_delete: true, ..QueueDeclaration::default() };
        requests
            .push_with(header(SESSION, REPLY_QUEUE, true), SessionRequest::DeclareQueue(declaration.into()));
        let subscription = Subscription {
            queue: QueueRef::LastDeclared,
            tag: Some(tag.clone()),
            no_ack: true,
            exclusive: false,
            arguments: Default::default(),
            has_grants: false,
        };
        requests.push_with(
            header(SESSION, Token::default(), false),
            SessionRequest::Subscribe(subscription.into()),
        );
        let template = Template::new(&tag, &self.name, self.version, false);
        self.subscriptions.add(tag.clone(), AckMode::Auto, Source::TempQueue(None), template);
        Handled::NeedsTempQueue(tag)
    }
}
