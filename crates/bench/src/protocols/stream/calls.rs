//! The requests of the stream protocol. One is under way at a time, so all have the same correlation id.

use anyhow::{Context, Result};
use leveret_model::codec::Writer;

use super::Connection;
use super::frames::{
    Key, RESPONSE, ResponseCode, StreamEvent, write_frame, write_pairs, write_plain_login, write_string,
};
use crate::address::Address;
use crate::queue_arguments::QueueArguments;
use crate::session::Session;

const CORRELATION_ID: u32 = 1;
/// RabbitMQ's default.
const FRAME_MAX: u32 = 1 << 20;

/// Where a subscription starts.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    First,
    Offset(u64),
    TimeMs(i64),
}

impl Connection {
    pub fn open(session: &Session) -> Result<Self> {
        let mut connection = Self::connect(session)?;
        connection.log_in(session, |connection| connection.handshake(&session.address))?;
        Ok(connection)
    }

    fn handshake(&mut self, address: &Address) -> Result<()> {
        self.call(Key::PeerProperties, |out| write_pairs(out, &[("product", "leveret bench")]))?;
        self.call(Key::SaslHandshake, |_| {})?;
        self.call(Key::SaslAuthenticate, |out| write_plain_login(out, &address.user, &address.password))?;
        let frame_max = self.wait(|event| match event {
            StreamEvent::Tune { frame_max: 0 } => Ok(FRAME_MAX),
            StreamEvent::Tune { frame_max } => Ok(frame_max),
            other => Err(other.unexpected()),
        })?;
        let heartbeat_seconds = 0;
        write_frame(&mut self.transport.out, RESPONSE | Key::Tune as u16, |out| {
            [frame_max, heartbeat_seconds].into_iter().for_each(|field| out.write(field))
        });
        self.decoder.frame_max = frame_max;
        self.call(Key::Open, |out| write_string(out, &address.virtual_host))
    }

    /// Fails if anything more arrives first.
    pub fn close(mut self) -> Result<()> {
        self.transport.start_blocking()?;
        self.call(Key::Close, |out| {
            out.write(ResponseCode::OK.0);
            write_string(out, b"OK");
        })?;
        self.transport.reset();
        Ok(())
    }

    pub fn create_stream(&mut self, name: &str, arguments: &QueueArguments) -> Result<()> {
        let pairs = arguments.pairs().map(|(name, value)| (name.strip_prefix("x-").unwrap_or(name), value));
        let pairs: Vec<_> = pairs.filter(|(name, _)| *name != "queue-type").collect();
        self.call(Key::Create, |out| {
            write_string(out, name.as_bytes());
            write_pairs(out, &pairs);
        })
        .with_context(|| format!("cannot create the stream {name}"))
    }

    /// It need not exist.
    pub fn delete_stream(&mut self, name: &str) -> Result<()> {
        self.request(Key::Delete, |out| write_string(out, name.as_bytes()));
        let code = self.response(Key::Delete)?;
        if code == ResponseCode::NO_STREAM { Ok(()) } else { code.check() }
    }

    /// Without a name, so that the broker does not deduplicate.
    pub fn declare_publisher(&mut self, publisher: u8, stream: &str) -> Result<()> {
        self.call(Key::DeclarePublisher, |out| {
            out.write(publisher);
            write_string(out, b"");
            write_string(out, stream.as_bytes());
        })
    }

    /// Does not wait for the response, since the chunks of an earlier subscription may precede it.
    pub fn subscribe(&mut self, subscription: u8, stream: &str, start: Start, credit: u16) {
        self.request(Key::Subscribe, |out| {
            out.write(subscription);
            write_string(out, stream.as_bytes());
            let (kind, place): (u16, _) = match start {
                Start::First => (1, None),
                Start::Offset(offset) => (4, Some(offset)),
                Start::TimeMs(time) => (5, Some(time.cast_unsigned())),
            };
            out.write(kind);
            place.into_iter().for_each(|place| out.write(place));
            out.write(credit);
            write_pairs(out, &[]);
        });
    }

    pub fn await_subscription(&mut self) -> Result<()> {
        self.response(Key::Subscribe)?.check()
    }

    /// The subscription must have used up its credit.
    pub fn unsubscribe(&mut self, subscription: u8) -> Result<()> {
        self.call(Key::Unsubscribe, |out| out.write(subscription))
    }

    pub fn grant_credit(&mut self, subscription: u8, chunks: u16) {
        write_frame(&mut self.transport.out, Key::Credit as u16, |out| {
            out.write(subscription);
            out.write(chunks);
        });
    }

    fn request(&mut self, key: Key, fields: impl FnOnce(&mut Writer<'_>)) {
        write_frame(&mut self.transport.out, key as u16, |out| {
            out.write(CORRELATION_ID);
            fields(out);
        });
    }

    fn response(&mut self, to: Key) -> Result<ResponseCode> {
        self.wait(|event| match event {
            StreamEvent::Response { key, code } if key == to as u16 => Ok(code),
            other => Err(other.unexpected()),
        })
    }

    fn call(&mut self, key: Key, fields: impl FnOnce(&mut Writer<'_>)) -> Result<()> {
        self.request(key, fields);
        self.response(key)?.check()
    }
}
