//! The requests of one connection that some leader may yet need.

use std::collections::{BTreeMap, VecDeque};

use bytes::BytesMut;
use leveret_model::{Input, Operation, Request, RequestProgress, StoredRequest};

use crate::messages::{Requests, StoredInput, StoredInputs};

/// What an entry takes beside its requests, and a session number that has been used.
const ENTRY_BYTES: usize = 128;
const SESSION_BYTES: usize = 96;

#[derive(Debug)]
struct Entry {
    /// Its place among those of all sessions.
    order: u64,
    /// The count of its session's requests after it.
    end: u64,
    bytes: usize,
    requests: Requests,
}

#[derive(Debug, Default)]
struct Session {
    count: u64,
    entries: VecDeque<Entry>,
    /// So many of the first entries are done, and belong to an open transaction.
    done_entries: usize,
}

#[derive(Debug, Default)]
pub(crate) struct KeptRequests {
    sessions: BTreeMap<u16, Session>,
    next_order: u64,
    kept_bytes: usize,
    undone_bytes: usize,
    is_past_handshake: bool,
}

fn arena_bytes(input: &Input<'_>) -> usize {
    match input {
        Input::Request(Request { operation: Operation::Publish(it), .. }) => it.envelope.arena_bytes(),
        _ => 0,
    }
}

impl KeptRequests {
    /// Keeps the inputs, and gives `send` each series with one session number.
    pub fn add(&mut self, inputs: Vec<Input<'_>>, mut wire_bytes: usize, mut send: impl FnMut(Requests)) {
        let mut inputs = inputs.into_iter();
        while let Some(number) = inputs.as_slice().first().map(Input::session) {
            let series = inputs.as_slice().iter().take_while(|input| input.session() == number);
            let (length, mut arena) =
                (series.clone().count(), BytesMut::with_capacity(series.map(arena_bytes).sum()));
            let session = self.sessions.entry(number).or_default();
            let first = session.count;
            let stored = inputs.by_ref().take(length).map(|input| {
                session.count += input.request_count();
                self.is_past_handshake |= !matches!(&input, Input::Request(it) if it.session().is_none());
                match input {
                    Input::Request(request) => StoredInput::Request(StoredRequest::new(&request, &mut arena)),
                    Input::Run(run) => StoredInput::Run(run),
                }
            });
            let requests = Requests {
                first,
                wire_bytes: std::mem::take(&mut wire_bytes),
                inputs: StoredInputs(stored.collect()),
            };
            let bytes = ENTRY_BYTES + requests.bytes();
            (self.kept_bytes, self.undone_bytes) = (self.kept_bytes + bytes, self.undone_bytes + bytes);
            send(requests.clone());
            session.entries.push_back(Entry { order: self.next_order, end: session.count, bytes, requests });
            self.next_order += 1;
        }
    }

    pub fn note_progress(&mut self, number: u16, RequestProgress { done, released }: RequestProgress) {
        let Some(session) = self.sessions.get_mut(&number) else { return };
        self.is_past_handshake = true;
        while let Some(entry) = session.entries.get(session.done_entries).filter(|entry| entry.end <= done) {
            self.undone_bytes -= entry.bytes;
            session.done_entries += 1;
        }
        while let Some(entry) = session.entries.pop_front_if(|entry| entry.end <= released.min(done)) {
            self.kept_bytes -= entry.bytes;
            session.done_entries -= 1;
        }
        if session.entries.is_empty() {
            session.entries.shrink_to(4);
        }
    }

    /// All that it keeps, in the order in which the client sent it.
    pub fn all(&self) -> impl Iterator<Item = Requests> {
        let mut entries: Vec<_> = self.sessions.values().flat_map(|session| &session.entries).collect();
        entries.sort_unstable_by_key(|entry| entry.order);
        entries.into_iter().map(|entry| Requests { wire_bytes: 0, ..entry.requests.clone() })
    }

    /// How many requests there have been.
    pub fn count(&self) -> u64 {
        self.sessions.values().map(|session| session.count).sum()
    }

    pub fn bytes(&self) -> usize {
        self.kept_bytes + self.sessions.len() * SESSION_BYTES
    }

    /// Without those of open transactions, which no wait would free.
    pub fn undone_bytes(&self) -> usize {
        self.undone_bytes
    }

    /// False while it has all requests, and each is to the connection.
    pub fn is_past_handshake(&self) -> bool {
        self.is_past_handshake
    }
}
