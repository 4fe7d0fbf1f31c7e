//! What the event loop needs of a protocol whose messages are converted as they are published.

use std::fmt::Debug;

use crate::client::TlsDetails;
use crate::event::Event;
use crate::input_list::InputList;
use crate::outbound::Outbound;
use crate::request::Request;
use crate::time::Time;

/// How a connection is kept alive. A 0 turns that half off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Heartbeats {
    /// The client must get something at least this often.
    pub send_ms: u64,
    /// The client is dead after a silence of this length.
    pub timeout_ms: u64,
    /// The client waits for the heartbeat frame itself, so other output is no substitute.
    pub is_frame_awaited: bool,
}

/// One connection's state machine. It does no I/O, and no input makes it panic.
///
/// It writes only in `encode`. To answer a frame by itself it asks for an `Echo`, so the answer keeps its place
/// among the engine's.
pub trait ProtocolConnection: Debug + Send {
    /// Called once, before the first `decode`, if the connection has TLS. `server_name` is what the client dialled.
    fn set_tls(&mut self, details: TlsDetails, server_name: Option<&str>);

    /// `bytes` begins with what the last call has left unused. Returns how many it has used.
    fn decode(&mut self, bytes: &[u8], now: Time, inputs: &mut InputList) -> usize;

    /// False while it must have a reply from the engine before it can go on. It keeps the rest of the last read, and
    /// takes that up in its follow-ups. The socket is not read meanwhile, so its end is not noticed either.
    fn wants_input(&self) -> bool {
        true
    }

    /// How many bytes `decode` needs to get any further with those that it has left unused, if that is known.
    fn awaited_bytes(&self, unused: &[u8]) -> Option<usize>;

    /// Appends the frames for the events.
    fn encode(&mut self, events: &[Event], now: Time, out: &mut Outbound);

    /// Whether `encode` has led to requests, such as the second step of a subscription.
    fn has_follow_ups(&self) -> bool;

    /// They go to the engine before any further input is decoded.
    fn take_follow_ups(&mut self, now: Time, inputs: &mut InputList);

    /// The default until they are agreed. After that, only `encode` changes them.
    fn heartbeats(&self) -> Heartbeats;

    fn heartbeat_frame(&self) -> &'static [u8];

    /// The request that tells a client that it has been silent too long, and closes its connection.
    fn time_out(&mut self) -> Request<'static>;

    /// The memory that it keeps for the client: parts of messages, open transactions, and output that must wait.
    fn held_bytes(&self) -> usize;

    /// There will be no more calls of `decode`, so it frees what it holds of the client's input.
    fn abandon_input(&mut self);

    /// Whether the client has asked to close, and so is to be given a moment to close its socket first.
    fn is_closed_by_client(&self) -> bool;
}
