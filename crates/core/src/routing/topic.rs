//! Topic bindings, as a tree of words.
//!
//! A key is matched by following all branches at once, so it costs at most words × nodes, however many
//! `#` the patterns have.

use super::Destinations;
use crate::definitions::Destination;
use crate::ids::Map;

const ROOT: usize = 0;

#[derive(Debug, Default)]
struct Node {
    words: Map<Box<[u8]>, usize>,
    star: Option<usize>,
    hash: Option<usize>,
    /// It was reached by a `#`, and so takes any number of further words.
    repeats: bool,
    destinations: Destinations,
}

impl Node {
    fn child(&self, word: &[u8]) -> Option<usize> {
        match word {
            b"*" => self.star,
            b"#" => self.hash,
            _ => self.words.get(word).copied(),
        }
    }

    fn set_child(&mut self, word: &[u8], child: Option<usize>) {
        match (word, child) {
            (b"*", _) => self.star = child,
            (b"#", _) => self.hash = child,
            (_, Some(child)) => drop(self.words.insert(word.into(), child)),
            (_, None) => drop(self.words.remove(word)),
        }
    }

    fn is_unused(&self) -> bool {
        self.destinations.is_empty() && self.words.is_empty() && self.star.is_none() && self.hash.is_none()
    }
}

/// The nodes that the words so far have reached. Kept between messages for its buffers.
#[derive(Debug, Default)]
pub(super) struct Walk {
    current: Vec<usize>,
    next: Vec<usize>,
    /// The step at which each node was last reached.
    reached_at: Vec<u64>,
    step: u64,
}

#[derive(Debug)]
pub(crate) struct TopicTree {
    nodes: Vec<Node>,
    free: Vec<usize>,
}

impl Default for TopicTree {
    fn default() -> Self {
        Self { nodes: vec![Node::default()], free: Vec::new() }
    }
}

/// The empty key has no words, where "." has two empty ones.
fn words(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    key.split(|&byte| byte == b'.').skip(usize::from(key.is_empty()))
}

impl TopicTree {
    pub(super) fn add(&mut self, pattern: &[u8], destination: Destination) {
        let mut node = ROOT;
        for word in words(pattern) {
            node = self.nodes[node].child(word).unwrap_or_else(|| {
                let child = self.free.pop().unwrap_or(self.nodes.len());
                self.nodes.resize_with(self.nodes.len().max(child + 1), Node::default);
                self.nodes[child].repeats = word == b"#";
                self.nodes[node].set_child(word, Some(child));
                child
            });
        }
        self.nodes[node].destinations.add(destination);
    }

    pub(super) fn remove(&mut self, pattern: &[u8], destination: Destination) {
        let (mut node, mut path) = (ROOT, Vec::new());
        for word in words(pattern) {
            path.push((node, word));
            let Some(child) = self.nodes[node].child(word) else { return };
            node = child;
        }
        self.nodes[node].destinations.remove(destination);
        while self.nodes[node].is_unused()
            && let Some((parent, word)) = path.pop()
        {
            self.nodes[node] = Node::default();
            self.nodes[parent].set_child(word, None);
            self.free.push(node);
            node = parent;
        }
    }

    pub(super) fn route(&self, key: &[u8], walk: &mut Walk, found: &mut Vec<Destination>) {
        walk.reached_at.resize(walk.reached_at.len().max(self.nodes.len()), 0);
        walk.next.clear();
        walk.step += 1;
        self.reach(Some(ROOT), walk);
        for word in words(key) {
            std::mem::swap(&mut walk.current, &mut walk.next);
            walk.step += 1;
            while let Some(index) = walk.current.pop() {
                let node = &self.nodes[index];
                self.reach(node.words.get(word).copied(), walk);
                self.reach(node.star, walk);
                self.reach(node.repeats.then_some(index), walk);
            }
        }
        walk.next.iter().for_each(|&index| self.nodes[index].destinations.append_to(found));
    }

    /// Reaching a node also reaches the `#` below it, which may stand for no word at all.
    #[inline]
    fn reach(&self, mut node: Option<usize>, walk: &mut Walk) {
        while let Some(index) = node.filter(|&index| walk.reached_at[index] != walk.step) {
            walk.reached_at[index] = walk.step;
            walk.next.push(index);
            node = self.nodes[index].hash;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::QueueId;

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
        let mut found = Vec::new();
        tree.route(key.as_bytes(), &mut Walk::default(), &mut found);
        found.sort();
        found
    }

    #[test]
    fn agrees_with_a_plain_matcher_while_bindings_come_and_go() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut phrase = || {
            let count = random.usize(0..5);
            (0..count).map(|_| ["a", "b", "", "*", "#"][random.usize(0..5)]).collect::<Vec<_>>().join(".")
        };
        let (mut tree, mut bound) = (TopicTree::default(), std::collections::VecDeque::new());
        for number in 0..2000 {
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
        assert_eq!(tree.free.len(), tree.nodes.len() - 1);
    }

    #[test]
    fn many_hashes_do_not_take_exponential_time() {
        let mut tree = TopicTree::default();
        tree.add(format!("{}z", "#.a.".repeat(60)).as_bytes(), Destination::Queue(QueueId(1)));
        assert_eq!(matches(&tree, &format!("{}y", "a.".repeat(120))), []);
        assert_eq!(matches(&tree, &format!("{}z", "a.".repeat(120))).len(), 1);
    }
}
