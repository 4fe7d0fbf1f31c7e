//! Clients within the process, such as the HTTP API and webhooks. They use the same requests and events as a
//! client on a socket, so the same back-pressure and the same guarantees hold for them.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use leveret_engine::Engine;
use leveret_model::{
    ConnectionId, Error, Event, Input, LocalClient, Operation, Output, Reply, Request, RequestHeader,
    SessionRequest,
};
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::Stopped;
use crate::shard::Shard;

/// How long an operator's request may wait for the disk before it has begun.
pub const DISK_TIMEOUT: Duration = Duration::from_secs(30);

/// The outputs for a local client, until its task takes them.
pub(crate) struct LocalMailbox {
    outputs: Vec<Output>,
    wakeup: Arc<Notify>,
}

impl LocalMailbox {
    /// Returns what to notify once the engine's lock is released.
    pub fn push(&mut self, output: Output) -> Option<Arc<Notify>> {
        self.outputs.push(output);
        (self.outputs.len() == 1).then(|| Arc::clone(&self.wakeup))
    }
}

impl Drop for LocalMailbox {
    fn drop(&mut self) {
        self.wakeup.notify_one();
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum SessionError {
    /// The engine has closed the session or its connection.
    #[error(transparent)]
    Closed(#[from] Error),
    #[error(transparent)]
    Stopped(#[from] Stopped),
    /// The request has changed nothing, and the connection is closed.
    #[error("the disk kept the broker waiting for {} seconds", DISK_TIMEOUT.as_secs())]
    TimedOut,
}

/// A connection with one open session.
///
/// [`Self::send`] gives the engine a request, and [`Self::next_event`] waits for what comes of it.
/// [`Self::ask`] does both, for a request that has a reply. Dropping it requeues what the session holds.
pub struct LocalConnection {
    /// It must not keep a stopped engine's files open.
    shard: Weak<Shard>,
    id: ConnectionId,
    wakeup: Arc<Notify>,
    events: VecDeque<Event>,
}

impl LocalConnection {
    pub(crate) fn open(shard: &Arc<Shard>, client: &LocalClient) -> Result<Self, SessionError> {
        let mut shared = shard.lock_if_running()?;
        let (id, wakeup) = (shared.engine.open_local(client)?, Arc::new(Notify::new()));
        shared.local_mailboxes.insert(id, LocalMailbox { outputs: Vec::new(), wakeup: Arc::clone(&wakeup) });
        drop(shared);
        let connection = Self { shard: Arc::downgrade(shard), id, wakeup, events: VecDeque::new() };
        connection.send(Operation::Session(SessionRequest::Open))?;
        Ok(connection)
    }

    pub fn id(&self) -> ConnectionId {
        self.id
    }

    /// Asks for no reply. The engine keeps a request that has to wait, so do not send without bound.
    pub fn send(&self, operation: Operation<'_>) -> Result<(), Stopped> {
        self.submit(&mut [Request { header: RequestHeader::default(), operation }.into()])
    }

    /// Waits for the request's reply, and drops any events before it.
    pub async fn ask(&mut self, request: SessionRequest) -> Result<Reply, SessionError> {
        let header = RequestHeader { wants_reply: true, ..RequestHeader::default() };
        self.submit(&mut [Request { header, operation: Operation::Session(request) }.into()])?;
        loop {
            if let Event::Reply { reply, .. } = self.next_event_or_give_up().await? {
                return Ok(reply);
            }
        }
    }

    /// As `send`, for many requests under one lock.
    pub fn submit(&self, requests: &mut [Input<'_>]) -> Result<(), Stopped> {
        let shard = self.shard.upgrade().ok_or(Stopped)?;
        let mut shared = shard.lock_if_running()?;
        shared.local_mailboxes.get(&self.id).ok_or(Stopped)?;
        shared.engine.submit(self.id, requests, 0);
        shared.engine.work();
        shard.flush_outputs(shared);
        Ok(())
    }

    /// No event is lost if the future is dropped.
    pub async fn next_event(&mut self) -> Result<Event, SessionError> {
        self.await_events().await?;
        match self.events.pop_front().expect("it has just been waited for") {
            Event::SessionClosed { error, .. } | Event::ConnectionClosed { error, .. } => Err(error.into()),
            event => Ok(event),
        }
    }

    /// As `next_event`, with all that have come.
    pub async fn next_events(&mut self) -> Result<impl Iterator<Item = Event>, SessionError> {
        let first = self.next_event().await?;
        let is_end =
            |event: &Event| matches!(event, Event::SessionClosed { .. } | Event::ConnectionClosed { .. });
        let others = self.events.iter().position(is_end).unwrap_or(self.events.len());
        Ok(std::iter::once(first).chain(self.events.drain(..others)))
    }

    async fn await_events(&mut self) -> Result<(), Stopped> {
        while self.events.is_empty() {
            self.wakeup.notified().await;
            self.collect()?;
        }
        self.shard.upgrade().ok_or(Stopped)?.confirm_leadership().await
    }

    /// As `next_event`, but takes back a request that the engine has not begun within [`DISK_TIMEOUT`]. One that it
    /// has carried out is waited for, as its answer may hold a message.
    pub async fn next_event_or_give_up(&mut self) -> Result<Event, SessionError> {
        loop {
            match timeout(DISK_TIMEOUT, self.next_event()).await {
                Ok(event) => return event,
                Err(_) if self.close_if(|engine| engine.clients().has_waiting_requests(self.id)) => {
                    return Err(SessionError::TimedOut);
                }
                Err(_) => {}
            }
        }
    }

    /// Returns whether it has closed the connection.
    fn close_if(&self, is_wanted: impl FnOnce(&Engine) -> bool) -> bool {
        let Some(shard) = self.shard.upgrade() else { return false };
        let Ok(mut shared) = shard.lock_if_running() else { return false };
        if !shared.local_mailboxes.contains_key(&self.id) || !is_wanted(&shared.engine) {
            return false;
        }
        // Dropping it wakes a task, which is best done outside the lock.
        let _mailbox = shared.local_mailboxes.remove(&self.id);
        shared.engine.disconnect(self.id, None);
        shard.flush_outputs(shared);
        true
    }

    fn collect(&mut self) -> Result<(), Stopped> {
        let shard = self.shard.upgrade().ok_or(Stopped)?;
        let mut shared = shard.lock_if_running()?;
        let mailbox = shared.local_mailboxes.get_mut(&self.id).ok_or(Stopped)?;
        for output in std::mem::take(&mut mailbox.outputs) {
            if let Output::Events(group) = output {
                shared.engine.sent(self.id, group.bytes, 0);
                self.events.extend(group.events);
            }
        }
        shard.flush_outputs(shared);
        Ok(())
    }
}

impl Drop for LocalConnection {
    fn drop(&mut self) {
        self.close_if(|_| true);
    }
}
