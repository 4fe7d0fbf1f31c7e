//! `x-modulus-hash`: the hash of a message's routing keys, modulo the number of bindings, picks one of them.
//!
//! The hash is Erlang's `phash2` of the list of keys, as in RabbitMQ. The bindings count in the order of their
//! destinations' names, which no restart or import changes. Users' ordering rests on both.

use leveret_model::{Binding, Destination, Envelope, Name};

use super::budget::OverLimit;
use super::search::{Search, for_each_key};

const GOLDEN_RATIO: u32 = 0x9e37_79b9;
/// What `phash2` adds for a binary and for the end of a list.
const BINARY_SEED: u32 = GOLDEN_RATIO.wrapping_mul(13);
const LIST_END_SEED: u32 = GOLDEN_RATIO.wrapping_mul(2);
const LIST_END_TAG: u32 = 2;
const HASH_RANGE: u32 = 1 << 27;

/// One for each binding, sorted.
#[derive(Debug, Default)]
pub(super) struct Slots(Vec<(Name, Destination)>);

impl Slots {
    pub fn add(&mut self, destination: Destination, name: &[u8]) {
        let slot = (name.into(), destination);
        self.0.insert(self.0.partition_point(|other| *other < slot), slot);
    }

    pub fn remove(&mut self, binding: &Binding) {
        if let Some(index) = self.0.iter().position(|slot| slot.1 == binding.destination) {
            self.0.remove(index);
        }
    }

    pub fn route(&self, envelope: &Envelope<'_>, search: &mut Search) -> Result<(), OverLimit> {
        let mut hash = 0;
        for_each_key(envelope, search, |key, _| {
            hash = add_key(hash, key);
            Ok(())
        })?;
        let index = (end_list(hash) % HASH_RANGE) as usize % self.0.len().max(1);
        search.found.extend(self.0.get(index).map(|slot| slot.1));
        Ok(())
    }
}

/// Bob Jenkins's `lookup2`, from the hash of the keys before.
fn add_key(hash: u32, key: &[u8]) -> u32 {
    let seed = hash.wrapping_add(BINARY_SEED);
    if key.is_empty() {
        return seed;
    }
    let words = |block: &[u8; 12]| [0, 1, 2].map(|index| u32::from_le_bytes(block.as_chunks().0[index]));
    let add = |state: [u32; 3], words: [u32; 3]| mix([0, 1, 2].map(|it| state[it].wrapping_add(words[it])));
    let (blocks, rest) = key.as_chunks();
    let state = blocks.iter().map(words).fold([GOLDEN_RATIO, GOLDEN_RATIO, seed], add);
    let mut last = [0; 12];
    last[..rest.len()].copy_from_slice(rest);
    let [first, second, third] = words(&last);
    add(state, [first, second, (third << 8).wrapping_add(key.len() as u32)])[2]
}

fn end_list(hash: u32) -> u32 {
    mix([LIST_END_SEED + LIST_END_TAG, LIST_END_SEED, hash])[2]
}

fn mix([mut a, mut b, mut c]: [u32; 3]) -> [u32; 3] {
    for shifts in [[13, 8, 13], [12, 16, 5], [3, 10, 15]] {
        a = a.wrapping_sub(b).wrapping_sub(c) ^ (c >> shifts[0]);
        b = b.wrapping_sub(c).wrapping_sub(a) ^ (a << shifts[1]);
        c = c.wrapping_sub(a).wrapping_sub(b) ^ (b >> shifts[2]);
    }
    [a, b, c]
}
