//! A session's subscriptions, and which of them a delivery is for.
//!
//! The exchange has routed the message by binding keys, which match more than MQTT's filters do: a dot in a topic also
//! divides it, `*` is a wildcard, and `$` is not special. So the subscriptions are first searched as the exchange has
//! searched them, and then held to MQTT's rule.

use leveret_convert::mqtt::{Outgoing, Topic, topic_of_binding_key};
use leveret_model::{
    MORE_KEYS, Name, QOS0_CONSUMER, QOS1_CONSUMER, RETAINED_FOR, TopicSubscription, Value,
    split_shared_filter, topic_binding_key, topic_matches,
};
use smallvec::{SmallVec, smallvec};

/// Up to this many are quicker tried one by one.
const FEW: usize = 4;

#[derive(Debug)]
struct Entry {
    binding_key: Box<[u8]>,
    subscription: TopicSubscription,
}

impl Entry {
    fn new(subscription: TopicSubscription) -> Self {
        Self { binding_key: topic_binding_key(unshared(&subscription.filter)).into(), subscription }
    }

    /// Without the group of a shared subscription.
    #[inline]
    fn filter(&self) -> &[u8] {
        unshared(&self.subscription.filter)
    }

    fn order(&self) -> (&[u8], &[u8]) {
        (&self.binding_key, &self.subscription.filter)
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + self.binding_key.len() + self.subscription.filter.len()
    }
}

#[inline]
fn unshared(filter: &[u8]) -> &[u8] {
    split_shared_filter(filter).map_or(filter, |(_, filter)| filter)
}

/// The queue that a delivery comes from.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Source {
    Qos0,
    /// For QoS 2 too.
    Qos1,
    /// By its place among the shared subscriptions.
    Shared(usize),
}

/// How a message is to be sent.
#[derive(Debug, Default)]
pub(crate) struct Options {
    pub topic: Topic,
    pub qos: u8,
    pub retain: bool,
    pub subscription_ids: SmallVec<[u32; 4]>,
}

#[derive(Debug, Default)]
pub(crate) struct Subscriptions {
    /// In the order of their binding keys, so that those with the same first levels lie together.
    own: Vec<Entry>,
    /// In the order of their filters.
    shared: Vec<Entry>,
    bytes: usize,
}

impl Subscriptions {
    pub fn of(all: &[TopicSubscription]) -> Self {
        let entries = all.iter().cloned().map(Entry::new);
        let (mut shared, mut own): (Vec<_>, Vec<_>) =
            entries.partition(|it| split_shared_filter(&it.subscription.filter).is_some());
        shared.sort_by(|one, other| one.subscription.filter.cmp(&other.subscription.filter));
        own.sort_by(|one, other| one.order().cmp(&other.order()));
        own.shrink_to_fit();
        Self { bytes: own.iter().chain(&shared).map(Entry::bytes).sum(), own, shared }
    }

    /// Where the subscription is or would be: whether among the shared ones, and at which index.
    fn place_of(&self, filter: &[u8]) -> (bool, Result<usize, usize>) {
        if split_shared_filter(filter).is_some() {
            return (true, self.shared.binary_search_by_key(&filter, |it| &it.subscription.filter));
        }
        let key = topic_binding_key(filter);
        (false, self.own.binary_search_by_key(&(&key[..], filter), Entry::order))
    }

    pub fn insert(&mut self, subscription: TopicSubscription) {
        let (is_shared, place) = self.place_of(&subscription.filter);
        let list = if is_shared { &mut self.shared } else { &mut self.own };
        match place {
            Ok(index) => list[index].subscription = subscription,
            Err(index) => {
                // Most clients never have a second one.
                list.reserve_exact(usize::from(list.is_empty()));
                list.insert(index, Entry::new(subscription));
                self.bytes += list[index].bytes();
            }
        }
    }

    pub fn remove(&mut self, filter: &[u8]) {
        if let (is_shared, Ok(index)) = self.place_of(filter) {
            let list = if is_shared { &mut self.shared } else { &mut self.own };
            self.bytes -= list.remove(index).bytes();
            list.shrink_to(4 * list.len());
        }
    }

    pub fn held_bytes(&self) -> usize {
        self.bytes
    }

    /// It holds until the subscriptions change.
    #[inline]
    pub fn source_of(&self, consumer_tag: &Name) -> Source {
        if **consumer_tag == *QOS0_CONSUMER.as_bytes() {
            return Source::Qos0;
        }
        if **consumer_tag == *QOS1_CONSUMER.as_bytes() {
            return Source::Qos1;
        }
        if let (true, Ok(index)) = self.place_of(consumer_tag) { Source::Shared(index) } else { Source::Qos1 }
    }

    #[inline]
    pub fn needs_settling(&self, source: Source) -> bool {
        match source {
            Source::Qos0 => false,
            Source::Qos1 => true,
            Source::Shared(index) => self.shared[index].subscription.qos > 0,
        }
    }

    /// Gives `None` if the client is not to get the message.
    #[inline]
    pub fn options_for(&self, message: &Outgoing<'_>, source: Source, client_id: &[u8]) -> Option<Options> {
        let mut options = Options { topic: message.topic(), ..Options::default() };
        let mut matching = SmallVec::<[&Entry; FEW]>::new();
        let retained_for = message.envelope.annotations.get(RETAINED_FOR);
        if let Some(Value::Text(filter) | Value::Bytes(filter)) = retained_for {
            options.retain = true;
            if let (false, Ok(index)) = self.place_of(filter) {
                matching.push(&self.own[index]);
            }
        } else {
            let is_bound = self.find(message, source, &mut options.topic, &mut matching);
            matching.retain(|it| !(it.subscription.no_local && message.is_published_by(client_id)));
            if is_bound && matching.is_empty() {
                return None;
            }
        }
        // With none, its subscription has ended since, or an operator has bound the queue.
        let most = u8::from(self.needs_settling(source));
        let granted =
            matching.iter().map(|it| it.subscription.qos).max().filter(|_| most > 0).unwrap_or(most);
        options.qos = granted.min(message.qos());
        options.retain |=
            message.has_retain_flag() && matching.iter().any(|it| it.subscription.retain_as_published);
        options.subscription_ids.extend(matching.iter().filter_map(|it| it.subscription.id));
        Some(options)
    }

    /// Gathers the source's subscriptions that the message matches. Returns whether the binding of any does.
    #[inline]
    fn find<'a>(
        &'a self,
        message: &Outgoing<'_>,
        source: Source,
        topic: &mut Topic,
        matching: &mut SmallVec<[&'a Entry; FEW]>,
    ) -> bool {
        let (entries, has_qos) = match source {
            Source::Qos0 => (&self.own[..], false),
            Source::Qos1 => (&self.own[..], true),
            Source::Shared(index) => (&self.shared[index..=index], self.needs_settling(source)),
        };
        let is_of_source = |entry: &&Entry| (entry.subscription.qos > 0) == has_qos;
        if entries.len() <= FEW {
            matching
                .extend(entries.iter().filter(is_of_source).filter(|it| topic_matches(it.filter(), topic)));
            if !matching.is_empty() {
                return true;
            }
        }
        let (routing_key, mut is_bound) = (message.envelope.routing_key, false);
        let more_keys = message.envelope.array_annotation(MORE_KEYS).unwrap_or_default().texts();
        for key in std::iter::once(routing_key).chain(more_keys) {
            // Another protocol names a topic by a key: in its CC header too, and with `/` for a dot.
            let named = (!message.is_from_mqtt()).then(|| topic_of_binding_key(key));
            visit_bound(entries, key, |entry| {
                is_bound |= is_of_source(&entry);
                if is_of_source(&entry) && topic_matches(entry.filter(), named.as_ref().unwrap_or(topic)) {
                    matching.push(entry);
                }
            });
        }
        matching.sort_unstable_by_key(|entry| std::ptr::from_ref(*entry));
        matching.dedup_by_key(|entry| std::ptr::from_ref(*entry));
        if !message.is_from_mqtt()
            && !matching.is_empty()
            && !matching.iter().any(|it| topic_matches(it.filter(), topic))
        {
            *topic = topic_of_binding_key(routing_key);
        }
        is_bound
    }
}

/// Visits the entries whose binding keys match the key, by narrowing the sorted list one word at a time.
fn visit_bound<'a>(entries: &'a [Entry], key: &[u8], mut visit: impl FnMut(&'a Entry)) {
    // Each has entries that agree up to an offset at which a word begins, and the words of the key that are left.
    let mut branches: SmallVec<[_; 8]> = smallvec![(entries, 0, Some(key))];
    while let Some((entries, offset, words)) = branches.pop() {
        starting_with(entries, offset, b"#").iter().for_each(&mut visit);
        let Some(words) = words else { continue };
        let mut parts = words.splitn(2, |&byte| byte == b'.');
        let (word, rest) = (parts.next().unwrap_or_default(), parts.next());
        for wanted in
            [Some(&b"*"[..]), Some(word).filter(|word| !matches!(word, [b'*' | b'#']))].into_iter().flatten()
        {
            let (agreeing, end) = (starting_with(entries, offset, wanted), offset + wanted.len());
            if rest.is_none() {
                agreeing.iter().take_while(|it| it.binding_key.len() == end).for_each(&mut visit);
            }
            let longer = starting_with(agreeing, end, b".");
            if !longer.is_empty() {
                branches.push((longer, end + 1, rest));
            }
        }
    }
}

/// Of sorted entries that agree up to `offset`, those that go on with `prefix`.
fn starting_with<'a>(entries: &'a [Entry], offset: usize, prefix: &[u8]) -> &'a [Entry] {
    let rest = &entries[entries.partition_point(|it| it.binding_key[offset..] < *prefix)..];
    &rest[..rest.partition_point(|it| it.binding_key[offset..].starts_with(prefix))]
}
