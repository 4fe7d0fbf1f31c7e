//! A connection from login to close, and how it sends a method and waits for one.

use anyhow::Result;
use leveret_amqp091::method::{
    ChannelClose, ChannelOpen, ConnectionClose, ConnectionOpen, ConnectionStartOk, ConnectionTuneOk,
};
use leveret_amqp091::{LongString, Method, MethodId, WriteMethod, frame};
use leveret_model::{TableBuf, Value};

use super::{CHANNEL, Connection, Event, FRAME_MAX};
use crate::session::Session;

const REPLY_SUCCESS: u16 = 200;

impl Connection {
    /// Logs in and opens the channel.
    pub fn open(session: &Session) -> Result<Self> {
        let mut connection = Self::connect(session)?;
        connection.log_in(session, |connection| connection.handshake(session))?;
        Ok(connection)
    }

    fn handshake(&mut self, Session { address, .. }: &Session) -> Result<()> {
        self.transport.out.extend_from_slice(frame::PROTOCOL_HEADER);
        self.expect(|method| matches!(method, Method::ConnectionStart(_)).then_some(()))?;
        let capabilities = ["authentication_failure_close", "connection.blocked", "consumer_cancel_notify"]
            .into_iter()
            .fold(TableBuf::default(), |table, name| table.with(name, Value::Bool(true)));
        let properties = TableBuf::default()
            .with("product", Value::text("leveret bench"))
            .with("capabilities", Value::Table(capabilities.as_table()));
        self.send(&ConnectionStartOk {
            client_properties: properties.as_table(),
            mechanism: b"PLAIN",
            response: LongString(&[&[][..], &address.user, &address.password].join(&0)),
            locale: b"en_US",
        });
        let tune =
            self.expect(|method| if let Method::ConnectionTune(tune) = method { Some(tune) } else { None })?;
        self.decoder.frame_max = match tune.frame_max {
            0 => FRAME_MAX,
            most => most.clamp(frame::MIN_FRAME_MAX, FRAME_MAX),
        };
        // Heartbeats are off: idle and stuck connections must stay silent, and the stall timeout finds a dead peer.
        self.send(&ConnectionTuneOk {
            channel_max: CHANNEL,
            frame_max: self.decoder.frame_max,
            heartbeat: 0,
        });
        self.call(&ConnectionOpen { virtual_host: &address.virtual_host, ..Default::default() })?;
        self.call(&ChannelOpen::default())
    }

    /// Fails if anything more arrives first, such as a duplicate of the last message.
    pub fn close(mut self) -> Result<()> {
        self.transport.start_blocking()?;
        self.call(&ChannelClose { reply_code: REPLY_SUCCESS, ..Default::default() })?;
        self.call(&ConnectionClose { reply_code: REPLY_SUCCESS, ..Default::default() })?;
        self.transport.reset();
        Ok(())
    }

    #[inline]
    pub fn send<M: WriteMethod>(&mut self, method: &M) {
        method.write(
            &mut self.transport.out,
            if M::ID.class == MethodId::CONNECTION_CLASS { 0 } else { CHANNEL },
        );
    }

    /// Sends a method, and waits for its `-ok`.
    pub fn call<M: WriteMethod>(&mut self, request: &M) -> Result<()> {
        self.send(request);
        let reply = MethodId { method: M::ID.method + 1, ..M::ID };
        self.expect(|method| (method.id() == reply).then_some(()))
    }

    /// Waits for the next event, which must be a method that `accept` takes.
    pub fn expect<T>(&mut self, accept: impl FnOnce(Method<'_>) -> Option<T>) -> Result<T> {
        self.wait(|event| {
            let accepted = if let Event::Method(method) = event { accept(method) } else { None };
            accepted.ok_or_else(|| event.unexpected())
        })
    }
}
