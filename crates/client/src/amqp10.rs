//! A connection of AMQP 1.0 with one link, which takes the same requests as one of 0-9-1.

use bytes::{Buf, BytesMut};
use leveret_amqp10::{Client, ClientEvent, ClientOptions, SendOutcome};
use leveret_convert::amqp10::{Sections, Value};
use leveret_convert::{Amqp10Decoder, write_amqp10};
use leveret_model::{
    DeliveryTag, Disposition, Envelope, Message, Name, PublishOutcome, Reply, STREAM_OFFSET, SessionRequest,
    StoredPublish, Time,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Duration, timeout};

use crate::socket::{self, CLOSE_TIMEOUT, Heartbeats, REPLY_TIMEOUT, Socket, SocketTask};
use crate::{Delivery, Error, Event, Uri};

/// What fits a frame of AMQP 0-9-1 at its usual size.
const MAX_PROPERTIES_BYTES: usize = 128_000;

/// `Subscribe` attaches its link as a receiver, and `EnableConfirms` as a sender. It declares and counts nothing.
pub struct Amqp10Connection {
    client: Client,
    socket: SocketTask<BytesMut>,
    /// The beginning of a frame.
    input: BytesMut,
    link_name: String,
    address: Name,
    credit: u32,
    decoder: Amqp10Decoder,
    events: Vec<Event>,
    /// It is reported once the events before it have been taken.
    failure: Option<Error>,
}

impl Amqp10Connection {
    pub async fn open(uri: &Uri, name: &str, address: &Name) -> Result<Self, Error> {
        // A broker may take a link with a known name for the old one, which it has not yet found dead.
        let link_name = format!("{name} {:016x}", getrandom::u64().map_err(std::io::Error::from)?);
        let (mechanism, response) = match &uri.user {
            _ if uri.logs_in_by_certificate => ("EXTERNAL", Vec::new()),
            Some(user) if !uri.logs_in_anonymously => {
                ("PLAIN", [&[], &**user, uri.password.as_deref().unwrap_or_default()].join(&0))
            }
            _ => ("ANONYMOUS", Vec::new()),
        };
        let silence = 2 * Duration::from_secs(uri.heartbeat_seconds.into());
        let mut client = Client::new(ClientOptions {
            container_id: uri.container_id.clone().unwrap_or_else(|| link_name.clone()),
            hostname: uri.hostname.clone().or(uri.host.clone()).unwrap_or_default(),
            mechanism,
            response,
            idle_timeout_ms: (silence / 2).as_millis() as u32,
        });
        let mut input = BytesMut::new();
        let opening = async {
            let mut socket = socket::connect(uri).await?;
            handshake(&mut socket, &mut client, &mut input).await.map(|idle_timeout| (socket, idle_timeout))
        };
        let timed_out = |_| Error::TimedOut(uri.connection_timeout.as_secs());
        let (socket, idle_timeout) = timeout(uri.connection_timeout, opening).await.map_err(timed_out)??;
        let heartbeats = Heartbeats { frame: Client::HEARTBEAT, interval: idle_timeout / 2, silence };
        let socket = SocketTask::spawn(socket, BytesMut::new(), heartbeats, |input| (input.split(), Ok(())));
        let (decoder, events, failure) = Default::default();
        Ok(Self {
            client,
            socket,
            input,
            link_name,
            address: address.clone(),
            credit: 1,
            decoder,
            events,
            failure,
        })
    }

    pub fn request(&mut self, request: &SessionRequest) {
        match *request {
            SessionRequest::Subscribe(ref subscription) => {
                let offset = subscription.arguments.table().get(STREAM_OFFSET);
                let offset = offset
                    .and_then(|it| it.as_integer().map(Value::Long).or(it.as_text().map(Value::String)));
                self.client.attach(&self.link_name, &self.address, Some(self.credit), offset)
            }
            SessionRequest::EnableConfirms => self.client.attach(&self.link_name, &self.address, None, None),
            SessionRequest::Settle(range, Disposition::Accepted) => self.client.accept(range),
            SessionRequest::SetCredit(_, credit) => {
                self.credit = credit.0;
                self.events.push(Event::Reply(Reply::Done));
            }
            _ => self.events.push(Event::Reply(Reply::Done)),
        }
    }

    /// It drops any events before the reply.
    pub async fn ask(&mut self, request: &SessionRequest) -> Result<Reply, Error> {
        self.request(request);
        let wait = async {
            while !self.next_events().await?.iter().any(|event| matches!(event, Event::Reply(_))) {}
            Ok(Reply::Done)
        };
        timeout(REPLY_TIMEOUT, wait).await.map_err(|_| Error::TimedOut(REPLY_TIMEOUT.as_secs()))?
    }

    pub fn publish(&mut self, publish: &StoredPublish) {
        let mut payload = Vec::new();
        write_amqp10(&publish.message.envelope(), &mut payload);
        self.client.send(payload);
    }

    pub fn flush(&mut self) {
        self.socket.send(&mut self.client.out);
    }

    /// At least one. None is lost if the future is dropped.
    pub async fn next_events(&mut self) -> Result<Vec<Event>, Error> {
        loop {
            self.flush();
            if !self.events.is_empty() {
                return Ok(std::mem::take(&mut self.events));
            }
            self.failure.clone().map_or(Ok(()), Err)?;
            let bytes = self.socket.receive().await?;
            self.input.unsplit(bytes);
            let (received, outcome) = receive(&mut self.client, &mut self.input);
            self.failure = received.into_iter().try_for_each(|event| self.on_event(event)).and(outcome).err();
        }
    }

    /// Returns once the broker has answered, and so has seen all settlements, or has had its time for that.
    pub async fn close(mut self) {
        self.client.close();
        _ = timeout(CLOSE_TIMEOUT, async { while self.next_events().await.is_ok() {} }).await;
    }

    fn on_event(&mut self, event: ClientEvent) -> Result<(), Error> {
        let event = match event {
            ClientEvent::Opened { .. } | ClientEvent::Attached => Event::Reply(Reply::Done),
            ClientEvent::Delivery { number, payload } => {
                let message = self.message_of(&payload)?;
                Event::Deliver(Delivery { tag: DeliveryTag(number), redelivered: false, message, id: None })
            }
            ClientEvent::Settled(numbers, _) if numbers.is_empty() => return Ok(()),
            ClientEvent::Settled(numbers, outcome) => {
                let outcome = match outcome {
                    SendOutcome::Accepted => PublishOutcome::Routed,
                    SendOutcome::Released => PublishOutcome::Unroutable,
                    SendOutcome::Refused => PublishOutcome::Refused,
                };
                Event::Confirm { last: *numbers.end(), count: numbers.end() - numbers.start() + 1, outcome }
            }
        };
        self.events.push(event);
        Ok(())
    }

    /// It keeps its own bytes, and has the route that RabbitMQ or Leveret has noted in it.
    fn message_of(&mut self, payload: &[u8]) -> Result<Message, Error> {
        let unreadable = |cause| Error::Unsupported(format!("a message cannot be taken: {cause}"));
        let decoded = self.decoder.decode(payload, MAX_PROPERTIES_BYTES).map_err(unreadable)?;
        let noted = |name| Sections::leading(payload).message_annotations.get(name).and_then(Value::as_text);
        let routing_key = noted("x-routing-key").or(decoded.subject).unwrap_or_default();
        let envelope: Envelope<'_> =
            decoded.publish(noted("x-exchange").unwrap_or_default(), routing_key).envelope;
        Ok(Message::new(&envelope, Time::default(), &mut BytesMut::new()))
    }
}

fn receive(client: &mut Client, input: &mut BytesMut) -> (Vec<ClientEvent>, Result<(), Error>) {
    let (mut rest, mut events) = (&input[..], Vec::new());
    let outcome = client.receive(&mut rest, &mut events).map_err(Error::Amqp10);
    input.advance(input.len() - rest.len());
    (events, outcome)
}

/// Returns the time within which the broker wants a frame.
async fn handshake(
    socket: &mut Socket,
    client: &mut Client,
    input: &mut BytesMut,
) -> Result<Duration, Error> {
    loop {
        socket.write_all(&std::mem::take(&mut client.out)).await?;
        socket.flush().await?;
        if socket.read_buf(input).await? == 0 {
            return Err(Error::SocketClosed);
        }
        let (events, outcome) = receive(client, input);
        outcome?;
        if let Some(&ClientEvent::Opened { idle_timeout_ms }) = events.first() {
            return Ok(Duration::from_millis(idle_timeout_ms.into()));
        }
    }
}
