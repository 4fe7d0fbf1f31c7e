//! A client's connection, with one channel.

use std::net::Ipv4Addr;

use leveret_amqp091::method::{
    BasicPublish, ChannelOpen, ConnectionOpen, ConnectionStartOk, ConnectionTuneOk,
};
use leveret_amqp091::{LongString, Settings, WriteMethod, frame};
use leveret_engine::Engine;
use leveret_testkit::Socket;

use crate::lanes::VHOST;
use crate::message::Message;

const CHANNEL: u16 = 1;
const FRAME_MAX: u32 = 16 << 10;

pub struct Connection {
    pub socket: Socket,
}

impl Connection {
    pub fn open(engine: &mut Engine) -> Self {
        let mut socket = Socket::connect(engine, (Ipv4Addr::LOCALHOST, 50_000).into(), Settings::default());
        let (out, response) = (&mut socket.input, LongString(b"\0guest\0guest"));
        ConnectionStartOk { mechanism: b"PLAIN", response, locale: b"en_US", ..Default::default() }
            .write(out, 0);
        ConnectionTuneOk { frame_max: FRAME_MAX, ..Default::default() }.write(out, 0);
        ConnectionOpen { virtual_host: VHOST.as_bytes(), ..Default::default() }.write(out, 0);
        ChannelOpen::default().write(out, CHANNEL);
        Self { socket }
    }

    pub fn send(&mut self, method: impl WriteMethod) {
        method.write(&mut self.socket.input, CHANNEL);
    }

    pub fn publish(&mut self, message: &Message) {
        let properties = message.with_properties(|properties| properties.encode());
        self.publish_bytes(message.route.exchange, message.route.key, &properties, &message.body);
    }

    pub fn publish_bytes(&mut self, exchange: &str, key: &str, properties: &[u8], body: &[u8]) {
        self.send(BasicPublish {
            exchange: exchange.as_bytes(),
            routing_key: key.as_bytes(),
            ..Default::default()
        });
        frame::write_content_header(&mut self.socket.input, CHANNEL, properties, body.len());
        frame::write_body(&mut self.socket.input, CHANNEL, body, FRAME_MAX);
    }
}
