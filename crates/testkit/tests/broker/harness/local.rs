//! A client within the broker's process, as the HTTP API and webhooks are.

use leveret_model::{
    ConnectionId, Credit, CreditScope, Event, Operation, Properties, Publish, PublishOutcome, QueueRef,
    Reply, SessionRequest, Subscription,
};

use super::Node;

pub struct Local {
    node: Node,
    index: usize,
}

impl Local {
    pub(super) fn new(node: Node, index: usize) -> Self {
        Self { node, index }
    }

    pub fn id(&self) -> ConnectionId {
        self.node.with_local(self.index, |session, _| session.id)
    }

    pub fn ask(&self, request: SessionRequest) {
        self.node.with_local(self.index, |session, broker| session.ask(broker, request));
        self.node.run();
    }

    /// Takes the events that have come and are `wanted`.
    pub fn take(&self, wanted: impl Fn(&Event) -> bool) -> Vec<Event> {
        self.node.with_local(self.index, |session, _| {
            let (taken, left): (Vec<_>, _) = session.events.drain(..).partition(wanted);
            session.events = left.into();
            taken
        })
    }

    /// Publishes straight to a queue, and waits for the confirm.
    #[track_caller]
    pub fn publish(&self, queue: &str, properties: Properties<'_>, body: &str) -> PublishOutcome {
        self.ask(SessionRequest::EnableConfirms);
        let properties = properties.encode();
        let publish = Publish::new(b"", queue.as_bytes(), &properties, body.as_bytes());
        self.node.with_local(self.index, |session, broker| session.send(broker, Operation::Publish(publish)));
        self.node.run();
        match self.node.with_local(self.index, |session, _| session.events.pop_back()) {
            Some(Event::Confirm { outcome, .. }) => outcome,
            other => panic!("expected a confirm, not {other:?}"),
        }
    }

    /// Asks for one message that needs no ack. `delivered` has it once it has come.
    pub fn get(&self, queue: &str) {
        self.ask(SessionRequest::Get { queue: QueueRef::Named(queue.into()), no_ack: true });
    }

    /// Takes one message at a time.
    pub fn consume(&self, queue: &str) {
        self.ask(SessionRequest::SetCredit(CreditScope::Session, Credit(1)));
        let (queue, arguments) = (QueueRef::Named(queue.into()), Default::default());
        let subscription =
            Subscription { queue, tag: None, no_ack: false, exclusive: false, arguments, has_grants: false };
        self.ask(SessionRequest::Subscribe(subscription.into()));
    }

    /// Takes all that has come, and gives the bodies of the messages.
    pub fn delivered(&self) -> Vec<String> {
        let events = self.node.with_local(self.index, |session, _| std::mem::take(&mut session.events));
        let body = |event| match event {
            Event::Deliver { delivery, .. } | Event::Reply { reply: Reply::Message { delivery, .. }, .. } => {
                Some(String::from_utf8_lossy(delivery.message.envelope().body).into())
            }
            _ => None,
        };
        events.into_iter().filter_map(body).collect()
    }
}
