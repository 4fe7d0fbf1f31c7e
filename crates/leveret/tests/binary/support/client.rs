//! A `lapin` connection with one channel in confirm mode.

use futures_lite::StreamExt;
use lapin::options::{BasicConsumeOptions, BasicGetOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection, ConnectionProperties, PublisherConfirm};

use super::{Broker, in_time};

pub fn persistent() -> BasicProperties {
    BasicProperties::default().with_delivery_mode(2)
}

pub async fn connect(url: &str) -> lapin::Result<Client> {
    let connection = in_time(Connection::connect(url, ConnectionProperties::default())).await?;
    let channel = connection.create_channel().await?;
    channel.confirm_select(Default::default()).await?;
    Ok(Client { connection, channel })
}

impl Broker {
    pub async fn connect(&self) -> Client {
        connect(&self.amqp_url()).await.unwrap()
    }
}

pub struct Client {
    pub connection: Connection,
    pub channel: Channel,
}

impl Client {
    /// Declares a durable queue.
    pub async fn declare(&self, queue: &str, arguments: &[(&str, AMQPValue)]) {
        let mut table = FieldTable::default();
        for (name, value) in arguments {
            table.insert((*name).into(), value.clone());
        }
        in_time(self.channel.queue_declare(queue.into(), QueueDeclareOptions::durable(), table))
            .await
            .unwrap();
    }

    /// The number of ready messages.
    pub async fn count(&self, queue: &str) -> u32 {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        let declared = self.channel.queue_declare(queue.into(), passive, FieldTable::default());
        in_time(declared).await.unwrap().message_count()
    }

    /// Sends a message straight to a queue, and does not wait for its confirm.
    pub async fn send(
        &self,
        queue: &str,
        body: impl AsRef<[u8]>,
        properties: BasicProperties,
    ) -> lapin::Result<PublisherConfirm> {
        let (options, body) = (Default::default(), body.as_ref());
        in_time(self.channel.basic_publish("".into(), queue.into(), options, body, properties)).await
    }

    /// Sends the messages, and waits until all are acked.
    pub async fn publish(
        &self,
        queue: &str,
        properties: BasicProperties,
        bodies: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) {
        let mut confirms = Vec::new();
        for body in bodies {
            confirms.push(self.send(queue, body, properties.clone()).await.unwrap());
        }
        for confirm in confirms {
            assert!(in_time(confirm).await.unwrap().is_ack());
        }
    }

    /// Consumes all that is ready, and gives the bodies without their padding.
    pub async fn drain(&self, queue: &str) -> Vec<String> {
        self.take(queue, self.count(queue).await as usize).await
    }

    /// Takes all that is ready, and gives the `redelivered` flags.
    pub async fn drain_flags(&self, queue: &str) -> Vec<bool> {
        let (mut flags, options) = (Vec::new(), BasicGetOptions::default());
        while let Some(message) = in_time(self.channel.basic_get(queue.into(), options)).await.unwrap() {
            flags.push(message.delivery.redelivered);
            message.delivery.ack(Default::default()).await.unwrap();
        }
        flags
    }

    /// As `drain`, but waits for this many.
    pub async fn take(&self, queue: &str, count: usize) -> Vec<String> {
        let options = BasicConsumeOptions { no_ack: true, ..Default::default() };
        let consumer =
            self.channel.basic_consume(queue.into(), "drain".into(), options, FieldTable::default());
        let deliveries = consumer.await.unwrap().take(count).map(Result::unwrap);
        let bodies =
            deliveries.map(|delivery| String::from_utf8_lossy(delivery.data.trim_ascii_end()).into());
        let bodies = in_time(bodies.collect()).await;
        self.channel.basic_cancel("drain".into(), Default::default()).await.unwrap();
        bodies
    }
}
