//! Messages that say who sent them, and that can be checked byte for byte.
//!
//! A body is a stamp of 16 bytes (producer, checksum, number), then random bytes that the checksum selects.

use anyhow::Result;
use fastrand::Rng;

use crate::plan::Plan;
use crate::routes::Routes;
use crate::session::Session;

pub const STAMP_SIZE: usize = 16;
pub const KEY_HEADER: &str = "key";
const NOISE_OFFSETS: usize = 1 << 18;
/// In an envelope, it becomes the key of each message in hexadecimal.
pub const KEY_PLACEHOLDER: &[u8; 8] = b"????????";
/// The same for [`Stamp::packed`].
pub const ID_PLACEHOLDER: &[u8; 16] = b"################";
/// What a message takes beside its envelope and body: a frame of AMQP 0-9-1, or the stream protocol's publishing id.
const FRAMING_BYTES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    pub producer: u32,
    /// Counts the producer's messages from zero.
    pub number: u64,
}

impl Stamp {
    #[inline]
    pub fn packed(self) -> u64 {
        u64::from(self.producer) << 48 ^ self.number
    }

    #[inline]
    fn checksum(self) -> u32 {
        Rng::with_seed(self.packed()).u32(..)
    }

    #[inline]
    pub fn encode(self) -> [u8; STAMP_SIZE] {
        (u128::from(self.number) << 64 | u128::from(self.checksum()) << 32 | u128::from(self.producer))
            .to_le_bytes()
    }
}

pub struct Bodies {
    pub size: usize,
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
    pub fn noise(&self, stamp: Stamp) -> &[u8] {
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

    #[inline]
    pub fn write(&self, out: &mut Vec<u8>, stamp: Stamp) {
        out.extend_from_slice(&stamp.encode());
        out.extend_from_slice(&self.noise(stamp)[STAMP_SIZE..]);
    }

    #[cfg(test)]
    pub fn body(&self, stamp: Stamp) -> Vec<u8> {
        let mut body = Vec::new();
        self.write(&mut body, stamp);
        body
    }
}

/// The bytes before a body, encoded once, and the places in them that change with each message.
#[derive(Clone)]
pub struct Envelope {
    bytes: Vec<u8>,
    key_at: Option<usize>,
    id_at: Option<usize>,
}

impl Envelope {
    pub fn new(bytes: Vec<u8>) -> Self {
        let find = |wanted: &[u8]| bytes.windows(wanted.len()).position(|bytes| bytes == wanted);
        Self { key_at: find(KEY_PLACEHOLDER), id_at: find(ID_PLACEHOLDER), bytes }
    }
}

/// The parts of a plan's messages, which all its producers share.
pub struct Messages {
    pub routes: Routes,
    pub bodies: Bodies,
    /// One for each route.
    envelopes: Vec<Envelope>,
}

impl Messages {
    pub fn new(session: &Session, plan: &Plan) -> Result<Self> {
        let routes = Routes::new(plan);
        let envelopes = plan.protocol.driver().envelopes(session, plan, &routes)?;
        Ok(Self { routes, bodies: Bodies::new(plan.size), envelopes })
    }

    /// With its placeholders as they are.
    pub fn envelope(&self, route: usize) -> &[u8] {
        &self.envelopes[route].bytes
    }

    #[inline]
    pub fn write_envelope(&self, out: &mut Vec<u8>, stamp: Stamp) {
        let (envelope, start) = (&self.envelopes[self.routes.index(stamp)], out.len());
        out.extend_from_slice(&envelope.bytes);
        if let Some(at) = envelope.key_at {
            write_hexadecimal(&mut out[start + at..][..KEY_PLACEHOLDER.len()], self.routes.key(stamp));
        }
        if let Some(at) = envelope.id_at {
            write_hexadecimal(&mut out[start + at..][..ID_PLACEHOLDER.len()], stamp.packed());
        }
    }

    /// About what a message takes on the wire. It is exact for the stream protocol.
    pub fn wire_bytes(&self) -> usize {
        self.envelope(0).len() + FRAMING_BYTES + self.bodies.size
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
