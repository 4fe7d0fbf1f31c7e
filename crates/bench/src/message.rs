//! Messages that say who sent them, and that can be checked byte for byte.
//!
//! A body is a stamp of 16 bytes (producer, checksum, number), then random bytes that the checksum selects.

use std::ops::Range;

use anyhow::{Result, ensure};
use fastrand::Rng;
use leveret_amqp091::method::BasicPublish;
use leveret_amqp091::{WriteMethod, frame};
use leveret_convert::amqp10::{Section, Writer};
use leveret_model::{Properties, TableBuf, Value};

use crate::address::Protocol;
use crate::client::stream_frames::{Key, write_frame};
use crate::client::{CHANNEL, Connection};
use crate::plan::{Plan, Routing};
use crate::routes::{Routes, Topics};
use crate::session::Session;

pub const STAMP_SIZE: usize = 16;
pub const KEY_HEADER: &str = "key";
const NOISE_OFFSETS: usize = 1 << 18;
const KEY_PLACEHOLDER: &[u8; 8] = b"????????";
const ID_PLACEHOLDER: &[u8; 16] = b"################";
/// The default of RabbitMQ's Java stream client, and of Stream PerfTest.
const MESSAGES_PER_FRAME: usize = 100;
/// A publish frame's size, key, version, publisher and count.
const PUBLISH_FRAME_OVERHEAD: usize = 13;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    pub producer: u32,
    /// Counts the producer's messages from zero.
    pub number: u64,
}

impl Stamp {
    #[inline]
    fn packed(self) -> u64 {
        u64::from(self.producer) << 48 ^ self.number
    }

    #[inline]
    fn checksum(self) -> u32 {
        Rng::with_seed(self.packed()).u32(..)
    }

    #[inline]
    fn encode(self) -> [u8; STAMP_SIZE] {
        (u128::from(self.number) << 64 | u128::from(self.checksum()) << 32 | u128::from(self.producer))
            .to_le_bytes()
    }
}

pub struct Bodies {
    size: usize,
    noise: Vec<u8>,
}

impl Bodies {
    pub fn new(size: usize) -> Self {
        let mut noise = vec![0; NOISE_OFFSETS + size];
        Rng::with_seed(0).fill(&mut noise);
        Self { size, noise }
    }

    /// The body, but for its stamp.
    #[inline]
    fn noise(&self, stamp: Stamp) -> &[u8] {
        &self.noise[stamp.checksum() as usize % NOISE_OFFSETS..][..self.size]
    }

    /// The stamp of `body`, if its length and every byte are right.
    #[inline]
    pub fn verify(&self, body: &[u8]) -> Option<Stamp> {
        let (head, tail) = body.split_first_chunk::<STAMP_SIZE>()?;
        let fields = u128::from_le_bytes(*head);
        let stamp = Stamp { producer: fields as u32, number: (fields >> 64) as u64 };
        (stamp.encode() == *head && self.noise(stamp)[STAMP_SIZE..] == *tail).then_some(stamp)
    }

    #[cfg(test)]
    pub fn body(&self, stamp: Stamp) -> Vec<u8> {
        [&stamp.encode(), &self.noise(stamp)[STAMP_SIZE..]].concat()
    }
}

/// The frames before a body, encoded once, and the places in them that change with each message.
struct Envelope {
    frames: Vec<u8>,
    key_at: Option<usize>,
    id_at: Option<usize>,
}

/// Writes the messages of a plan.
pub struct Messages {
    routes: Routes,
    bodies: Bodies,
    /// One for each route.
    envelopes: Vec<Envelope>,
    /// What precedes a body in the stream protocol: the size of the entry, and the start of its data section.
    entry_prefix: Vec<u8>,
}

impl Messages {
    pub fn new(session: &Session, plan: &Plan) -> Result<Self> {
        // The random part keeps a broker that deduplicates from knowing the ids of an earlier run.
        let id = [format!("{:016x}", getrandom::u64()?).as_bytes(), ID_PLACEHOLDER].concat();
        let mut headers = TableBuf::default();
        if plan.keys.is_some() {
            headers.push(KEY_HEADER, Value::Text(KEY_PLACEHOLDER));
        }
        if plan.receipts {
            headers.push("x-receipt-to", Value::text(&session.receipt_queue()));
        }
        let routes = Routes::new(plan);
        let envelopes = routes.cycle.iter().enumerate().map(|(index, route)| {
            let (exchange, routing_key) = match (plan.routing, route.queue) {
                (Routing::Topic, _) => (session.exchange(), Topics::new(plan).routing_key(index)),
                (_, Some(queue)) => ("", session.queue(queue)),
                (_, None) => (session.exchange(), String::new()),
            };
            let properties = Properties {
                headers: Some(headers.as_table()).filter(|headers| !headers.is_empty()),
                delivery_mode: Some(if plan.persistent { Properties::PERSISTENT } else { 1 }),
                priority: route.priority,
                message_id: plan.message_ids.then_some(&id),
                ..Properties::default()
            };
            let (exchange, routing_key, mut frames) =
                (exchange.as_bytes(), routing_key.as_bytes(), Vec::new());
            BasicPublish { exchange, routing_key, ..Default::default() }.write(&mut frames, CHANNEL);
            frame::write_content_header(&mut frames, CHANNEL, &properties.encode(), plan.size);
            let find = |wanted: &[u8]| frames.windows(wanted.len()).position(|bytes| bytes == wanted);
            Envelope { key_at: find(KEY_PLACEHOLDER), id_at: find(ID_PLACEHOLDER), frames }
        });
        let (bodies, mut section) = (Bodies::new(plan.size), Vec::new());
        if plan.protocol == Protocol::Stream {
            Writer::new(&mut section).describe(Section::Data.descriptor()).binary(&bodies.noise[..plan.size]);
        }
        let entry_prefix =
            [&(section.len() as u32).to_be_bytes(), &section[..section.len().saturating_sub(plan.size)]]
                .concat();
        Ok(Self { envelopes: envelopes.collect(), entry_prefix, routes, bodies })
    }

    /// Adds the message to what `connection` will write next.
    #[inline]
    pub fn publish(&self, connection: &mut Connection, stamp: Stamp) {
        let (envelope, out) = (&self.envelopes[self.routes.index(stamp)], &mut connection.out);
        let start = out.len();
        out.extend_from_slice(&envelope.frames);
        if let Some(at) = envelope.key_at {
            write_hexadecimal(&mut out[start + at..][..KEY_PLACEHOLDER.len()], self.routes.key(stamp));
        }
        if let Some(at) = envelope.id_at {
            write_hexadecimal(&mut out[start + at..][..ID_PLACEHOLDER.len()], stamp.packed());
        }
        // All of a frame's overhead but the end marker comes before its payload.
        let body_at = out.len() + frame::OVERHEAD - 1;
        frame::write_body(out, CHANNEL, self.bodies.noise(stamp), connection.frame_max);
        out[body_at..][..STAMP_SIZE].copy_from_slice(&stamp.encode());
    }

    /// What a message takes in a publish frame of the stream protocol, with its publishing id.
    pub fn entry_bytes(&self) -> usize {
        size_of::<u64>() + self.entry_prefix.len() + self.bodies.size
    }

    /// As `publish`, for the stream protocol. Each stream's publisher has the stream's index as its id. A message's
    /// publishing id is its number plus one, like a delivery tag.
    pub fn publish_to_streams(
        &self,
        connection: &mut Connection,
        producer: u32,
        numbers: Range<u64>,
    ) -> Result<()> {
        let room = (connection.frame_max as usize).saturating_sub(PUBLISH_FRAME_OVERHEAD);
        let (per_frame, streams) =
            (MESSAGES_PER_FRAME.min(room / self.entry_bytes()), self.routes.cycle.len());
        ensure!(per_frame > 0, "--size does not fit the broker's frames of {} bytes", connection.frame_max);
        for first in numbers.clone().take(streams) {
            let publisher = self.routes.index(Stamp { producer, number: first }) as u8;
            for start in (first..numbers.end).step_by(streams * per_frame) {
                let batch = (start..numbers.end).step_by(streams).take(per_frame);
                write_frame(&mut connection.out, Key::Publish as u16, |out| {
                    out.write(publisher);
                    out.write(batch.clone().count() as u32);
                    for stamp in batch.map(|number| Stamp { producer, number }) {
                        out.write(stamp.number + 1);
                        out.bytes(&self.entry_prefix);
                        out.bytes(&stamp.encode());
                        out.bytes(&self.bodies.noise(stamp)[STAMP_SIZE..]);
                    }
                });
            }
        }
        Ok(())
    }
}

#[inline]
fn write_hexadecimal(digits: &mut [u8], mut value: u64) {
    for digit in digits.iter_mut().rev() {
        *digit = b"0123456789abcdef"[value as usize % 16];
        value /= 16;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_flipped_bit_or_change_of_length_is_noticed() {
        let (bodies, stamp) = (Bodies::new(40), Stamp { producer: 3, number: 77 });
        let body = bodies.body(stamp);
        assert_eq!(bodies.verify(&body), Some(stamp));
        assert_eq!(bodies.verify(&body[..39]), None);
        assert_eq!(bodies.verify(&[&body[..], &[0]].concat()), None);
        // The top 16 bits of the producer are outside the checksum: the checker knows no such producer.
        for bit in (0..16).chain(32..40 * 8) {
            let mut body = body.clone();
            body[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(bodies.verify(&body), None, "bit {bit}");
        }
    }
}
