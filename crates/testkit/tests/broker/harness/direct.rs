//! A client on the network that makes requests without any protocol's frames. Each request fails alone.

use bytes::BytesMut;
use leveret_model::{
    ConnectionRequest, Credentials, Delivery, Disposition, Envelope, Error, Event, Format, Message,
    MqttConnect, MqttReply, MqttRequest, Negotiated, Operation, Protocol, Publish, PublishOutcome, Reply,
    Request, RequestHeader, SessionRequest, StoredPublish, TagRange, Time, TopicSubscription, Will,
    topic_routing_key,
};
use leveret_testkit::LocalSession;

use super::local::Local;
use super::{Node, PERSISTENT};

pub struct Direct {
    node: Node,
    pub local: Local,
}

/// A persistent message.
pub fn stored_publish(exchange: &str, key: &str, body: &str) -> StoredPublish {
    let properties = PERSISTENT.encode();
    StoredPublish::new(
        &Publish::new(exchange.as_bytes(), key.as_bytes(), &properties, body.as_bytes()),
        &mut BytesMut::new(),
    )
}

/// Its native part is its topic.
pub fn mqtt_message(topic: &str, body: &str, ttl_ms: Option<u64>) -> StoredPublish {
    let (properties, key) = (PERSISTENT.encode(), topic_routing_key(topic.as_bytes()));
    let publish = Publish::new(b"amq.topic", &key, &properties, body.as_bytes());
    let envelope = Envelope { format: Format::Mqtt, native: topic.as_bytes(), ttl_ms, ..publish.envelope };
    StoredPublish::new(&Publish { envelope, ..publish }, &mut BytesMut::new())
}

pub fn will(topic: &str, body: &str, delay_seconds: u32) -> Option<Box<Will>> {
    let message =
        Message::new(&mqtt_message(topic, body, None).message.envelope(), Time(0), &mut BytesMut::new());
    Some(Will { message, retained_topic: None, delay_seconds }.into())
}

/// One that resumes its session, which lasts for an hour.
pub fn durable(client_id: &str) -> MqttConnect {
    MqttConnect { client_id: client_id.into(), clean_start: false, expiry_seconds: 3600, will: None }
}

pub fn clean(client_id: &str) -> MqttConnect {
    MqttConnect { clean_start: true, expiry_seconds: 0, ..durable(client_id) }
}

impl Direct {
    pub fn open(node: &Node, protocol: Protocol) -> Self {
        Self::open_as(node, protocol, ("guest", "guest"), "/")
    }

    pub fn open_as(node: &Node, protocol: Protocol, (user, password): (&str, &str), vhost: &str) -> Self {
        let address = ([127, 0, 0, 1], 1883).into();
        let session = LocalSession::of(node.act(|broker| broker.accept(address, address, None)));
        let direct = Self { node: node.clone(), local: node.adopt(session) };
        let login = leveret_model::Login::new(user.into(), Credentials::Password(password.into()), "PLAIN");
        let open = ConnectionRequest::Open { vhost: vhost.into(), negotiated: Negotiated::default() };
        for request in
            [ConnectionRequest::Greet(None, protocol), ConnectionRequest::LogIn(login.into()), open]
        {
            direct.send(u16::MAX, Operation::Connection(request));
        }
        direct.call(SessionRequest::Open).unwrap();
        direct.call(SessionRequest::EnableConfirms).unwrap();
        direct
    }

    /// Connects to an MQTT session, which it returns.
    pub fn mqtt(node: &Node, connect: MqttConnect) -> (Self, MqttReply) {
        let direct = Self::open(node, Protocol::Mqtt50);
        let Ok(Reply::Mqtt(reply)) = direct.ask_mqtt(MqttRequest::Connect(connect)) else {
            panic!("it is refused")
        };
        (direct, *reply)
    }

    pub fn send(&self, session: u16, operation: Operation<'_>) {
        let header =
            RequestHeader { session, wants_reply: true, fails_alone: true, ..RequestHeader::default() };
        let id = self.local.id();
        self.node.call(|broker| broker.submit(id, &mut [Request { header, operation }.into()], 0));
    }

    pub fn call(&self, request: SessionRequest) -> Result<Reply, Error> {
        self.call_on(0, request)
    }

    #[track_caller]
    pub fn call_on(&self, session: u16, request: SessionRequest) -> Result<Reply, Error> {
        self.send(session, Operation::Session(request));
        match self.local.take(|it| matches!(it, Event::Reply { .. } | Event::Refused { .. })).pop() {
            Some(Event::Reply { reply, .. }) => Ok(reply),
            Some(Event::Refused { error, .. }) => Err(error),
            _ => panic!("there is no answer"),
        }
    }

    /// The outcomes of its publishes since the last call.
    pub fn confirmed(&self) -> Vec<PublishOutcome> {
        let outcome = |event| if let Event::Confirm { outcome, .. } = event { Some(outcome) } else { None };
        self.local.take(|it| matches!(it, Event::Confirm { .. })).into_iter().filter_map(outcome).collect()
    }

    pub fn deliveries(&self) -> Vec<Delivery> {
        let delivery =
            |event| if let Event::Deliver { delivery, .. } = event { Some(delivery) } else { None };
        self.local.take(|it| matches!(it, Event::Deliver { .. })).into_iter().filter_map(delivery).collect()
    }

    pub fn delivered(&self) -> Vec<String> {
        let body = |it: &Delivery| String::from_utf8_lossy(it.message.envelope().body).into_owned();
        self.deliveries().iter().map(body).collect()
    }

    pub fn settle(&self, delivery: &Delivery, disposition: Disposition) {
        self.send(0, Operation::Session(SessionRequest::Settle(TagRange::One(delivery.tag), disposition)));
    }

    pub fn vanish(self) {
        let id = self.local.id();
        self.node.call(|broker| broker.disconnect(id, None));
    }

    pub fn ask_mqtt(&self, request: MqttRequest) -> Result<Reply, Error> {
        self.call(SessionRequest::Mqtt(request.into()))
    }

    pub fn subscribe(&self, filter: &str, qos: u8) -> Result<(), Error> {
        let subscription = TopicSubscription { filter: filter.into(), qos, ..TopicSubscription::default() };
        self.ask_mqtt(MqttRequest::Subscribe(subscription)).map(drop)
    }

    /// Returns how many requests it took.
    pub fn fetch_retained(&self, filter: &str) -> usize {
        let (mut after, mut requests) = (None, 0);
        while requests == 0 || after.is_some() {
            let reply = self.ask_mqtt(MqttRequest::SendRetained { filter: filter.into(), after });
            let Ok(Reply::Mqtt(reply)) = reply else { panic!("{reply:?}") };
            let MqttReply::RetainedSent(last) = *reply else { panic!("{reply:?}") };
            (after, requests) = (last, requests + 1);
        }
        requests
    }

    pub fn publish_to_topic(&self, topic: &str, body: &str) -> Option<PublishOutcome> {
        self.send(0, Operation::Publish(mqtt_message(topic, body, None).publish()));
        self.confirmed().pop()
    }

    pub fn publish_mqtt(
        &self,
        publish: StoredPublish,
        retained_topic: Option<&str>,
        packet_id: Option<u16>,
    ) -> Option<PublishOutcome> {
        let request =
            MqttRequest::Publish { publish, retained_topic: retained_topic.map(Into::into), packet_id };
        self.send(0, Operation::Session(SessionRequest::Mqtt(request.into())));
        self.confirmed().pop()
    }

    pub fn retain(&self, topic: &str, body: &str) -> Option<PublishOutcome> {
        self.publish_mqtt(mqtt_message(topic, body, None), Some(topic), None)
    }
}
