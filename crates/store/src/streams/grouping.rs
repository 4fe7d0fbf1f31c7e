//! Decides which bodies share a stream file. A file is freed only as a whole, so they should die together.
//!
//! Bodies of the same streams die in the order of their keys. Many of them make a group of their own. A few are not
//! worth a file and a sync, so they join those of other streams of a like age. The age of a truncated stream is its
//! retention. Any other stream may keep everything, and so shares no file with a truncated one.

use std::collections::BTreeMap;

use super::{Stream, Streams};
use crate::liveness::Liveness;
use crate::name::Keys;
use crate::table::Row;

/// The group of bodies that only queues still need.
const NO_STREAM: u64 = 0;
/// The logarithm of an age is added to one of these.
const FIRST_GROWING_GROUP: u64 = 100;
const FIRST_TRUNCATED_GROUP: u64 = 200;
const FIRST_OWN_GROUP: u64 = 1000;
/// Keeps the names of files short. Two sets of streams with one number merely share files.
const OWN_GROUPS: u64 = 1 << 40;
/// A group of its own takes this part of a segment. That bounds the files that one compaction syncs.
const OWN_GROUP_SHARE: u64 = 64;

pub fn is_shared_group(group: u64) -> bool {
    group < FIRST_OWN_GROUP
}

/// The streams that have a body.
#[derive(Clone, Copy)]
struct Owners {
    hash: u64,
    /// The lowest key that any of them has.
    oldest_key: u64,
    are_truncated: bool,
}

/// The group of each of `rows`, whose keys rise. `last_key` is the newest key, from which ages are counted.
pub fn groups_of(rows: &[Row], streams: &Streams, last_key: u64, segment_bytes: u64) -> Vec<u64> {
    let owners = owners_of(rows, streams);
    let mut bytes = BTreeMap::<u64, u64>::new();
    for (row, owners) in rows.iter().zip(&owners) {
        if let Some(owners) = owners {
            *bytes.entry(owners.hash).or_default() += u64::from(row.size);
        }
    }
    let group = |Owners { hash, oldest_key, are_truncated }| {
        if bytes[&hash] >= segment_bytes / OWN_GROUP_SHARE {
            FIRST_OWN_GROUP + hash % OWN_GROUPS
        } else {
            let first = if are_truncated { FIRST_TRUNCATED_GROUP } else { FIRST_GROWING_GROUP };
            first + u64::from(last_key.saturating_sub(oldest_key).max(1).ilog2())
        }
    };
    owners.into_iter().map(|owners| owners.map_or(NO_STREAM, group)).collect()
}

fn owners_of(rows: &[Row], streams: &Streams) -> Vec<Option<Owners>> {
    let mut all = vec![None; rows.len()];
    let (Some(first), Some(last)) = (rows.first(), rows.last()) else { return all };
    let keys = Keys { start: first.key, end: last.key + 1, count: rows.len() as u64 };
    for Stream { id, keys: live, is_truncated } in &streams.each {
        let Some(oldest_key) = live.min() else { continue };
        let hash = mix(*id);
        for key in Liveness::new(live, u64::MAX).among(keys) {
            if let Ok(position) = rows.binary_search_by_key(&key, |row| row.key) {
                let owners = all[position].get_or_insert(Owners { hash: 0, oldest_key, are_truncated: true });
                owners.hash = owners.hash.wrapping_add(hash);
                owners.oldest_key = owners.oldest_key.min(oldest_key);
                owners.are_truncated &= is_truncated;
            }
        }
    }
    all
}

/// Spreads a number over all bits, so that the sums of different sets differ.
fn mix(number: u64) -> u64 {
    (0..3).fold(!number, |hash, _| (hash ^ (hash >> 31)).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The groups of the keys from 1000 on, where 100 bytes make a group of their own. The first `truncated`
    /// streams are so.
    fn groups<const N: usize>(sizes: [u32; N], streams: &[&[u64]], truncated: u64) -> [u64; N] {
        let rows: Vec<_> = (1000..).zip(sizes).map(|(key, size)| Row { key, offset: 0, size }).collect();
        let stream = |(id, keys): (u64, &&[u64])| Stream {
            id,
            keys: keys.iter().collect(),
            is_truncated: id < truncated,
        };
        let streams = (0..).zip(streams).map(stream).collect();
        groups_of(&rows, &streams, 1100, 100 * OWN_GROUP_SHARE).try_into().unwrap()
    }

    #[test]
    fn each_busy_set_of_streams_has_its_own_group() {
        let [first, both, second, first_again] =
            groups([50, 100, 100, 50], &[&[1000, 1001, 1003], &[1001, 1002]], 0);
        assert!(first == first_again && first != both && both != second && first != second);
        assert!(![first, both, second].into_iter().any(is_shared_group));
    }

    #[test]
    fn slow_streams_are_grouped_by_the_age_of_the_oldest() {
        let streams: [&[u64]; 3] = [&[1000, 1003], &[990, 1001], &[5, 1002, 1003]];
        assert_eq!(groups([10; 5], &streams, 3), [206, 206, 210, 210, NO_STREAM]);
        assert_eq!(groups([10; 5], &streams, 1), [206, 106, 110, 110, NO_STREAM]);
    }
}
