//! Hash tables that give the same order in every run.

/// A map with a fixed hash function, so that a run can be repeated exactly.
pub type Map<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;
pub type Set<K> = std::collections::HashSet<K, foldhash::fast::FixedState>;

/// Gives back the room of a map that has lost most of its entries, which no limit would count.
pub fn shrink<K: Eq + std::hash::Hash, V>(map: &mut Map<K, V>) {
    if map.len() <= map.capacity() / 4 {
        map.shrink_to_fit();
    }
}
