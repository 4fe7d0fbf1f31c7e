//! The seam between the event loop and the protocols. A listener has a [`Service`], which gives each of its
//! connections a [`ClientProtocol`]. The loop knows no more of a protocol than that trait.

mod amqp091;
mod stream;

use std::fmt::Debug;
use std::net::SocketAddr;
use std::sync::Arc;

use leveret_model::{Event, Input, Outbound, Time, TlsDetails};

pub(crate) use self::stream::Advertised;

/// What a listener speaks, and with which settings.
#[derive(Clone, Debug)]
pub(crate) enum Service {
    Amqp091(Arc<leveret_amqp091::Settings>),
    Stream(Arc<leveret_stream::Settings>, Arc<Advertised>),
}

impl Service {
    /// `local` is the address that the client has reached.
    pub fn accept(&self, local: SocketAddr) -> Box<dyn ClientProtocol> {
        match self {
            Self::Amqp091(settings) => Box::new(amqp091::Amqp091::new(settings)),
            Self::Stream(settings, advertised) => Box::new(stream::Stream::new(settings, advertised, local)),
        }
    }
}

/// One connection's protocol. It is called once for a read or a list of events, never for a single message.
pub(crate) trait ClientProtocol: Debug + Send {
    /// Called once, before the first `decode`, if the connection has TLS. `server_name` is what the client dialled.
    fn set_tls(&mut self, details: TlsDetails, server_name: Option<&str>);

    /// `bytes` begins with what the last call has left unused. `now` is the engine's time.
    fn decode<'a>(&mut self, bytes: &'a [u8], scratch: &'a mut Scratch, now: Time) -> Decoded<'a>;

    /// How many bytes `decode` needs to get any further with those that it has left unused, if that is known.
    fn awaited_bytes(&self, unused: &[u8]) -> Option<usize>;

    /// Appends the frames for the events. `event_bytes` is what the engine counts for them. Returns how much more
    /// than that must be counted as the connection's memory until the socket has taken them.
    fn encode(&mut self, events: &[Event], event_bytes: usize, out: &mut Outbound) -> usize;

    /// 0 until an interval is agreed. It does not change after that.
    fn heartbeat_seconds(&self) -> u16;

    fn heartbeat_frame(&self) -> &'static [u8];

    /// The memory that it keeps of the client's input.
    fn held_bytes(&self) -> usize;

    /// There will be no more calls of `decode`.
    fn abandon_input(&mut self) {}

    fn is_closed_by_client(&self) -> bool;

    /// The socket is to be closed after what has been encoded, though the engine has not said so.
    fn wants_close(&self) -> bool {
        false
    }
}

/// What the protocols of one thread use for a read, and need not keep until the next.
#[derive(Debug, Default)]
pub(crate) struct Scratch {
    amqp091: leveret_amqp091::Commands,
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
