//! A bare socket, for what no well-made client would send, or leave out.

use std::io::{Read, Write};
use std::net::TcpStream;

use leveret_amqp::frame::{self, Frame};
use leveret_amqp::method::{ChannelOpen, ConnectionOpen, ConnectionStartOk, ConnectionTuneOk};
use leveret_amqp::{LongString, Method, WriteMethod};

use super::{Broker, PATIENCE};

const FRAME_MAX: u32 = 131_072;

pub fn written(method: impl WriteMethod, channel: u16) -> Vec<u8> {
    let mut bytes = Vec::new();
    method.write(&mut bytes, channel);
    bytes
}

pub struct Wire(TcpStream);

impl Wire {
    pub fn connect(broker: &Broker) -> Self {
        let socket = TcpStream::connect(broker.address("AMQP")).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(socket)
    }

    /// Logs in as `guest`, and opens channel 1. It is all one write, so no heartbeat can be missed in it.
    pub fn open(broker: &Broker, heartbeat: u16) -> Self {
        let (mut wire, mut bytes) = (Self::connect(broker), frame::PROTOCOL_HEADER.to_vec());
        let response = LongString(b"\0guest\0guest");
        ConnectionStartOk { mechanism: b"PLAIN", response, ..Default::default() }.write(&mut bytes, 0);
        ConnectionTuneOk { channel_max: 10, frame_max: FRAME_MAX, heartbeat }.write(&mut bytes, 0);
        ConnectionOpen { virtual_host: b"/", ..Default::default() }.write(&mut bytes, 0);
        ChannelOpen::default().write(&mut bytes, 1);
        wire.write(&bytes);
        wire.wait_for(|method| matches!(method, Method::ChannelOpenOk(_)).then_some(()));
        wire
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).unwrap();
    }

    /// On channel 1.
    pub fn send(&mut self, method: impl WriteMethod) {
        self.write(&written(method, 1));
    }

    /// Passes over frames until `pick` takes a method.
    pub fn wait_for<T>(&mut self, pick: impl Fn(Method<'_>) -> Option<T>) -> T {
        loop {
            let mut bytes = vec![0; frame::OVERHEAD];
            self.0.read_exact(&mut bytes).unwrap();
            bytes.resize(frame::announced_size(&bytes).unwrap(), 0);
            self.0.read_exact(&mut bytes[frame::OVERHEAD..]).unwrap();
            let frame = Frame::parse(&bytes, FRAME_MAX).unwrap().unwrap();
            if frame.kind == frame::TYPE_METHOD
                && let Some(picked) = pick(Method::parse(frame.payload).unwrap())
            {
                return picked;
            }
        }
    }

    /// All that comes until the broker closes the socket.
    pub fn rest(mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.0.read_to_end(&mut bytes).unwrap();
        bytes
    }
}
