//! What operators see of a link.

use std::fmt;
use std::time::SystemTime;

use sha2::{Digest, Sha256};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LinkKind {
    Shovel,
    FederatedExchange,
    FederatedQueue,
}

impl LinkKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Shovel => "shovel",
            Self::FederatedExchange => "exchange",
            Self::FederatedQueue => "queue",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LinkName {
    pub kind: LinkKind,
    pub vhost: String,
    /// Of the shovel, the exchange or the queue.
    pub name: String,
    /// Empty for a shovel.
    pub upstream: String,
    /// The upstream's exchange or queue, of which a set can name several. Empty for a shovel.
    pub source: String,
}

impl LinkName {
    pub fn of_shovel(vhost: String, name: String) -> Self {
        Self { kind: LinkKind::Shovel, vhost, name, upstream: String::new(), source: String::new() }
    }

    /// What operators name a link of federation by.
    pub fn id(&self) -> String {
        self.digest(["", ""])
    }

    pub(crate) fn digest(&self, more: [&str; 2]) -> String {
        let mut hash = Sha256::new();
        for text in [&*self.vhost, &self.name, &self.upstream, &self.source].into_iter().chain(more) {
            hash.update((text.len() as u64).to_le_bytes());
            hash.update(text);
        }
        hash.update([self.kind as u8]);
        hash.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

impl fmt::Display for LinkName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { vhost, name, upstream, .. } = self;
        match self.kind {
            LinkKind::Shovel => write!(out, "shovel '{name}'"),
            LinkKind::FederatedExchange => write!(out, "link from '{upstream}' to exchange '{name}'"),
            LinkKind::FederatedQueue => write!(out, "link from '{upstream}' to queue '{name}'"),
        }?;
        write!(out, " in vhost '{vhost}'")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    /// Its first attempt to connect is under way.
    #[default]
    Starting,
    Running,
    /// It is connected, and its destination takes nothing.
    Blocked,
    /// An end is not connected. It stays so during the attempts to connect again.
    Terminated,
}

/// The counts begin again with each start of the broker, change of leader, and change of the link's definition.
#[derive(Clone, Debug)]
pub struct Status {
    pub state: State,
    pub state_since: SystemTime,
    /// Why it is blocked or terminated. A running link has one while it holds messages that have no route.
    pub reason: Option<String>,
    /// The URIs that it last connected to, or else its first ones.
    pub source_uri: String,
    pub destination_uri: String,
    /// Only for federation.
    pub consumer_tag: String,
    /// The messages that the destination has taken.
    pub forwarded: u64,
    /// The messages that it has got from the source, and that the destination has not taken yet.
    pub pending: u64,
    /// Those of them that the destination has no route for.
    pub unroutable: u64,
    /// The messages that are ready at the source, as of the last few seconds. `None` while that is out of reach.
    pub backlog: Option<u64>,
    /// How many more it is to move, if it ends after a number.
    pub remaining: Option<u64>,
}

impl Default for Status {
    fn default() -> Self {
        Self {
            state: State::Starting,
            state_since: SystemTime::now(),
            reason: None,
            source_uri: String::new(),
            destination_uri: String::new(),
            consumer_tag: String::new(),
            forwarded: 0,
            pending: 0,
            unroutable: 0,
            backlog: None,
            remaining: None,
        }
    }
}
