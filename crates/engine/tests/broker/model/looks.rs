//! Reading what the broker holds, without changing it.

use leveret_engine::{Actor, Broker, MessageState, Peek, PeekedMessage, Progress, Source};

use crate::harness::*;

/// Calls the broker until an operator's request is done.
pub fn finish(node: &Node, mut call: impl FnMut(&mut Broker) -> Progress) {
    assert!((0..1000).any(|_| node.call(&mut call) == Progress::Done), "a request never ends");
}

/// A queue that does not exist holds nothing. The pages are short, so that cursors are used.
pub fn peek(node: &Node, source: &Source, state: MessageState) -> Vec<PeekedMessage> {
    let mut messages = Vec::<PeekedMessage>::new();
    for _ in 0..1000 {
        let after = messages.last().map(|last| last.cursor.as_str());
        let mut page = Peek::new("/", source.clone(), state, after, 16).unwrap();
        let progress = node.act(|broker| broker.peek(Actor::Operator, &mut page));
        messages.append(&mut page.messages);
        match progress {
            Ok(Progress::TryAgain) => node.run(),
            Ok(Progress::Done) if page.has_more => {}
            _ => return messages,
        }
    }
    panic!("a peek never ends");
}

/// The number that a body begins with.
pub fn number_in(body: &[u8]) -> u64 {
    let word = body.split(|&byte| byte == b' ').next().unwrap();
    str::from_utf8(word).unwrap().parse().expect("the broker has invented a message")
}

/// The bodies of the receipts in the queue `receipts`.
pub fn receipts(node: &Node) -> Vec<serde_json::Value> {
    let receipts = peek(node, &Source::Queue("receipts".into()), MessageState::Ready);
    receipts.iter().map(|it| serde_json::from_slice(it.message.envelope().body).unwrap()).collect()
}
