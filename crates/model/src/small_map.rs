//! Ordered maps and sets that usually have one entry, such as the consumers of a queue.
//!
//! A B-tree allocates room for eleven at its first, which adds up with a queue for each of thousands of devices.

use std::borrow::Borrow;
use std::collections::BTreeMap;

#[derive(Clone, Debug)]
enum Entries<K, V> {
    One(K, V),
    /// While it is empty, it has no allocation.
    Other(BTreeMap<K, V>),
}

#[derive(Clone, Debug)]
pub struct SmallMap<K, V>(Entries<K, V>);

impl<K, V> Default for SmallMap<K, V> {
    fn default() -> Self {
        Self(Entries::Other(BTreeMap::new()))
    }
}

impl<K: Ord, V> SmallMap<K, V> {
    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Entries::One(..) => 1,
            Entries::Other(map) => map.len(),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        match &self.0 {
            Entries::One(own, value) => (own.borrow() == key).then_some(value),
            Entries::Other(map) => map.get(key),
        }
    }

    pub fn contains_key<Q: Ord + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.get(key).is_some()
    }

    pub fn insert(&mut self, key: K, value: V) {
        let mut map = match std::mem::take(self).0 {
            Entries::One(first, its_value) => BTreeMap::from([(first, its_value)]),
            Entries::Other(map) if map.is_empty() => return self.0 = Entries::One(key, value),
            Entries::Other(map) => map,
        };
        map.insert(key, value);
        self.0 = Entries::Other(map);
    }

    pub fn remove(&mut self, key: &K) {
        let is_emptied = match &mut self.0 {
            Entries::One(own, _) => own == key,
            Entries::Other(map) => map.remove(key).is_some() && map.is_empty(),
        };
        if is_emptied {
            *self = Self::default();
        }
    }

    /// In the order of the keys.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> + Clone {
        let (one, other) = match &self.0 {
            Entries::One(key, value) => (Some((key, value)), Default::default()),
            Entries::Other(map) => (None, map.iter()),
        };
        one.into_iter().chain(other)
    }

    pub fn values(&self) -> impl Iterator<Item = &V> + Clone {
        self.iter().map(|(_, value)| value)
    }

    pub fn first_value(&self) -> Option<&V> {
        self.values().next()
    }
}

#[derive(Clone, Debug)]
pub struct SmallSet<T>(SmallMap<T, ()>);

impl<T> Default for SmallSet<T> {
    fn default() -> Self {
        Self(SmallMap::default())
    }
}

impl<T: Ord> SmallSet<T> {
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, item: &T) -> bool {
        self.0.contains_key(item)
    }

    pub fn insert(&mut self, item: T) {
        self.0.insert(item, ());
    }

    pub fn remove(&mut self, item: &T) {
        self.0.remove(item);
    }

    /// In order.
    pub fn iter(&self) -> impl Iterator<Item = &T> + Clone {
        self.0.iter().map(|(item, ())| item)
    }

    pub fn first(&self) -> Option<&T> {
        self.iter().next()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_b_tree_after_every_short_history() {
        const STEPS: u32 = 6;
        for history in 0..6_u32.pow(STEPS) {
            let (mut small, mut plain) = (SmallMap::default(), BTreeMap::new());
            for step in 0..STEPS {
                let action = history / 6_u32.pow(step) % 6;
                let key = action / 2;
                if action % 2 == 0 {
                    small.insert(key, step);
                    plain.insert(key, step);
                } else {
                    small.remove(&key);
                    plain.remove(&key);
                }
                assert!(small.iter().eq(&plain) && small.len() == plain.len(), "{history}");
                assert_eq!(small.get(&1), plain.get(&1));
            }
        }
    }
}
