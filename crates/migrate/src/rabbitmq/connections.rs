//! The connections to RabbitMQ.
//!
//! Every run reads a given queue through the same one of a virtual host's *slots*, and the connection of a slot owns an
//! exclusive queue as its lock. RabbitMQ frees that only when the connection ends, which also gives back what it held.
//! So no run, and no new connection of this one, can read past messages that an earlier one still holds.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

use leveret_client::{Connection, Purpose, Server, Uri};
use leveret_model::{QueueDeclaration, SessionRequest};
use tokio::sync::Mutex;

use super::address::STREAM_ADVICE;
use super::management::{CONNECTION_NAME, QueueName};
use super::stream_protocol::StreamConnection;
use crate::error::Error;

/// It decides which lock guards which queue, so it never changes.
const SLOTS: u32 = 4;

pub(crate) fn lock_names() -> impl Iterator<Item = String> {
    (0..SLOTS).map(lock_name)
}

fn lock_name(slot: u32) -> String {
    format!("leveret-migrate.{slot}")
}

pub(crate) struct Slot {
    uri: Uri,
    number: u32,
    connection: Option<Connection>,
    stream_uri: Option<Uri>,
    stream_connection: Option<StreamConnection>,
    /// It tells one of its AMQP connections from the next.
    opened_at: Instant,
}

impl Slot {
    pub fn opened_at(&self) -> Instant {
        self.opened_at
    }

    pub async fn connection(&mut self) -> Result<&mut Connection, Error> {
        if self.connection.is_none() {
            let mut connection = Connection::open(&self.uri, CONNECTION_NAME, Purpose::Client).await?;
            let name = lock_name(self.number).as_str().into();
            let lock = QueueDeclaration { name, exclusive: true, ..QueueDeclaration::default() };
            if let Err(error) = connection.ask(&SessionRequest::DeclareQueue(lock.into())).await {
                connection.close().await;
                let is_locked = error.channel_code() == Some(leveret_client::Error::LOCKED);
                return Err(if is_locked { Error::Locked } else { error.into() });
            }
            (self.connection, self.opened_at) = (Some(connection), Instant::now());
        }
        Ok(self.connection.as_mut().expect("it has just been opened"))
    }

    /// `None` if streams are read through AMQP.
    pub async fn stream_connection(&mut self) -> Result<Option<&mut StreamConnection>, Error> {
        if let Some(uri) = self.stream_uri.as_ref().filter(|_| self.stream_connection.is_none()) {
            self.stream_connection = Some(StreamConnection::open(uri).await?);
        }
        Ok(self.stream_connection.as_mut())
    }

    /// Gives back what it holds, to the head of its queue. A quorum queue may put a nacked message at the tail.
    pub async fn close(&mut self) {
        if let Some(connection) = self.connection.take() {
            connection.close().await;
        }
        if let Some(connection) = self.stream_connection.take() {
            connection.close().await;
        }
    }
}

pub(crate) struct Connections {
    uri: Uri,
    stream_uri: Option<Uri>,
    slots: RefCell<HashMap<(String, u32), SharedSlot>>,
}

pub(crate) type SharedSlot = Rc<Mutex<Slot>>;

fn within(uri: &Uri, vhost: &str) -> Uri {
    let mut uri = uri.clone();
    uri.vhost = vhost.into();
    uri
}

/// Behind a proxy or a container's ports, a port that RabbitMQ lists may lead to another broker.
fn check_identity(server: &Server, cluster_name: &str, uri: &Uri, option: &str) -> Result<(), Error> {
    if server.product == "Leveret" || server.cluster_name != cluster_name {
        return Err(Error::Refused(format!(
            "the port {} leads to {} '{}', and not to the RabbitMQ of the management API. Name the right one with {option}",
            uri.port, server.product, server.cluster_name
        )));
    }
    Ok(())
}

impl Connections {
    pub fn new(uri: Uri, stream_uri: Option<Uri>) -> Self {
        Self { uri, stream_uri, slots: RefCell::default() }
    }

    /// Without a login or a virtual host.
    pub fn place(&self) -> String {
        self.uri.to_string()
    }

    pub fn has_stream_protocol(&self) -> bool {
        self.stream_uri.is_some()
    }

    pub fn slot_of(&self, queue: &QueueName) -> SharedSlot {
        let number = crc32fast::hash(queue.name.as_bytes()) % SLOTS;
        let new = || {
            let (uri, stream_uri) = (
                within(&self.uri, &queue.vhost),
                self.stream_uri.as_ref().map(|it| within(it, &queue.vhost)),
            );
            Rc::new(Mutex::new(Slot {
                uri,
                number,
                connection: None,
                stream_uri,
                stream_connection: None,
                opened_at: Instant::now(),
            }))
        };
        Rc::clone(self.slots.borrow_mut().entry((queue.vhost.clone(), number)).or_insert_with(new))
    }

    /// How many are open to each virtual host. One that is in use counts as one.
    pub fn counts(&self) -> HashMap<String, usize> {
        let mut counts = HashMap::new();
        for ((vhost, _), slot) in self.slots.borrow().iter() {
            let open = |it: &Slot| {
                usize::from(it.connection.is_some()) + usize::from(it.stream_connection.is_some())
            };
            *counts.entry(vhost.clone()).or_default() += slot.try_lock().map_or(1, |slot| open(&slot));
        }
        counts
    }

    /// Logs in and out.
    pub async fn check(&self, vhost: &str, cluster_name: &str) -> Result<(), Error> {
        let opened = Connection::open(&within(&self.uri, vhost), CONNECTION_NAME, Purpose::Client).await;
        let connection = opened.map_err(|cause| {
            let advice = match cause {
                leveret_client::Error::ConnectionClosed { .. } => {
                    "Give the user permissions there, or choose with --vhost"
                }
                _ => "If RabbitMQ takes AMQP elsewhere, say where with --amqp",
            };
            Error::Refused(format!(
                "cannot open the virtual host '{vhost}' at {}: {cause}. {advice}",
                self.uri
            ))
        })?;
        let identity = check_identity(connection.server(), cluster_name, &self.uri, "--amqp");
        connection.close().await;
        identity
    }

    /// The same with the stream protocol, if that is used.
    pub async fn check_streams(&self, vhost: &str, cluster_name: &str) -> Result<(), Error> {
        let Some(uri) = &self.stream_uri else { return Ok(()) };
        let connection = StreamConnection::open(&within(uri, vhost)).await.map_err(|cause| {
            Error::Refused(format!("cannot read streams at the port {}: {cause}. {STREAM_ADVICE}", uri.port))
        })?;
        let identity = check_identity(&connection.server, cluster_name, uri, "--stream");
        connection.close().await;
        identity
    }

    pub async fn close_all(&self) {
        for slot in self.slots.take().into_values() {
            slot.lock().await.close().await;
        }
    }
}
