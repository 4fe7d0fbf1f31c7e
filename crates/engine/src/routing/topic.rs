//! Topic bindings, as a radix tree of words.
//!
//! Words that lead to one node only are kept together in it, so a binding adds at most two nodes. A key
//! visits each node at most once, with the set of all positions in the key at which the node can begin.

use std::cell::OnceCell;

use leveret_model::{Destination, Map, shrink};
use smallvec::SmallVec;

use super::budget::{MAX_TOPIC_WORDS, OverLimit};
use super::destinations::Destinations;
use super::search::Search;

/// The empty key has no words, where "." has two empty ones.
fn words(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    key.split(|&byte| byte == b'.').skip(usize::from(key.is_empty()))
}

/// Puts a dot before each word, so that any run of words is a slice.
fn path_of(pattern: &[u8]) -> Vec<u8> {
    if pattern.is_empty() { Vec::new() } else { [b".", pattern].concat() }
}

#[inline]
fn words_of_path(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'.').skip(1)
}

/// Numbers from 0 to `MAX_TOPIC_WORDS`: how many words of the key a pattern may have matched so far.
#[derive(Clone, Copy, Default)]
struct Positions([u64; MAX_TOPIC_WORDS / 64 + 1]);

impl Positions {
    fn only(position: usize) -> Self {
        let mut positions = Self::default();
        positions.insert(position);
        positions
    }

    /// From `start` up to `end`, which is left out.
    fn range(start: usize, end: usize) -> Self {
        let below =
            |bound: usize, limb: usize| !u64::MAX.unbounded_shl(bound.saturating_sub(64 * limb) as u32);
        Self(std::array::from_fn(|limb| below(end, limb) & !below(start, limb)))
    }

    fn insert(&mut self, position: usize) {
        self.0[position / 64] |= 1 << (position % 64);
    }

    fn contains(self, position: usize) -> bool {
        self.0[position / 64] >> (position % 64) & 1 == 1
    }

    fn first(self) -> Option<usize> {
        let limb = self.0.iter().position(|&bits| bits != 0)?;
        Some(64 * limb + self.0[limb].trailing_zeros() as usize)
    }

    fn and(self, other: Self) -> Self {
        Self(std::array::from_fn(|limb| self.0[limb] & other.0[limb]))
    }

    fn without(self, other: Self) -> Self {
        Self(std::array::from_fn(|limb| self.0[limb] & !other.0[limb]))
    }

    fn plus_one(self) -> Self {
        let carry = |limb: usize| limb.checked_sub(1).map_or(0, |lower| self.0[lower] >> 63);
        Self(std::array::from_fn(|limb| self.0[limb] << 1 | carry(limb)))
    }
}

/// How far a pattern has come in the key. Only a `#` makes that uncertain.
#[derive(Clone, Copy)]
enum Progress {
    At(usize),
    /// Never empty.
    AnyOf(Positions),
}

struct Key<'a> {
    words: SmallVec<[&'a [u8]; 8]>,
    /// Where each different word occurs. Only a word after a `#` needs it.
    occurrences: OnceCell<Map<&'a [u8], Positions>>,
}

impl Key<'_> {
    /// A short key is searched faster than it is indexed.
    fn positions_of(&self, word: &[u8]) -> Positions {
        if !self.words.spilled() {
            let mut found = Positions::default();
            let same = self.words.iter().enumerate().filter(|(_, other)| **other == word);
            same.for_each(|(position, _)| found.insert(position));
            return found;
        }
        let occurrences = self.occurrences.get_or_init(|| {
            let mut all = Map::<_, Positions>::default();
            self.words.iter().enumerate().for_each(|(at, word)| all.entry(*word).or_default().insert(at));
            all
        });
        occurrences.get(word).copied().unwrap_or_default()
    }

    /// Matches one more word of a pattern.
    #[inline]
    fn advance(&self, progress: Progress, word: &[u8]) -> Option<Progress> {
        let end = self.words.len();
        let positions = match (progress, word) {
            (Progress::At(at), b"#") => Positions::range(at, end + 1),
            (Progress::At(at), _) => {
                let next = *self.words.get(at)?;
                return (word == b"*" || word == next).then_some(Progress::At(at + 1));
            }
            (Progress::AnyOf(all), b"#") => Positions::range(all.first()?, end + 1),
            (Progress::AnyOf(all), b"*") => all.without(Positions::only(end)).plus_one(),
            (Progress::AnyOf(all), _) => all.and(self.positions_of(word)).plus_one(),
        };
        positions.first().map(|_| Progress::AnyOf(positions))
    }

    #[inline]
    fn is_matched(&self, progress: Progress) -> bool {
        match progress {
            Progress::At(at) => at == self.words.len(),
            Progress::AnyOf(all) => all.contains(self.words.len()),
        }
    }
}

/// By the first word of their paths.
#[derive(Debug, Default)]
struct Children {
    words: Map<Box<[u8]>, Box<Node>>,
    star: Option<Box<Node>>,
    hash: Option<Box<Node>>,
}

impl Children {
    fn len(&self) -> usize {
        self.words.len() + usize::from(self.star.is_some()) + usize::from(self.hash.is_some())
    }

    fn get_mut(&mut self, word: &[u8]) -> Option<&mut Node> {
        match word {
            b"*" => self.star.as_deref_mut(),
            b"#" => self.hash.as_deref_mut(),
            _ => self.words.get_mut(word).map(Box::as_mut),
        }
    }

    fn insert(&mut self, node: Node) {
        let first = words_of_path(&node.path).next().expect("only the root has no words");
        match first {
            b"*" => self.star = Some(node.into()),
            b"#" => self.hash = Some(node.into()),
            word => drop(self.words.insert(word.into(), node.into())),
        }
    }

    fn remove(&mut self, word: &[u8]) {
        match word {
            b"*" => self.star = None,
            b"#" => self.hash = None,
            _ => drop(self.words.remove(word)),
        }
        shrink(&mut self.words);
    }

    fn into_any(self) -> Option<Box<Node>> {
        self.star.or(self.hash).or_else(|| self.words.into_values().next())
    }
}

/// Every node but the root has a destination or at least two children. A pattern has at most 256 words,
/// which bounds the depth of each recursion here.
#[derive(Debug, Default)]
struct Node {
    /// The words between its parent and it.
    path: Box<[u8]>,
    children: Option<Box<Children>>,
    destinations: Destinations,
}

impl Node {
    /// `rest` is what follows this node's own path.
    fn add(&mut self, rest: &[u8], destination: Destination) {
        let Some(word) = words_of_path(rest).next() else { return self.destinations.add(destination) };
        let children = self.children.get_or_insert_default();
        let Some(child) = children.get_mut(word) else {
            let destinations = Destinations::One(destination, 1);
            return children.insert(Self { path: rest.into(), children: None, destinations });
        };
        let pairs = words_of_path(rest).zip(words_of_path(&child.path));
        let shared = pairs.take_while(|(one, other)| one == other).map(|(word, _)| 1 + word.len()).sum();
        if shared < child.path.len() {
            let whole = std::mem::take(child);
            child.path = whole.path[..shared].into();
            child
                .children
                .get_or_insert_default()
                .insert(Self { path: whole.path[shared..].into(), ..whole });
        }
        child.add(&rest[shared..], destination);
    }

    /// The binding must have been added.
    fn remove(&mut self, rest: &[u8], destination: Destination) {
        let Some(word) = words_of_path(rest).next() else { return self.destinations.remove(destination) };
        let children = self.children.as_mut().expect("a binding has its node");
        let child = children.get_mut(word).expect("a binding has its node");
        child.remove(&rest[child.path.len()..], destination);
        if !child.destinations.is_empty() || child.children.as_ref().is_some_and(|it| it.len() > 1) {
            return;
        }
        match child.children.take().and_then(|children| children.into_any()) {
            Some(only) => *child = Self { path: [&*child.path, &*only.path].concat().into(), ..*only },
            None => children.remove(word),
        }
        self.children.take_if(|children| children.len() == 0);
    }

    fn route(&self, key: &Key<'_>, mut progress: Progress, search: &mut Search) -> Result<(), OverLimit> {
        for word in words_of_path(&self.path) {
            search.budget.spend_on(word)?;
            let Some(next) = key.advance(progress, word) else { return Ok(()) };
            progress = next;
        }
        if key.is_matched(progress) {
            self.destinations.add_to(search)?;
        }
        let Some(children) = &self.children else { return Ok(()) };
        for wildcard in [&children.star, &children.hash].into_iter().flatten() {
            wildcard.route(key, progress, search)?;
        }
        let mut follow = |word: &[u8]| {
            search.budget.spend_on(word)?;
            children.words.get(word).map_or(Ok(()), |child| child.route(key, progress, search))
        };
        match progress {
            Progress::At(at) => key.words.get(at).map_or(Ok(()), |word| follow(word)),
            Progress::AnyOf(all) if children.words.len() <= key.words.len() - all.first().unwrap_or(0) => {
                children.words.values().try_for_each(|child| child.route(key, progress, search))
            }
            Progress::AnyOf(mut left) => {
                while let Some(word) = left.first().and_then(|at| key.words.get(at)) {
                    left = left.without(key.positions_of(word));
                    follow(word)?;
                }
                Ok(())
            }
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct TopicTree {
    root: Node,
}

impl TopicTree {
    pub fn add(&mut self, pattern: &[u8], destination: Destination) {
        self.root.add(&path_of(pattern), destination);
    }

    pub fn remove(&mut self, pattern: &[u8], destination: Destination) {
        self.root.remove(&path_of(pattern), destination);
    }

    pub fn route(&self, key: &[u8], search: &mut Search) -> Result<(), OverLimit> {
        let key = Key { words: words(key).take(MAX_TOPIC_WORDS + 1).collect(), occurrences: OnceCell::new() };
        if key.words.len() > MAX_TOPIC_WORDS {
            return Err(OverLimit::TopicWords);
        }
        search.budget.spend(key.words.len())?;
        self.root.route(&key, Progress::At(0), search)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::routing::budget::Budget;
    use leveret_model::QueueId;

    fn plainly_matches(pattern: &[&[u8]], key: &[&[u8]]) -> bool {
        match (pattern, key) {
            ([b"#", rest @ ..], _) => (0..=key.len()).any(|skipped| plainly_matches(rest, &key[skipped..])),
            ([word, rest @ ..], [first, others @ ..]) => {
                (*word == b"*" || word == first) && plainly_matches(rest, others)
            }
            _ => pattern.is_empty() && key.is_empty(),
        }
    }

    fn matches(tree: &TopicTree, key: &str) -> Vec<Destination> {
        let random = fastrand::Rng::with_seed(0);
        let mut search =
            Search { budget: Budget::new(10_000), found: Vec::new(), histories: Vec::new(), random };
        tree.route(key.as_bytes(), &mut search).unwrap();
        search.found.sort();
        search.found
    }

    #[test]
    fn agrees_with_a_plain_matcher_while_bindings_come_and_go() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut phrase = || {
            let count = random.usize(0..7);
            (0..count).map(|_| ["a", "b", "", "*", "#"][random.usize(0..5)]).collect::<Vec<_>>().join(".")
        };
        let (mut tree, mut bound) = (TopicTree::default(), std::collections::VecDeque::new());
        for number in 0..20_000 {
            let (pattern, destination) = (phrase(), Destination::Queue(QueueId(number)));
            tree.add(pattern.as_bytes(), destination);
            bound.push_back((pattern, destination));
            if let Some((pattern, destination)) = bound.pop_front_if(|_| number >= 30) {
                tree.remove(pattern.as_bytes(), destination);
            }
            let key = phrase();
            let key_words: Vec<_> = words(key.as_bytes()).collect();
            let fits =
                |pattern: &str| plainly_matches(&words(pattern.as_bytes()).collect::<Vec<_>>(), &key_words);
            let expected: Vec<_> =
                bound.iter().filter(|(pattern, _)| fits(pattern)).map(|(_, to)| *to).collect();
            assert_eq!(matches(&tree, &key), expected, "key {key:?}");
        }
        bound.iter().for_each(|(pattern, destination)| tree.remove(pattern.as_bytes(), *destination));
        assert!(tree.root.children.is_none() && tree.root.destinations.is_empty());
    }

    #[test]
    fn many_hashes_do_not_take_exponential_time() {
        let mut tree = TopicTree::default();
        tree.add(format!("{}z", "#.a.".repeat(60)).as_bytes(), Destination::Queue(QueueId(1)));
        assert_eq!(matches(&tree, &format!("{}y", "a.".repeat(120))), []);
        assert_eq!(matches(&tree, &format!("{}z", "a.".repeat(120))).len(), 1);
    }

    #[test]
    fn the_longest_key_is_matched_to_its_last_word() {
        let (mut tree, dots) = (TopicTree::default(), ".".repeat(255));
        for (number, pattern) in
            [&*dots, &dots[1..], "#.", "#.a", &format!("#{}", &dots[1..])].iter().enumerate()
        {
            tree.add(pattern.as_bytes(), Destination::Queue(QueueId(number as u64)));
        }
        assert_eq!(matches(&tree, &dots), [0, 2, 4].map(|number| Destination::Queue(QueueId(number))));
    }
}
