//! Reading what the broker holds, without changing it.

use leveret_model::{MessageHolder, MessageState, Peek, PeekedMessage};

use crate::harness::*;

/// A queue that does not exist holds nothing. The pages are short, so that cursors are used.
pub fn peek(node: &Node, holder: &MessageHolder, state: MessageState) -> Vec<PeekedMessage> {
    let mut messages = Vec::<PeekedMessage>::new();
    for _ in 0..1000 {
        let after = messages.last().map(|last| last.cursor.clone());
        let mut page =
            node.peek(Peek { after, ..first_page("/", holder.clone(), state, 16) }).unwrap_or_default();
        messages.append(&mut page.messages);
        if !page.has_more {
            return messages;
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
    let receipts = peek(node, &MessageHolder::Queue("receipts".into()), MessageState::Ready);
    receipts.iter().map(|it| serde_json::from_slice(it.message.envelope().body).unwrap()).collect()
}
