//! A bare socket, for what no well-made client would send, or leave out.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};

use leveret_amqp091::frame::{self, Frame};
use leveret_amqp091::method::{
    BasicPublish, BasicQos, ChannelOpen, ConnectionOpen, ConnectionStartOk, ConnectionTuneOk,
};
use leveret_amqp091::{LongString, Method, WriteMethod};

use super::{Broker, TIMEOUT};

const FRAME_MAX: u32 = 131_072;

pub fn written(method: impl WriteMethod, channel: u16) -> Vec<u8> {
    let mut bytes = Vec::new();
    method.write(&mut bytes, channel);
    bytes
}

/// The frames of a transient message on channel 1.
pub fn message(publish: BasicPublish<'_>, body_bytes: usize) -> Vec<u8> {
    let mut bytes = written(publish, 1);
    frame::write_content_header(&mut bytes, 1, &[0, 0], body_bytes);
    frame::write_body(&mut bytes, 1, &vec![b' '; body_bytes], FRAME_MAX);
    bytes
}

/// The code and the text of a close.
fn refusal(method: Method<'_>) -> Option<(u16, String)> {
    let (code, text) = match method {
        Method::ConnectionClose(close) => (close.reply_code, close.reply_text),
        Method::ChannelClose(close) => (close.reply_code, close.reply_text),
        _ => return None,
    };
    Some((code, String::from_utf8_lossy(text).into()))
}

pub struct Wire(TcpStream);

impl Wire {
    pub fn connect(broker: &Broker) -> Self {
        let socket = TcpStream::connect(broker.address("AMQP")).unwrap();
        socket.set_read_timeout(Some(TIMEOUT)).unwrap();
        socket.set_write_timeout(Some(TIMEOUT)).unwrap();
        Self(socket)
    }

    /// Logs in as `guest`, and opens channel 1.
    pub fn open(broker: &Broker, heartbeat: u16) -> Self {
        Self::try_open(broker, heartbeat).unwrap()
    }

    /// Fails with the broker's close. It is all one write, so no heartbeat can be missed in it.
    pub fn try_open(broker: &Broker, heartbeat: u16) -> Result<Self, (u16, String)> {
        let (mut wire, mut bytes) = (Self::connect(broker), frame::PROTOCOL_HEADER.to_vec());
        let response = LongString(b"\0guest\0guest");
        ConnectionStartOk { mechanism: b"PLAIN", response, ..Default::default() }.write(&mut bytes, 0);
        ConnectionTuneOk { channel_max: 10, frame_max: FRAME_MAX, heartbeat }.write(&mut bytes, 0);
        ConnectionOpen { virtual_host: b"/", ..Default::default() }.write(&mut bytes, 0);
        ChannelOpen::default().write(&mut bytes, 1);
        wire.write(&bytes);
        wire.expect("channel.open-ok").map(|()| wire)
    }

    pub fn own_address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.try_write(bytes).unwrap();
    }

    pub fn try_write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes)
    }

    /// Waits for the method of this name, or for a close.
    pub fn expect(&mut self, name: &str) -> Result<(), (u16, String)> {
        self.wait_for(|method| if method.name() == name { Some(Ok(())) } else { refusal(method).map(Err) })
    }

    /// Waits until the broker has dealt with all that was sent.
    pub fn catch_up(&mut self) -> Result<(), (u16, String)> {
        self.send(BasicQos::default());
        self.expect("basic.qos-ok")
    }

    pub fn wait_for_refusal(&mut self) -> (u16, String) {
        self.wait_for(refusal)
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

    /// Whether the broker has closed its side by now. All that it sent must have been read.
    pub fn has_ended(&self) -> bool {
        self.0.set_nonblocking(true).unwrap();
        let has_ended = matches!(self.0.peek(&mut [0]), Ok(0));
        self.0.set_nonblocking(false).unwrap();
        has_ended
    }

    /// All that comes until the broker closes the socket.
    pub fn rest(mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.0.read_to_end(&mut bytes).unwrap();
        bytes
    }
}
