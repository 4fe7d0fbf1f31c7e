//! Devices that keep their half of an MQTT session through every fault, as the standard asks of a client with QoS 2.
//!
//! Each publishes numbered messages, and subscribes to those of all. It must get each number once, and in order.

use std::collections::{BTreeSet, VecDeque};

use fastrand::Rng;

pub const DEVICES: usize = 3;
/// So few that each is soon used again.
const PACKET_IDS: u16 = 4;
/// That of the devices of MQTT 5.
const RECEIVE_MAXIMUM: u8 = 3;

const CONNACK: u8 = 0x20;
const PUBLISH_QOS2: u8 = 0x34;
const DUP: u8 = 8;
const PUBREC: u8 = 0x50;
const PUBREL: u8 = 0x62;
const PUBCOMP: u8 = 0x70;
const SUBACK: u8 = 0x90;
const DISCONNECT: u8 = 0xe0;

#[derive(Clone, Copy)]
struct Unfinished {
    packet_id: u16,
    number: u64,
    is_released: bool,
}

#[derive(Clone, Default)]
pub struct Device {
    index: usize,
    pub is_subscribed: bool,
    published: u64,
    unfinished: VecDeque<Unfinished>,
    /// The broker's packet ids whose PUBREL has not come.
    received: BTreeSet<u16>,
    /// The last number that it has got from each device.
    taken: [u64; DEVICES],
}

#[derive(Clone)]
pub struct Devices(pub [Device; DEVICES]);

impl Default for Devices {
    fn default() -> Self {
        Self(std::array::from_fn(|index| Device { index, ..Device::default() }))
    }
}

impl Devices {
    /// For the end of a history, when the broker has had time for everything. Returns how many have been taken.
    pub fn check_complete(&self) -> u64 {
        let published = self.0.each_ref().map(|device| device.published);
        for Device { index, taken, unfinished, received, .. } in &self.0 {
            promise!(*taken == published, "device {index} has got {taken:?} of {published:?} messages");
            promise!(unfinished.is_empty() && received.is_empty(), "device {index} still waits for packets");
        }
        published.iter().sum::<u64>() * DEVICES as u64
    }
}

/// All packets here are shorter than 128 bytes.
fn packet(first_byte: u8, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&[first_byte, body.len() as u8], &body[..]].concat()
}

fn ack(first_byte: u8, packet_id: u16) -> Vec<u8> {
    packet(first_byte, &[&packet_id.to_be_bytes()])
}

impl Device {
    fn is_v5(&self) -> bool {
        self.index > 0
    }

    fn no_properties(&self) -> &'static [u8] {
        if self.is_v5() { &[0] } else { &[] }
    }

    /// For a session that never expires.
    pub fn connect(&self) -> Vec<u8> {
        let v5 = [5, 0, 0, 0, 8, 0x11, 0xff, 0xff, 0xff, 0xff, 0x21, 0, RECEIVE_MAXIMUM];
        let terms: &[u8] = if self.is_v5() { &v5 } else { &[4, 0, 0, 0] };
        packet(0x10, &[b"\0\x04MQTT", terms, &[0, 1, b'a' + self.index as u8]])
    }

    /// Gives nothing if it has no free packet id.
    pub fn publish(&mut self, random: &mut Rng) -> Vec<u8> {
        let packet_id = random.u16(1..=PACKET_IDS);
        if self.unfinished.iter().any(|it| it.packet_id == packet_id) {
            return Vec::new();
        }
        self.published += 1;
        let unfinished = Unfinished { packet_id, number: self.published, is_released: false };
        self.unfinished.push_back(unfinished);
        self.packet_for(unfinished, 0)
    }

    fn packet_for(&self, Unfinished { packet_id, number, is_released }: Unfinished, flags: u8) -> Vec<u8> {
        if is_released {
            return ack(PUBREL, packet_id);
        }
        let (id, payload) = (packet_id.to_be_bytes(), format!("{} {number}", self.index));
        packet(PUBLISH_QOS2 | flags, &[b"\0\x06s/v1.0", &id, self.no_properties(), payload.as_bytes()])
    }

    /// Returns its answer.
    pub fn hear(&mut self, first_byte: u8, body: &[u8]) -> Vec<u8> {
        let index = self.index;
        let id_at = |offset: usize| u16::from_be_bytes([body[offset], body[offset + 1]]);
        match first_byte {
            CONNACK if body[1] != 0 => Vec::new(),
            CONNACK if !self.is_subscribed => {
                packet(0x82, &[&[0, 9], self.no_properties(), b"\0\x03s/#\x02"])
            }
            CONNACK => {
                promise!(body[0] == 1, "device {index} has lost its session");
                self.unfinished.iter().flat_map(|&it| self.packet_for(it, DUP)).collect()
            }
            SUBACK => {
                promise!(body.ends_with(&[2]), "device {index} is not granted QoS 2");
                self.is_subscribed = true;
                Vec::new()
            }
            PUBREC => {
                let found = self.unfinished.iter_mut().find(|it| it.packet_id == id_at(0) && !it.is_released);
                promise!(found.is_some() && body.len() == 2, "device {index} has a wrong PUBREC: {body:?}");
                found.unwrap().is_released = true;
                ack(PUBREL, id_at(0))
            }
            PUBCOMP => {
                self.unfinished.retain(|it| !(it.packet_id == id_at(0) && it.is_released));
                Vec::new()
            }
            PUBREL => {
                self.received.remove(&id_at(0));
                ack(PUBCOMP, id_at(0))
            }
            DISCONNECT => Vec::new(),
            _ => {
                promise!(
                    first_byte & !DUP == PUBLISH_QOS2,
                    "device {index} has got 0x{first_byte:x} {body:?}"
                );
                if self.received.insert(id_at(8)) {
                    self.take(&body[10 + self.no_properties().len()..]);
                }
                ack(PUBREC, id_at(8))
            }
        }
    }

    fn take(&mut self, payload: &[u8]) {
        let (index, text) = (self.index, String::from_utf8_lossy(payload));
        let (sender, number) = text.split_once(' ').unwrap();
        let last = &mut self.taken[sender.parse::<usize>().unwrap()];
        promise!(
            number.parse() == Ok(*last + 1),
            "device {index} has got message {number} of {sender} after {last}"
        );
        *last += 1;
        let is_within = !self.is_v5() || self.received.len() <= RECEIVE_MAXIMUM.into();
        promise!(is_within, "device {index} has more in flight than its Receive Maximum");
    }
}
