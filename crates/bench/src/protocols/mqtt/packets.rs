//! The packets of MQTT that the generator uses. It shares no code with Leveret's server, so that a mistake in one shows
//! against the other. A packet is its type and flags in one byte, the length of the rest, and its fields.

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use clap::ValueEnum;

use crate::checker::Fault;
use crate::client::{Decoder, Unread};

const FOREIGN: &str = "the peer does not speak MQTT";

pub const CONNECT: u8 = 0x10;
const CONNACK: u8 = 0x20;
pub const PUBLISH: u8 = 0x30;
const PUBLISH_QOS_1: u8 = 0x32;
const REDELIVERY: u8 = 0x3a;
pub const PUBACK: u8 = 0x40;
pub const SUBSCRIBE: u8 = 0x82;
const SUBACK: u8 = 0x90;
pub const PINGREQ: u8 = 0xc0;
const PINGRESP: u8 = 0xd0;
pub const DISCONNECT: u8 = 0xe0;

pub const SESSION_EXPIRY: u8 = 0x11;
pub const RECEIVE_MAXIMUM: u8 = 0x21;

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum Version {
    #[value(name = "3.1.1")]
    V311 = 4,
    #[default]
    #[value(name = "5")]
    V5 = 5,
}

pub fn write_header(out: &mut Vec<u8>, first_byte: u8, mut length: usize) {
    out.push(first_byte);
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
}

pub fn write_packet(out: &mut Vec<u8>, first_byte: u8, fields: &[u8]) {
    write_header(out, first_byte, fields.len());
    out.extend_from_slice(fields);
}

pub fn write_string(out: &mut Vec<u8>, text: &[u8]) {
    out.extend_from_slice(&(text.len() as u16).to_be_bytes());
    out.extend_from_slice(text);
}

/// Version 3.1.1 has none. The generator's are short enough for a length of one byte.
pub fn write_properties(out: &mut Vec<u8>, version: Version, properties: &[u8]) {
    if version == Version::V5 {
        out.push(properties.len() as u8);
        out.extend_from_slice(properties);
    }
}

/// A reason code of version 5, or the return code of a CONNACK of 3.1.1.
pub struct Reason(pub u8);

impl std::fmt::Display for Reason {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let meaning = match self.0 {
            0x01 | 0x84 => "not this version of MQTT: see --mqtt-version",
            0x02 | 0x85 => "not this client id",
            0x03 | 0x88 => "server unavailable",
            0x04 | 0x86 => "wrong user or password",
            0x05 | 0x87 => "not authorized",
            0x10 => "no matching subscribers",
            0x8b => "server shutting down",
            0x8e => "session taken over",
            0x93 => "receive maximum exceeded",
            0x95 => "packet too large",
            0x97 => "quota exceeded",
            _ => return write!(out, "reason {:#04x}", self.0),
        };
        write!(out, "reason {:#04x} ({meaning})", self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Packet<'a> {
    ConnAck {
        has_session: bool,
    },
    /// It has an id at QoS 1.
    Publish {
        topic: &'a [u8],
        id: Option<u16>,
        payload: &'a [u8],
    },
    PubAck {
        id: u16,
    },
    /// The QoS that each subscription was granted, or why it was refused.
    SubAck {
        codes: &'a [u8],
    },
    PingResp,
}

impl Packet<'_> {
    #[cold]
    pub fn unexpected(&self) -> Error {
        match self {
            Self::Publish { .. } => Fault::undue_message().into(),
            Self::PubAck { .. } => Fault("a confirm arrived when none was due".into()).into(),
            other => anyhow!("the broker sent an unexpected {other:?}"),
        }
    }
}

#[derive(Default)]
pub struct MqttDecoder {
    pub version: Version,
    /// How many unconfirmed publishes the broker allows, if it has said so.
    pub receive_maximum: Option<u16>,
}

impl Decoder for MqttDecoder {
    type Event<'a> = Packet<'a>;

    /// Whatever would end the run is an error.
    #[inline(always)]
    fn next_event<'a>(&'a mut self, mut unread: Unread<'a>) -> Result<Option<Packet<'a>>> {
        let Some((&first_byte, mut rest)) = unread.bytes().split_first() else { return Ok(None) };
        let is_known = matches!(first_byte >> 4, 3 | 5..=7)
            || matches!(first_byte, CONNACK | PUBACK | SUBACK | PINGRESP | DISCONNECT);
        ensure!(is_known, FOREIGN);
        let is_length_whole = rest.len() >= 4 || rest.iter().any(|byte| byte & 0x80 == 0);
        if !is_length_whole {
            return Ok(None);
        }
        let length = variable_integer(&mut rest).context(FOREIGN)?;
        let Some(mut fields) = rest.split_off(..length) else { return Ok(None) };
        unread.advance(unread.bytes().len() - rest.len());
        let packet = match (first_byte, fields) {
            (PUBLISH | PUBLISH_QOS_1 | REDELIVERY, _) => self.publish(first_byte != PUBLISH, &mut fields),
            (PUBACK, &[high, low] | &[high, low, 0, ..]) => {
                Some(Packet::PubAck { id: u16::from_be_bytes([high, low]) })
            }
            _ => self.rare_packet(first_byte, fields)?,
        };
        packet.context(FOREIGN).map(Some)
    }
}

impl MqttDecoder {
    #[inline(always)]
    fn publish<'a>(&self, has_id: bool, fields: &mut &'a [u8]) -> Option<Packet<'a>> {
        let topic = string(fields)?;
        let id = if has_id { Some(two_bytes(fields)?) } else { None };
        self.properties(fields)?;
        Some(Packet::Publish { topic, id, payload: fields })
    }

    #[cold]
    fn rare_packet<'a>(&mut self, first_byte: u8, fields: &'a [u8]) -> Result<Option<Packet<'a>>> {
        Ok(match (first_byte, fields) {
            (CONNACK, [flags, 0, rest @ ..]) => {
                self.receive_maximum = self.properties(&mut { rest }).and_then(receive_maximum);
                Some(Packet::ConnAck { has_session: flags & 1 == 1 })
            }
            (CONNACK, &[_, code, ..]) => bail!("the broker answered {}", Reason(code)),
            (PUBACK, &[_, _, code, ..]) => {
                bail!(Fault(format!("the broker answered a publish with {}", Reason(code))))
            }
            (SUBACK, [_, _, rest @ ..]) => {
                let mut codes = rest;
                self.properties(&mut codes).map(|_| Packet::SubAck { codes })
            }
            (PINGRESP, _) => Some(Packet::PingResp),
            (DISCONNECT, _) => {
                bail!("the broker disconnected with {}", Reason(fields.first().copied().unwrap_or(0)))
            }
            (CONNACK | PUBACK | SUBACK, _) => None,
            _ => bail!(Fault(format!(
                "the packet {first_byte:#04x} has a QoS or a flag that nobody asked for"
            ))),
        })
    }

    #[inline(always)]
    fn properties<'a>(&self, fields: &mut &'a [u8]) -> Option<&'a [u8]> {
        let length = if self.version == Version::V5 { variable_integer(fields)? } else { 0 };
        fields.split_off(..length)
    }
}

/// Among the properties of a CONNACK.
fn receive_maximum(mut properties: &[u8]) -> Option<u16> {
    loop {
        let rest = &mut properties;
        match *rest.split_off_first()? {
            RECEIVE_MAXIMUM => return two_bytes(rest),
            0x24 | 0x25 | 0x28..=0x2a => rest.split_off(..1),
            0x13 | 0x22 => rest.split_off(..2),
            SESSION_EXPIRY | 0x27 => rest.split_off(..4),
            0x26 => string(rest).and_then(|_| string(rest)),
            _ => string(rest),
        }?;
    }
}

#[inline(always)]
fn variable_integer(bytes: &mut &[u8]) -> Option<usize> {
    let mut number = 0;
    for shift in [0, 7, 14, 21] {
        let byte = *bytes.split_off_first()?;
        number |= usize::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(number);
        }
    }
    None
}

#[inline(always)]
fn two_bytes(bytes: &mut &[u8]) -> Option<u16> {
    bytes.split_off(..2)?.try_into().ok().map(u16::from_be_bytes)
}

#[inline(always)]
fn string<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = two_bytes(bytes)?;
    bytes.split_off(..usize::from(length))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::tests::decode;

    #[test]
    fn packets_are_the_same_however_the_stream_is_cut() {
        let mut stream = b"\x20\x10\x01\0\x0d\x26\0\x01a\0\x01b\x22\0\x0a\x21\0\x14\x40\x02\x01\x02".to_vec();
        write_packet(&mut stream, PUBLISH_QOS_1, &[&b"\0\x01t\0\x07\x02\x01\x01"[..], &[9; 200]].concat());
        let expected = [
            Packet::ConnAck { has_session: true },
            Packet::PubAck { id: 258 },
            Packet::Publish { topic: b"t", id: Some(7), payload: &[9; 200] },
        ];
        let (decoder, packets) = decode::<MqttDecoder>(&stream, |packet| format!("{packet:?}")).unwrap();
        assert_eq!(packets, expected.map(|packet| format!("{packet:?}")));
        assert_eq!(decoder.receive_maximum, Some(20));
    }

    #[test]
    fn refusals_and_other_protocols_are_errors() {
        for (stream, complaint) in [
            (&b"\x20\x02\0\x01"[..], "--mqtt-version"),
            (b"\x40\x03\0\x01\x97", "quota exceeded"),
            (b"\xe0\x01\x8e", "taken over"),
            (b"\x30\x02\0\x05", FOREIGN),
            (b"\x30\xff\xff\xff\xff", FOREIGN),
            (b"AMQP\0\0\x09\x01", FOREIGN),
        ] {
            let error = decode::<MqttDecoder>(stream, |_| String::new()).err().unwrap();
            assert!(error.to_string().contains(complaint), "{error}");
        }
    }
}
