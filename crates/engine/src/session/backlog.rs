//! The requests of one connection that cannot be carried out yet.
//!
//! A request that waits for a read from disk, or for a permission, holds up only its own session. One that waits
//! because the broker is behind holds up the whole connection, which is then not read: that is the
//! back-pressure on a client.

use std::collections::{BTreeMap, VecDeque};

use bytes::BytesMut;
use leveret_model::{Error, Operation, Publish, Request, StoredRequest};

const MAX_ARENA_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wait {
    /// A message is being read, or expired ones are being cleared away.
    Message,
    /// The index is being asked for a deduplication key.
    Key,
    /// An auth backend is being asked whether the user may do this.
    Permission,
    /// An auth backend is being asked about the login, or about its virtual host.
    Login,
    /// The disk is behind, or other connections are with their output.
    Capacity,
    Alarm,
    /// The client does not read its replies.
    Reader,
    /// The connection has caused much work, and the others go first.
    Turn,
    /// A request to the connection comes after all that its sessions have waiting.
    Sessions,
}

impl Wait {
    pub(super) fn holds_connection(self) -> bool {
        !matches!(self, Self::Message | Self::Key | Self::Permission)
    }
}

/// Why a request was not carried out.
#[derive(Debug)]
pub(super) enum Refusal {
    Error(Error),
    /// Nothing has changed, and the request is to be tried again.
    Wait(Wait),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// Requests in their order, and what the first of them waits for.
#[derive(Debug, Default)]
pub(super) struct Waiting {
    pub requests: VecDeque<StoredRequest>,
    /// `None` once that is over.
    pub wait: Option<Wait>,
    /// How many of the first requests have had their deduplication keys asked for.
    pub prefetched: usize,
}

#[derive(Debug, Default)]
pub(super) struct Backlog {
    /// The sessions that wait alone. All their requests came before those in `shared`.
    pub sessions: BTreeMap<u16, Waiting>,
    /// What came after the connection as a whole had to wait.
    pub shared: Waiting,
    bytes: usize,
    arena: BytesMut,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.sessions.is_empty() && self.shared.requests.is_empty() && self.shared.wait.is_none()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Copies the request, which counts until it is given to `discard`.
    pub fn store(&mut self, request: &Request<'_>) -> StoredRequest {
        if let Operation::Publish(Publish { envelope, .. }) = &request.operation
            && self.arena.capacity() < envelope.arena_bytes()
        {
            self.arena = BytesMut::with_capacity(envelope.arena_bytes().max(self.bytes.min(MAX_ARENA_BYTES)));
        }
        let stored = StoredRequest::new(request, &mut self.arena);
        self.bytes += stored.bytes();
        stored
    }

    /// The request has been carried out.
    pub fn discard(&mut self, request: StoredRequest) {
        self.bytes -= request.bytes();
    }

    pub fn waits(&self) -> impl Iterator<Item = Wait> {
        self.sessions.values().chain([&self.shared]).filter_map(|waiting| waiting.wait)
    }

    /// Returns whether any wait has ended.
    pub fn end_waits(&mut self, is_over: impl Fn(Wait) -> bool) -> bool {
        let all = self.sessions.values_mut().chain([&mut self.shared]);
        all.filter_map(|waiting| waiting.wait.take_if(|wait| is_over(*wait))).count() > 0
    }

    /// Whether a new request of any session must go behind `shared`.
    pub fn holds_connection(&self) -> bool {
        !self.shared.requests.is_empty() || self.waits().any(Wait::holds_connection)
    }
}
