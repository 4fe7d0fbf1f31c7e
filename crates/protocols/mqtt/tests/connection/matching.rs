use leveret_convert::mqtt::properties::{PropertyList, SUBSCRIPTION_ID, Value};
use leveret_convert::mqtt::wire::Reader;
use leveret_model::{TopicSubscription, topic_binding_key, topic_matches, topic_routing_key};

use crate::{Peer, connect_v5, deliver, message, subscription};

/// All paths of one to three of these levels.
fn paths(levels: &[&str]) -> Vec<String> {
    let longer = |all: &[String]| {
        all.iter().flat_map(|it| levels.iter().map(move |level| format!("{it}/{level}"))).collect()
    };
    let one: Vec<String> = levels.iter().map(|level| level.to_string()).collect();
    let two: Vec<String> = longer(&one);
    [longer(&two), two, one].concat().into_iter().filter(|path| !path.is_empty()).collect()
}

/// A topic exchange's rule.
fn is_bound(binding_key: &[u8], key: &[u8]) -> bool {
    let mut words = key.split(|&byte| byte == b'.');
    for wanted in binding_key.split(|&byte| byte == b'.') {
        if wanted == b"#" {
            return true;
        }
        if !words.next().is_some_and(|word| wanted == b"*" || wanted == word) {
            return false;
        }
    }
    words.next().is_none()
}

/// `None` if the message is dropped.
fn subscription_ids(peer: &mut Peer, topic: &str) -> Option<Vec<u32>> {
    let packet = peer.hear(&[deliver("qos0", 1, message(topic, 0, b""))]);
    let mut reader = Reader(packet.get(1..)?);
    reader.varint().unwrap();
    assert_eq!(reader.text(), Ok(topic.as_bytes()));
    reader.varint().unwrap();
    let id = |it: Value<'_>| if let Value::Number(id) = it { id } else { 0 };
    let mut ids: Vec<_> =
        PropertyList(reader.0).iter().filter(|it| it.id == SUBSCRIPTION_ID).map(|it| id(it.value)).collect();
    ids.sort_unstable();
    Some(ids)
}

#[test]
fn a_delivery_is_for_the_filters_that_match_and_is_dropped_if_only_a_binding_does() {
    let filters = paths(&["a", "a-", "", "+", "*", "a.a", "$a", "#"]);
    let filters: Vec<_> = filters
        .iter()
        .filter(|it| !it.trim_end_matches('#').contains('#'))
        .filter(|it| !it.contains("#/"))
        .collect();
    for step in [1, 7, 31, 150] {
        let numbered =
            |(filter, id): (&&String, u32)| TopicSubscription { id: Some(id), ..subscription(filter, 0) };
        let all: Vec<_> = filters.iter().step_by(step).zip(1..).map(numbered).collect();
        let mut peer = Peer::connected(&connect_v5(b""), &all);
        for topic in paths(&["a", "", "*", "a.a", "$a"]) {
            let keys = [topic_routing_key(topic.as_bytes()), topic_binding_key(topic.as_bytes())];
            let is_routed =
                |it: &TopicSubscription| keys.iter().any(|key| is_bound(&topic_binding_key(&it.filter), key));
            let exact: Vec<_> = all
                .iter()
                .filter(|it| topic_matches(&it.filter, topic.as_bytes()))
                .filter_map(|it| it.id)
                .collect();
            let expected = Some(exact).filter(|exact| !exact.is_empty() || !all.iter().any(is_routed));
            assert_eq!(subscription_ids(&mut peer, &topic), expected, "{topic}, with every {step}th filter");
        }
    }
}
