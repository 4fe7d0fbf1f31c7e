//! The links that run on this node: their statuses, their thread, and the signals that restart and stop them.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use leveret_node::Handle;
use parking_lot::Mutex;
use tokio::runtime;
use tokio::sync::{Notify, watch};
use tracing::{info, warn};

use crate::{LinkName, State, Status, federation, shovel};

#[derive(Clone)]
pub struct Links(Arc<Shared>);

struct Shared {
    handle: Handle,
    entries: watch::Sender<BTreeMap<LinkName, Arc<Entry>>>,
    is_closing: watch::Sender<bool>,
    /// It starts with the first link. On the main thread, a busy link would slow the management API.
    thread: OnceLock<runtime::Handle>,
}

#[derive(Default)]
struct Entry {
    status: Mutex<Status>,
    restart: Notify,
    is_unwanted: watch::Sender<bool>,
}

/// A link's place in the registry, which it leaves when this is dropped.
pub(crate) struct Registration {
    pub links: Links,
    pub name: LinkName,
    entry: Arc<Entry>,
}

/// Why a link is to close its connections.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Signal {
    Restart,
    Stop,
}

impl Links {
    /// Follows the definitions for the life of the process. It must be called within a Tokio runtime.
    pub fn start(handle: Handle) -> Self {
        let (entries, is_closing, thread) = Default::default();
        let links = Self(Arc::new(Shared { handle, entries, is_closing, thread }));
        tokio::spawn(shovel::supervise(links.clone()));
        tokio::spawn(federation::supervise(links.clone()));
        links
    }

    pub fn statuses(&self) -> Vec<(LinkName, Status)> {
        self.0
            .entries
            .borrow()
            .iter()
            .map(|(name, entry)| (name.clone(), entry.status.lock().clone()))
            .collect()
    }

    /// Returns whether there is such a link.
    pub fn restart(&self, name: &LinkName) -> bool {
        self.0.entries.borrow().get(name).inspect(|entry| entry.restart.notify_one()).is_some()
    }

    /// Lets each link finish what is under way, so that a planned stop causes no duplicate at any destination.
    pub async fn close(&self) {
        self.0.is_closing.send_replace(true);
        _ = self.0.entries.subscribe().wait_for(BTreeMap::is_empty).await;
    }

    pub(crate) fn handle(&self) -> &Handle {
        &self.0.handle
    }

    pub(crate) fn is_closing(&self) -> bool {
        *self.0.is_closing.borrow()
    }

    pub(crate) fn register(&self, name: LinkName) -> Registration {
        let entry = Arc::<Entry>::default();
        self.0.entries.send_modify(|all| drop(all.insert(name.clone(), Arc::clone(&entry))));
        Registration { links: self.clone(), name, entry }
    }

    /// For a link that is no longer defined, and only finishes its work. Operators do not see it.
    pub(crate) fn register_unlisted(&self, name: LinkName) -> Registration {
        Registration { links: self.clone(), name, entry: Arc::default() }
    }

    pub(crate) fn stop(&self, name: &LinkName) {
        self.0.entries.borrow().get(name).inspect(|entry| _ = entry.is_unwanted.send_replace(true));
    }

    pub(crate) fn thread(&self) -> &runtime::Handle {
        self.0.thread.get_or_init(|| {
            let started = runtime::Builder::new_current_thread().enable_all().build().and_then(|runtime| {
                let (handle, thread) =
                    (runtime.handle().clone(), std::thread::Builder::new().name("links".into()));
                thread.spawn(move || runtime.block_on(std::future::pending::<()>())).map(|_| handle)
            });
            started.unwrap_or_else(|error| {
                warn!(%error, "links share the main thread, as their own cannot be started");
                runtime::Handle::current()
            })
        })
    }
}

impl Registration {
    /// Once it has returned `Stop`, it always does so at once.
    pub async fn signal(&self) -> Signal {
        let (mut is_unwanted, mut is_closing) =
            (self.entry.is_unwanted.subscribe(), self.links.0.is_closing.subscribe());
        tokio::select! {
            biased;
            _ = is_unwanted.wait_for(|&it| it) => Signal::Stop,
            _ = is_closing.wait_for(|&it| it) => Signal::Stop,
            () = self.entry.restart.notified() => Signal::Restart,
        }
    }

    pub fn stop(&self) {
        self.entry.is_unwanted.send_replace(true);
    }

    pub fn status(&self) -> Status {
        self.entry.status.lock().clone()
    }

    pub fn update(&self, change: impl FnOnce(&mut Status)) {
        change(&mut self.entry.status.lock());
    }

    /// Logs each change once.
    pub fn set_state(&self, state: State, reason: Option<&str>) {
        let mut status = self.entry.status.lock();
        if (status.state, status.reason.as_deref()) == (state, reason) {
            return;
        }
        if std::mem::replace(&mut status.state, state) != state {
            status.state_since = SystemTime::now();
        }
        status.reason = reason.map(Into::into);
        let (link, from, to) = (self.name.to_string(), &status.source_uri, &status.destination_uri);
        match (state, reason) {
            (State::Terminated, _) => warn!(link, reason, "link is down; its messages wait at the source"),
            (State::Blocked, _) => warn!(link, reason, "link is blocked; its messages wait at the source"),
            (_, Some(_)) => warn!(link, reason, "link holds back some messages"),
            (_, None) => info!(link, from, to, "link is running"),
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.links.0.entries.send_if_modified(|all| {
            let is_listed = all.get(&self.name).is_some_and(|entry| Arc::ptr_eq(entry, &self.entry));
            is_listed && all.remove(&self.name).is_some()
        });
    }
}
