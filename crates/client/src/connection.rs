//! A connection with one channel.

use std::time::Duration;

use leveret_amqp091::method::{ChannelCloseOk, ChannelOpen, ConnectionClose, ConnectionCloseOk};
use leveret_amqp091::{WriteMethod, frame};
use leveret_model::{Reply, SessionRequest, SourceId, StoredPublish};
use tokio::time::timeout;

use crate::confirms::Confirms;
use crate::decoder::{Decoder, Received};
use crate::handshake::{self, Opened};
use crate::requests::{self, CHANNEL};
use crate::socket::{self, CLOSE_TIMEOUT, Heartbeats, REPLY_TIMEOUT, SocketTask};
use crate::{Error, Event, Server, Uri};

const REPLY_SUCCESS: u16 = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Client,
    /// It uses Leveret's extension for links, if the other broker has that. Each publish then needs an id.
    Link,
}

/// [`Self::request`] and [`Self::publish`] only gather frames. [`Self::flush`] sends them, and so does each wait.
/// Nothing bounds them but the caller. Dropping the connection closes its socket at once.
pub struct Connection {
    server: Server,
    frame_max: u32,
    out: Vec<u8>,
    socket: SocketTask<Vec<Received>>,
    events: Vec<Event>,
    /// It is reported once the events before it have been taken.
    failure: Option<Error>,
    confirms: Confirms,
}

impl Connection {
    /// `name` is what the other broker's operators see.
    pub async fn open(uri: &Uri, name: &str, purpose: Purpose) -> Result<Self, Error> {
        let opening = async {
            let mut socket = socket::connect(uri).await?;
            handshake::open(&mut socket, uri, name, purpose).await.map(|opened| (socket, opened))
        };
        let timed_out = |_| Error::TimedOut(uri.connection_timeout.as_secs());
        let (socket, Opened { server, frame_max, input }) =
            timeout(uri.connection_timeout, opening).await.map_err(timed_out)??;
        let (mut decoder, heartbeat) =
            (Decoder::new(frame_max), Duration::from_secs(uri.heartbeat_seconds.into()));
        let heartbeats =
            Heartbeats { frame: frame::HEARTBEAT, interval: heartbeat / 2, silence: 2 * heartbeat };
        let socket = SocketTask::spawn(socket, input, heartbeats, move |input| {
            let mut received = Vec::new();
            let outcome = decoder.decode(input, &mut received);
            (received, outcome)
        });
        let (out, events, failure, confirms) = Default::default();
        let mut connection = Self { server, frame_max, out, socket, events, failure, confirms };
        connection.reopen_channel().await?;
        Ok(connection)
    }

    pub fn server(&self) -> &Server {
        &self.server
    }

    /// After `Error::ChannelClosed`. The new channel has no consumers, credit or confirms, and counts from 1 again.
    pub async fn reopen_channel(&mut self) -> Result<(), Error> {
        self.failure.take_if(|failure| failure.channel_code().is_some());
        (self.events, self.confirms) = Default::default();
        ChannelOpen::default().write(&mut self.out, CHANNEL);
        self.reply().await.map(drop)
    }

    /// For declarations, bindings, deletions, consumers, credit, settlements and confirms. A settlement and
    /// `LinkRequest::Forget` have no reply, and that of any other request comes as an event. A `Get` brings a delivery
    /// or nothing.
    pub fn request(&mut self, request: &SessionRequest) -> Result<(), Error> {
        requests::write(&mut self.out, request)
    }

    /// As `request`, and waits for the reply. No other may be outstanding. Events that come meanwhile are kept.
    pub async fn ask(&mut self, request: &SessionRequest) -> Result<Reply, Error> {
        self.request(request)?;
        self.reply().await
    }

    /// The channel must have confirms. `id` is left out unless the broker takes link requests.
    pub fn publish(&mut self, publish: &StoredPublish, id: SourceId) -> Result<(), Error> {
        let id = self.server.takes_link_requests.then_some(id);
        requests::write_publish(&mut self.out, &publish.publish(), id, self.frame_max)?;
        if id.is_none() {
            self.confirms.published(publish.message.clone());
        }
        Ok(())
    }

    pub fn flush(&mut self) {
        self.socket.send(&mut self.out);
    }

    /// At least one. None is lost if the future is dropped.
    pub async fn next_events(&mut self) -> Result<Vec<Event>, Error> {
        self.flush();
        while self.events.is_empty() {
            self.receive().await?;
        }
        Ok(std::mem::take(&mut self.events))
    }

    /// Returns once the broker has carried out all requests, or has had its time for that.
    pub async fn close(mut self) {
        self.failure.take_if(|failure| failure.channel_code().is_some());
        ConnectionClose { reply_code: REPLY_SUCCESS, ..Default::default() }.write(&mut self.out, 0);
        self.flush();
        let drain = async {
            while self.receive().await.is_ok() {
                self.events.clear();
            }
        };
        _ = timeout(CLOSE_TIMEOUT, drain).await;
    }

    async fn reply(&mut self) -> Result<Reply, Error> {
        self.flush();
        let wait = async {
            let mut seen = 0;
            loop {
                let mut replies = self.events.extract_if(seen.., |event| matches!(event, Event::Reply(_)));
                if let Some(Event::Reply(reply)) = replies.next() {
                    return Ok(reply);
                }
                drop(replies);
                seen = self.events.len();
                self.receive().await?;
            }
        };
        timeout(REPLY_TIMEOUT, wait).await.map_err(|_| Error::TimedOut(REPLY_TIMEOUT.as_secs()))?
    }

    async fn receive(&mut self) -> Result<(), Error> {
        self.failure.clone().map_or(Ok(()), Err)?;
        for received in self.socket.receive().await? {
            match received {
                Received::Event(event) => self.events.push(event),
                Received::Returned(message) => self.confirms.returned(&message),
                Received::Answer { tag, multiple, is_ack } => {
                    self.confirms.answered(tag, multiple, is_ack, &mut self.events)
                }
                Received::Closed(error) => self.answer_close(error),
            }
        }
        Ok(())
    }

    fn answer_close(&mut self, error: Error) {
        match error {
            Error::ChannelClosed { .. } => ChannelCloseOk {}.write(&mut self.out, CHANNEL),
            Error::ConnectionClosed { .. } => ConnectionCloseOk {}.write(&mut self.out, 0),
            _ => {}
        }
        self.flush();
        self.failure.get_or_insert(error);
    }
}
