//! The seam between the event loop and the protocols. A listener has a [`Service`], which gives each of its
//! connections a [`ClientProtocol`]. The loop knows no more of a protocol than that trait.

mod adapter;
mod amqp091;
mod stream;
mod websocket;

use std::fmt::Debug;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use leveret_model::{Event, Heartbeats, Input, InputList, Outbound, Request, Time, TlsDetails};

use self::adapter::Adapter;
pub(crate) use self::stream::Advertised;
pub(crate) use self::websocket::WebService;
use self::websocket::WebSocket;

/// What a listener speaks, and with which settings.
#[derive(Clone, Debug)]
pub(crate) enum Service {
    Amqp(Arc<leveret_amqp091::Settings>, Arc<leveret_amqp10::Settings>),
    Stream(Arc<leveret_stream::Settings>, Arc<Advertised>),
    Mqtt(Arc<leveret_mqtt::Settings>),
    Stomp(Arc<leveret_stomp::Settings>),
    WebAmqp(Arc<leveret_amqp10::Settings>, Arc<WebService>),
    WebMqtt(Arc<leveret_mqtt::Settings>, Arc<WebService>),
    WebStomp(Arc<leveret_stomp::Settings>, Arc<WebService>),
}

impl Service {
    /// `local` is the address that the client has reached.
    pub fn accept(&self, local: SocketAddr) -> Box<dyn ClientProtocol> {
        match self.clone() {
            Self::Amqp(settings, amqp10) => Box::new(amqp091::Amqp091::new(&settings, amqp10)),
            Self::Stream(settings, advertised) => {
                Box::new(stream::Stream::new(&settings, &advertised, local))
            }
            Self::Mqtt(settings) => Box::new(Adapter(leveret_mqtt::Connection::new(settings, false))),
            Self::Stomp(settings) => Box::new(Adapter(leveret_stomp::Connection::new(settings, false))),
            Self::WebAmqp(settings, web) => {
                WebSocket::around(leveret_amqp10::Connection::new(settings, true), web)
            }
            Self::WebMqtt(settings, web) => {
                WebSocket::around(leveret_mqtt::Connection::new(settings, true), web)
            }
            Self::WebStomp(settings, web) => {
                WebSocket::around(leveret_stomp::Connection::new(settings, true), web)
            }
        }
    }
}

/// One connection's protocol. It is called once for a read or a list of events, never for a single message.
pub(crate) trait ClientProtocol: Debug + Send {
    /// Looks at the client's first bytes. It is called before all else, and again for as long as it wants more.
    fn recognize(&self, _opening: &[u8]) -> Recognized {
        Recognized::This
    }

    /// Called once, before the first `decode`, if the connection has TLS. `server_name` is what the client dialled.
    fn set_tls(&mut self, details: TlsDetails, server_name: Option<&str>);

    /// `bytes` begins with what the last call has left unused. `now` is the engine's time.
    fn decode<'a>(&mut self, bytes: &'a [u8], scratch: &'a mut Scratch, now: Time) -> Decoded<'a>;

    /// False while it waits for a reply from the engine. Its socket is not read meanwhile.
    fn wants_input(&self) -> bool {
        true
    }

    /// How many bytes `decode` needs to get any further with those that it has left unused, if that is known.
    fn awaited_bytes(&self, unused: &[u8]) -> Option<usize>;

    /// Appends the frames for the events. `event_bytes` is what the engine counts for them. Returns how much more
    /// than that must be counted as the connection's memory until the socket has taken them.
    fn encode(&mut self, events: &[Event], event_bytes: usize, now: Time, out: &mut Outbound) -> usize;

    /// Whether `encode` has led to requests.
    fn has_follow_ups(&self) -> bool {
        false
    }

    fn take_follow_ups<'a>(&mut self, _: &'a mut Scratch, _now: Time) -> Vec<Input<'a>> {
        Vec::new()
    }

    /// Whether it has something to send that stands for no event, such as a WebSocket's pong.
    fn has_own_output(&self) -> bool {
        false
    }

    /// Called once the socket has taken all else.
    fn take_own_output(&mut self) -> Bytes {
        Bytes::new()
    }

    /// The default until they are agreed. They do not change after that.
    fn heartbeats(&self) -> Heartbeats;

    fn heartbeat_frame(&self) -> Bytes;

    /// The request that closes a client that has been silent too long. Without one, the socket is just closed.
    fn time_out(&mut self) -> Option<Request<'static>> {
        None
    }

    /// The memory that it keeps for the client.
    fn held_bytes(&self) -> usize;

    /// There will be no more calls of `decode` or `take_follow_ups`.
    fn abandon_input(&mut self) {}

    /// The socket is to be closed after what has been encoded, and the output of its own.
    fn close(&mut self) {}

    fn is_closed_by_client(&self) -> bool;

    /// The socket is to be closed after what has been encoded, though the engine has not said so.
    fn wants_close(&self) -> bool {
        false
    }
}

/// Which protocol a client has opened with.
pub(crate) enum Recognized {
    NotYet,
    This,
    Other(Box<dyn ClientProtocol>),
}

/// What the protocols of one thread use for a read, and need not keep until the next.
#[derive(Debug, Default)]
pub(crate) struct Scratch {
    amqp091: leveret_amqp091::Commands,
    inputs: InputList,
    /// A WebSocket's data, without its frames.
    payload: Vec<u8>,
}

impl Scratch {
    /// To be called once the inputs have been submitted.
    pub fn clear(&mut self) {
        self.inputs.clear();
    }
}

pub(crate) enum Decoded<'a> {
    Inputs {
        used_bytes: usize,
        inputs: Vec<Input<'a>>,
    },
    /// The client has opened with another protocol. It gets `reply` and is closed, and the engine logs `cause`.
    Foreign {
        reply: &'static [u8],
        cause: &'static str,
    },
}

impl Decoded<'_> {
    pub const NOTHING: Self = Self::Inputs { used_bytes: 0, inputs: Vec::new() };
}

/// In AMQP 0-9-1 and the stream protocol, one interval serves both ways, and a client may miss one heartbeat.
fn symmetric_heartbeats(interval_seconds: u16) -> Heartbeats {
    let send_ms = u64::from(interval_seconds) * 1000;
    Heartbeats { send_ms, timeout_ms: 2 * send_ms, is_frame_awaited: false }
}
