//! A map for the ids that the way of a message looks up again and again.

use std::cell::Cell;
use std::hash::{BuildHasher, Hash};
use std::ops::Index;

use foldhash::fast::FixedState;
use hashbrown::HashTable;

/// A hash map that remembers where it last found a key. Messages come in runs for one session, exchange and queue,
/// so most lookups need no hash. Its order is the same in every run.
#[derive(Debug)]
pub struct IdMap<K, V> {
    table: HashTable<(K, V)>,
    /// Only a guess, which each lookup checks.
    last_bucket: Cell<usize>,
}

fn hash_of(key: impl Hash) -> u64 {
    FixedState::default().hash_one(key)
}

impl<K, V> Default for IdMap<K, V> {
    fn default() -> Self {
        Self { table: HashTable::new(), last_bucket: Cell::new(0) }
    }
}

impl<K: Copy + Eq + Hash, V> IdMap<K, V> {
    #[inline(always)]
    fn bucket_of(&self, key: K) -> Option<usize> {
        let last = self.last_bucket.get();
        if self.table.get_bucket(last).is_some_and(|entry| entry.0 == key) {
            Some(last)
        } else {
            self.search(key)
        }
    }

    #[inline(never)]
    fn search(&self, key: K) -> Option<usize> {
        let found = self.table.find_bucket_index(hash_of(key), |entry| entry.0 == key);
        found.inspect(|&bucket| self.last_bucket.set(bucket))
    }

    #[inline(always)]
    pub fn get(&self, key: &K) -> Option<&V> {
        self.table.get_bucket(self.bucket_of(*key)?).map(|entry| &entry.1)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.table.get_bucket_mut(self.bucket_of(*key)?).map(|entry| &mut entry.1)
    }

    pub fn contains_key(&self, key: &K) -> bool {
        self.bucket_of(*key).is_some()
    }

    /// Returns the value that it replaces.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        if let Some(present) = self.get_mut(&key) {
            return Some(std::mem::replace(present, value));
        }
        self.table.insert_unique(hash_of(key), (key, value), |entry| hash_of(entry.0));
        None
    }

    pub fn get_or_insert_default(&mut self, key: K) -> &mut V
    where
        V: Default,
    {
        let entry = self.table.entry(hash_of(key), |entry| entry.0 == key, |entry| hash_of(entry.0));
        &mut entry.or_insert_with(|| (key, V::default())).into_mut().1
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        let ((_, value), _) = self.table.get_bucket_entry(self.bucket_of(*key)?).ok()?.remove();
        Some(value)
    }

    pub fn clear(&mut self) {
        self.table.clear();
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.table.iter().map(|(key, value)| (key, value))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&K, &mut V)> {
        self.table.iter_mut().map(|(key, value)| (&*key, value))
    }

    pub fn keys(&self) -> impl ExactSizeIterator<Item = &K> {
        self.table.iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl ExactSizeIterator<Item = &V> {
        self.table.iter().map(|(_, value)| value)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.table.iter_mut().map(|(_, value)| value)
    }
}

impl<K: Copy + Eq + Hash, V> Index<&K> for IdMap<K, V> {
    type Output = V;

    #[inline(always)]
    fn index(&self, key: &K) -> &V {
        self.get(key).expect("the id has been found before")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_agrees_with_a_plain_map_while_it_grows_and_shrinks() {
        let (mut map, mut plain) = (IdMap::default(), BTreeMap::new());
        for step in 0..20_000_u32 {
            let (key, is_growing) = (hash_of(step / 2) % 300, step / 2000 % 2 == 0);
            if is_growing {
                assert_eq!(map.insert(key, step), plain.insert(key, step));
            } else {
                assert_eq!(map.remove(&key), plain.remove(&key));
            }
            assert_eq!(
                (map.get(&key), map.get(&7), map.len()),
                (plain.get(&key), plain.get(&7), plain.len())
            );
        }
    }
}
