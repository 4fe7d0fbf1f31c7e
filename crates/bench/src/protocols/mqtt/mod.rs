//! MQTT 5 and 3.1.1, with nothing that a particular broker adds.
//!
//! A queue of the plan is a topic, and each consumer's session holds its own copy of the messages. Confirms and acks
//! mean QoS 1, and persistent means that the sessions outlast their connections.

mod connection;
mod packets;
mod publisher;
mod subscriber;

use anyhow::{Result, ensure};

use self::connection::Lifetime;
pub use self::packets::Version;
pub use self::subscriber::MqttSubscriber;
use super::{Admin, Driver, Publisher, Subscriber};
use crate::message::Envelope;
use crate::plan::{Acks, Confirms, Plan};
use crate::routes::Routes;
use crate::session::Session;

pub type Connection = crate::client::Connection<packets::MqttDecoder>;

/// What a packet's length can state, less room for a topic.
const LARGEST_BODY: usize = (256 << 20) - 256;

pub struct Mqtt;

impl Driver for Mqtt {
    fn check(&self, plan: &Plan) -> Result<()> {
        ensure!(
            (plan.confirms == Confirms::Off) == (plan.acks == Acks::Automatic),
            "with MQTT, confirms and acks go together: QoS 1 has both, and QoS 0 neither"
        );
        ensure!(
            plan.consumers > 0,
            "with MQTT, a message is kept only for a consumer: --consumers cannot be 0"
        );
        ensure!(plan.size <= LARGEST_BODY, "--size does not fit a packet of MQTT");
        Ok(())
    }

    fn envelopes(&self, session: &Session, plan: &Plan, _: &Routes) -> Result<Vec<Envelope>> {
        Ok((0..plan.queues).map(|queue| publisher::envelope(session, plan, queue)).collect())
    }

    fn admin(&self, session: &Session) -> Result<Box<dyn Admin>> {
        Ok(Box::new(Connection::open(session, &session.part("admin").queue(0), Lifetime::Connection)?))
    }

    fn publisher(&self, session: &Session, plan: &Plan, index: u32) -> Result<Box<dyn Publisher>> {
        Ok(Box::new(publisher::MqttPublisher::connect(session, plan, index)?))
    }

    fn subscriber(
        &self,
        session: &Session,
        plan: &Plan,
        index: usize,
        has_backlog: bool,
    ) -> Result<Box<dyn Subscriber>> {
        if plan.persistent {
            return Ok(Box::new(MqttSubscriber::resume(session, plan, index, has_backlog)?));
        }
        let mut subscriber = MqttSubscriber::request(session, plan, index)?;
        subscriber.await_subscriptions(session)?;
        Ok(Box::new(subscriber))
    }
}

/// Only its own client can make or end a session, so this connection just shows that the broker takes a login.
impl Admin for Connection {
    fn create(&mut self, session: &Session, plan: &Plan, queue: usize) -> Result<()> {
        self.remove(session, plan, queue)?;
        durable_consumers(plan, queue).try_for_each(|consumer| {
            let mut subscriber = MqttSubscriber::request(session, plan, consumer)?;
            subscriber.await_subscriptions(session)?;
            Box::new(subscriber).finish()
        })
    }

    fn remove(&mut self, session: &Session, plan: &Plan, queue: usize) -> Result<u64> {
        for consumer in durable_consumers(plan, queue) {
            Self::open(session, &client_id(session, consumer), Lifetime::Connection)?.close()?;
        }
        Ok(0)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.close()
    }
}

/// Those with a durable session whose first subscription is to `queue`.
fn durable_consumers(plan: &Plan, queue: usize) -> impl Iterator<Item = usize> {
    (queue..plan.consumers).step_by(plan.queues).filter(|_| plan.persistent)
}

fn client_id(session: &Session, consumer: usize) -> String {
    session.queue(consumer)
}

fn topic(session: &Session, queue: usize) -> String {
    session.queue(queue).replace('.', "/")
}

fn qos(plan: &Plan) -> u8 {
    u8::from(plan.confirms != Confirms::Off)
}
