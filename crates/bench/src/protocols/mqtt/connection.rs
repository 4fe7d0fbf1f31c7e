//! A connection from CONNECT to DISCONNECT.

use anyhow::{Result, ensure};

use super::Connection;
use super::packets::{
    CONNECT, DISCONNECT, PINGREQ, Packet, RECEIVE_MAXIMUM, SESSION_EXPIRY, write_packet, write_properties,
    write_string,
};
use crate::session::Session;

/// RabbitMQ allows no more by default.
const SESSION_EXPIRY_SECONDS: u32 = 86_400;
/// The broker keeps its timer as for any device, but an idle connection need not ping.
const KEEP_ALIVE_SECONDS: u16 = u16::MAX;
const CLEAN_START: u8 = 0x02;
const USER_AND_PASSWORD: u8 = 0xc0;

/// That of a session.
#[derive(Clone, Copy, PartialEq)]
pub enum Lifetime {
    /// It also ends any earlier session of that client id.
    Connection,
    Durable,
}

impl Connection {
    pub fn open(session: &Session, client_id: &str, lifetime: Lifetime) -> Result<Self> {
        let mut connection = Self::request(session, client_id, lifetime, 0)?;
        connection.await_login(session)?;
        Ok(connection)
    }

    /// The CONNECT goes out with the next flush. A `prefetch` of 0 is no limit.
    pub fn request(session: &Session, client_id: &str, lifetime: Lifetime, prefetch: u16) -> Result<Self> {
        let (address, version) = (&session.address, session.mqtt_version);
        let mut properties = Vec::new();
        if lifetime == Lifetime::Durable {
            properties.push(SESSION_EXPIRY);
            properties.extend(SESSION_EXPIRY_SECONDS.to_be_bytes());
        }
        if prefetch > 0 {
            properties.push(RECEIVE_MAXIMUM);
            properties.extend(prefetch.to_be_bytes());
        }
        // RabbitMQ's way to name a virtual host.
        let user = match address.other_virtual_host() {
            Some(virtual_host) => Some([virtual_host, &address.user].join(&b':')),
            None => address.has_login.then(|| address.user.clone()),
        };
        let flags = if lifetime == Lifetime::Connection { CLEAN_START } else { 0 }
            | if user.is_some() { USER_AND_PASSWORD } else { 0 };
        let mut fields = Vec::new();
        write_string(&mut fields, b"MQTT");
        fields.extend([version as u8, flags]);
        fields.extend(KEEP_ALIVE_SECONDS.to_be_bytes());
        write_properties(&mut fields, version, &properties);
        write_string(&mut fields, client_id.as_bytes());
        for text in user.iter().flat_map(|user| [user, &address.password]) {
            ensure!(text.len() <= u16::MAX.into(), "the user or the password is too long for MQTT");
            write_string(&mut fields, text);
        }
        let mut connection = Self::connect(session)?;
        connection.decoder.version = version;
        write_packet(&mut connection.transport.out, CONNECT, &fields);
        Ok(connection)
    }

    /// Says whether the broker had a session of this client.
    pub fn await_login(&mut self, session: &Session) -> Result<bool> {
        self.log_in(session, |connection| {
            connection.wait(|packet| match packet {
                Packet::ConnAck { has_session } => Ok(has_session),
                other => Err(other.unexpected()),
            })
        })
    }

    /// Fails if anything more arrives first, such as a duplicate of the last message.
    pub fn close(mut self) -> Result<()> {
        self.ping()?;
        self.await_ping()?;
        self.disconnect()?;
        self.await_hang_up();
        Ok(())
    }

    pub fn ping(&mut self) -> Result<()> {
        self.transport.start_blocking()?;
        write_packet(&mut self.transport.out, PINGREQ, &[]);
        self.transport.flush()
    }

    pub fn await_ping(&mut self) -> Result<()> {
        self.wait(|packet| if packet == Packet::PingResp { Ok(()) } else { Err(packet.unexpected()) })
    }

    pub fn disconnect(&mut self) -> Result<()> {
        write_packet(&mut self.transport.out, DISCONNECT, &[]);
        self.transport.flush()?;
        // It is for the client to hang up first, and a broker may wait for that.
        self.transport.end_output();
        Ok(())
    }

    /// A DISCONNECT has no other answer.
    pub fn await_hang_up(mut self) {
        // It reports the end of the stream as an error.
        let _ = self.transport.fill();
        self.transport.reset();
    }
}
