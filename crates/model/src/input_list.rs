//! The requests from one read, for a protocol whose publishes cannot borrow from the read buffer.

use bytes::BytesMut;

use crate::publish::{Publish, StoredPublish};
use crate::publish_run::{Input, PublishRun, RunBuilder};
use crate::request::{ConnectionRequest, Operation, Request, RequestHeader, SessionRequest};
use crate::time::Time;

#[derive(Debug)]
enum Item {
    Owned(Option<Input<'static>>),
    Publish(RequestHeader, StoredPublish),
}

/// It joins publishes into [runs](PublishRun) where it can.
#[derive(Debug, Default)]
pub struct InputList {
    items: Vec<Item>,
    run: RunBuilder,
    arena: BytesMut,
}

/// Small messages share a buffer of this size until the engine has copied them.
const ARENA_BYTES: usize = 64 << 10;

impl InputList {
    pub fn push(&mut self, request: Request<'static>) {
        self.end_run();
        self.items.push(Item::Owned(Some(request.into())));
    }

    pub fn push_to_session(&mut self, header: RequestHeader, request: SessionRequest) {
        self.push(Request { header, operation: Operation::Session(request) });
    }

    pub fn push_to_connection(&mut self, header: RequestHeader, request: ConnectionRequest) {
        self.push(Request { header, operation: Operation::Connection(request) });
    }

    /// Copies the message.
    #[inline]
    pub fn publish(&mut self, header: RequestHeader, publish: &Publish<'_>, now: Time) {
        if !self.run.continues_with(header, publish) {
            self.end_run();
        }
        if !self.run.push(header, publish, now) {
            let bytes = publish.envelope.arena_bytes();
            if self.arena.capacity() < bytes {
                self.arena = BytesMut::with_capacity(bytes.max(ARENA_BYTES));
            }
            self.items.push(Item::Publish(header, StoredPublish::new(publish, &mut self.arena)));
        }
    }

    #[inline]
    fn end_run(&mut self) {
        if self.run.len() >= PublishRun::MIN_WORTHWHILE {
            self.items.push(Item::Owned(Some(Input::Run(self.run.finish()))));
        } else if self.run.len() > 0 {
            if self.arena.capacity() < self.run.bytes() {
                self.arena = BytesMut::with_capacity(ARENA_BYTES);
            }
            let singly = self.run.finish_singly(&mut self.arena);
            self.items.extend(singly.map(|(header, publish)| Item::Publish(header, publish)));
        }
    }

    /// Gives out all that has been pushed. Call [`Self::clear`] before pushing more.
    pub fn take(&mut self) -> Vec<Input<'_>> {
        self.end_run();
        let items = self.items.iter_mut();
        items
            .filter_map(|item| match item {
                Item::Owned(input) => input.take(),
                Item::Publish(header, stored) => {
                    Some(Request { header: *header, operation: Operation::Publish(stored.publish()) }.into())
                }
            })
            .collect()
    }

    pub fn clear(&mut self) {
        self.items.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The routing keys and bodies of each input's publishes.
    fn grouped(publishes: &[(&str, &[u8])]) -> Vec<Vec<(String, usize)>> {
        let mut list = InputList::default();
        for (key, body) in publishes {
            list.publish(
                RequestHeader::default(),
                &Publish::new(b"x", key.as_bytes(), &[0, 0], body),
                Time(1),
            );
        }
        let describe = |request: Request<'_>| {
            let Operation::Publish(Publish { envelope, .. }) = request.operation else { unreachable!() };
            (crate::text(envelope.routing_key).into_owned(), envelope.body.len())
        };
        let of_input = |input| match input {
            Input::Request(request) => vec![describe(request)],
            Input::Run(run) => run.requests().map(describe).collect(),
        };
        list.take().into_iter().map(of_input).collect()
    }

    #[test]
    fn publishes_keep_their_order_and_four_alike_become_a_run() {
        let large = vec![0; 9000];
        let publishes: [(&str, &[u8]); 8] = [
            ("a", b"1"),
            ("b", b"1"),
            ("b", b"22"),
            ("b", b"333"),
            ("b", b"4444"),
            ("b", &large),
            ("b", b"1"),
            ("b", b"22"),
        ];
        let inputs = grouped(&publishes);
        assert_eq!(inputs.iter().map(Vec::len).collect::<Vec<_>>(), [1, 4, 1, 1, 1]);
        let expected: Vec<_> = publishes.iter().map(|(key, body)| (key.to_string(), body.len())).collect();
        assert_eq!(inputs.concat(), expected);
    }
}
