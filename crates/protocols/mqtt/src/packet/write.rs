//! Writing the broker's packets.

use leveret_convert::mqtt::properties::{self as property, Value};
use leveret_convert::mqtt::wire::{MAX_VARINT, put_binary, put_varint, varint_bytes};
use leveret_model::{Envelope, Outbound};

use super::{DUP, RETAIN, Reason, Version, kind};

const MAX_REASON_STRING_BYTES: usize = 1000;

/// What the client can take.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Peer {
    pub version: Version,
    pub max_packet_bytes: u32,
    /// It takes reason strings in acks. A CONNACK or a DISCONNECT may always have one.
    pub wants_reason_strings: bool,
}

impl Default for Peer {
    fn default() -> Self {
        Self { version: Version::default(), max_packet_bytes: u32::MAX, wants_reason_strings: true }
    }
}

impl Peer {
    #[inline]
    pub fn is_v5(self) -> bool {
        self.version == Version::V5
    }

    #[inline]
    fn takes(self, remaining_bytes: usize) -> bool {
        remaining_bytes <= MAX_VARINT
            && 1 + varint_bytes(remaining_bytes) + remaining_bytes <= self.max_packet_bytes as usize
    }

    #[inline]
    fn properties_bytes(self, length: usize) -> usize {
        if self.is_v5() { varint_bytes(length) + length } else { 0 }
    }
}

/// What precedes a PUBLISH's payload.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PublishHeader<'a> {
    pub topic: &'a [u8],
    pub qos: u8,
    pub retain: bool,
    pub is_duplicate: bool,
    pub packet_id: u16,
    pub properties: &'a [u8],
}

/// It leaves out a packet that is too large for the client, as the standard asks.
pub(crate) struct Writer<'a> {
    pub out: &'a mut Outbound,
    pub peer: Peer,
}

impl Writer<'_> {
    /// Returns whether the client could take it.
    #[inline]
    pub fn publish(&mut self, header: &PublishHeader<'_>, message: &Envelope<'_>) -> bool {
        let &PublishHeader { topic, qos, retain, is_duplicate, packet_id, properties } = header;
        let length = 2
            + topic.len()
            + if qos > 0 { 2 } else { 0 }
            + self.peer.properties_bytes(properties.len())
            + message.body.len();
        if !self.peer.takes(length) {
            return false;
        }
        let flags = if is_duplicate { DUP } else { 0 } | qos << 1 | if retain { RETAIN } else { 0 };
        let out = self.out.frames();
        out.push(kind::PUBLISH << 4 | flags);
        put_varint(out, length);
        put_binary(out, topic);
        if qos > 0 {
            out.extend_from_slice(&packet_id.to_be_bytes());
        }
        if self.peer.is_v5() {
            put_varint(out, properties.len());
            out.extend_from_slice(properties);
        }
        match message.large_body() {
            Some(body) => self.out.share(body),
            None => out.extend_from_slice(message.body),
        }
        true
    }

    /// A PUBACK, PUBREC, PUBREL or PUBCOMP. Only MQTT 5 has room for a reason.
    #[inline]
    pub fn ack(&mut self, kind: u8, packet_id: u16, reason: Reason, text: &str) {
        let (first_byte, [high, low]) =
            (kind << 4 | if kind == kind::PUBREL { 2 } else { 0 }, packet_id.to_be_bytes());
        if reason == Reason::SUCCESS || !self.peer.is_v5() {
            self.out.frames().extend_from_slice(&[first_byte, 2, high, low]);
        } else if text.is_empty() || !self.peer.wants_reason_strings {
            self.out.frames().extend_from_slice(&[first_byte, 3, high, low, reason.0]);
        } else {
            self.explained(first_byte, &[high, low, reason.0], text, &[]);
        }
    }

    /// A SUBACK or UNSUBACK.
    pub fn filter_ack(&mut self, kind: u8, packet_id: u16, reasons: &[Reason], text: &str) {
        let code = |reason: &Reason| match self.peer.version {
            Version::V5 => Some(reason.0),
            _ => (kind == kind::SUBACK).then_some(reason.0.min(Reason::UNSPECIFIED_ERROR.0)),
        };
        let codes: Vec<u8> = reasons.iter().filter_map(code).collect();
        let text = if self.peer.wants_reason_strings { text } else { "" };
        self.explained(kind << 4, &packet_id.to_be_bytes(), text, &codes);
    }

    /// Returns whether the client could take it.
    pub fn connack(&mut self, is_session_present: bool, properties: &[u8]) -> bool {
        let flags = u8::from(is_session_present && self.peer.version != Version::V31);
        self.packet(kind::CONNACK << 4, &[flags, 0], properties, &[])
    }

    pub fn refuse_connect(&mut self, reason: Reason, text: &str) {
        if let Some(code) = if self.peer.is_v5() { Some(reason.0) } else { reason.return_code() } {
            self.explained(kind::CONNACK << 4, &[0, code], text, &[]);
        }
    }

    pub fn disconnect(&mut self, reason: Reason, text: &str) {
        if self.peer.is_v5() {
            self.explained(kind::DISCONNECT << 4, &[reason.0], text, &[]);
        }
    }

    pub fn pingresp(&mut self) {
        self.out.frames().extend_from_slice(&[kind::PINGRESP << 4, 0]);
    }

    /// A packet with `text` as its reason string, if there is one and it fits.
    fn explained(&mut self, first_byte: u8, before: &[u8], text: &str, after: &[u8]) {
        let mut properties = Vec::new();
        if !text.is_empty() {
            let text =
                text[..text.floor_char_boundary(MAX_REASON_STRING_BYTES)].replace(char::is_control, "?");
            property::put(&mut properties, property::REASON_STRING, Value::Bytes(text.as_bytes()));
        }
        if !self.packet(first_byte, before, &properties, after) {
            self.packet(first_byte, before, &[], after);
        }
    }

    fn packet(&mut self, first_byte: u8, before: &[u8], properties: &[u8], after: &[u8]) -> bool {
        let length = before.len() + self.peer.properties_bytes(properties.len()) + after.len();
        if !self.peer.takes(length) {
            return false;
        }
        let out = self.out.frames();
        out.push(first_byte);
        put_varint(out, length);
        out.extend_from_slice(before);
        if self.peer.is_v5() {
            put_varint(out, properties.len());
            out.extend_from_slice(properties);
        }
        out.extend_from_slice(after);
        true
    }
}
