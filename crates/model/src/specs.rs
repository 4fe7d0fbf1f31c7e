//! What an operator asks for, as plain data. Where a field is `None`, what exists keeps its value.
//!
//! A large import journals its specs, so their field numbers never change.

use std::collections::BTreeSet;
use std::fmt;

use minicbor::{Decode, Encode};

use crate::accounts::{Limits, Permission, TopicPermission};
use crate::authorization::Authorization;
use crate::definitions::{Parameter, QueueType};
use crate::name::{Arguments, Name};
use crate::password::{HashAlgorithm, PasswordHash};
use crate::policy::Policy;

/// On whose behalf an operation on queues and exchanges is done.
#[derive(Clone, Debug)]
pub enum Actor {
    /// Bound by no permission, and may touch exclusive queues.
    Operator,
    User(Name),
    /// A user whom a backend has let in.
    External(Authorization),
}

impl Actor {
    pub fn user(&self) -> Option<&Name> {
        match self {
            Self::Operator => None,
            Self::User(name) => Some(name),
            Self::External(authorization) => Some(&authorization.user().name),
        }
    }

    pub fn authorization(&self) -> Option<&Authorization> {
        if let Self::External(authorization) = self { Some(authorization) } else { None }
    }

    /// The broker's own user whose permissions bind it. An external user of the same name is somebody else.
    pub fn account(&self) -> Option<&Name> {
        self.user().filter(|_| !self.authorization().is_some_and(Authorization::decides))
    }

    /// For work that goes on by itself: see [`Authorization::fork`].
    #[must_use]
    pub fn fork(&self) -> Self {
        self.authorization().map_or_else(|| self.clone(), |it| Self::External(it.fork()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Put {
    Created,
    Existed,
}

impl Put {
    pub fn given(existed: bool) -> Self {
        if existed { Self::Existed } else { Self::Created }
    }
}

#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct VhostSpec {
    #[n(0)]
    pub name: String,
    #[n(1)]
    pub description: Option<String>,
    #[n(2)]
    pub tags: Option<Vec<String>>,
    #[n(3)]
    pub default_queue_type: Option<QueueType>,
    #[n(4)]
    pub tracing: Option<bool>,
    #[n(5)]
    pub protected_from_deletion: Option<bool>,
    #[n(6)]
    pub limits: Option<Limits>,
}

#[derive(Clone, Encode, Decode)]
pub enum Password {
    /// Without an algorithm, the configured one is used.
    #[n(0)]
    Plain(#[n(0)] String, #[n(1)] Option<HashAlgorithm>),
    #[n(1)]
    Hashed(#[n(0)] PasswordHash),
}

impl fmt::Debug for Password {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("<hidden>")
    }
}

#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct UserSpec {
    #[n(0)]
    pub name: String,
    /// A new user without one cannot log in with a password.
    #[n(1)]
    pub password: Option<Password>,
    #[n(2)]
    pub tags: Option<Vec<String>>,
    #[n(3)]
    pub limits: Option<Limits>,
}

#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct ExchangeSpec {
    #[n(0)]
    pub vhost: String,
    #[n(1)]
    pub name: String,
    #[n(2)]
    pub kind: String,
    #[n(3)]
    pub durable: bool,
    #[n(4)]
    pub auto_delete: bool,
    #[n(5)]
    pub internal: bool,
    #[n(6)]
    pub arguments: Arguments,
}

#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct QueueSpec {
    #[n(0)]
    pub vhost: String,
    #[n(1)]
    pub name: String,
    #[n(2)]
    pub durable: bool,
    #[n(3)]
    pub auto_delete: bool,
    #[n(4)]
    pub arguments: Arguments,
    /// Only an import sets them, and only on a queue that it creates.
    #[n(5)]
    pub overrides: Arguments,
    /// For a `.dead` queue that a broker has declared. It counts as `overrides` do.
    #[n(6)]
    pub ignores_policies: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(index_only)]
pub enum DestinationKind {
    #[default]
    #[n(0)]
    Queue,
    #[n(1)]
    Exchange,
}

impl DestinationKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Queue => "queue",
            Self::Exchange => "exchange",
        }
    }
}

#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct BindingSpec {
    #[n(0)]
    pub vhost: String,
    #[n(1)]
    pub source: String,
    #[n(2)]
    pub destination: String,
    #[n(3)]
    pub destination_kind: DestinationKind,
    #[n(4)]
    pub routing_key: String,
    #[n(5)]
    pub arguments: Arguments,
}

/// What must hold for a deletion to go ahead.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub struct Conditions {
    #[n(0)]
    pub if_unused: bool,
    /// For queues only.
    #[n(1)]
    pub if_empty: bool,
}

/// All that an import brings.
#[derive(Clone, Debug, Default)]
pub struct Definitions {
    pub cluster_name: Option<String>,
    pub vhosts: Vec<VhostSpec>,
    /// By virtual host, which need not be among `vhosts`.
    pub vhost_limits: Vec<(String, Limits)>,
    pub users: Vec<UserSpec>,
    pub permissions: Vec<Permission>,
    pub topic_permissions: Vec<TopicPermission>,
    /// Names and values.
    pub global_parameters: Vec<(String, String)>,
    pub parameters: Vec<Parameter>,
    pub policies: Vec<Policy>,
    pub exchanges: Vec<ExchangeSpec>,
    pub queues: Vec<QueueSpec>,
    pub bindings: Vec<BindingSpec>,
    /// The user who gets every permission in each virtual host that is new.
    pub importer: Option<String>,
    /// Whether `guest` is deleted, if it is still as a new data directory has it.
    pub replaces_guest: bool,
    /// Whether its policies may displace ones that keep messages from being lost.
    pub is_forced: bool,
    /// It is only checked. The outcome lacks the remarks on which policy each queue gets.
    pub is_dry_run: bool,
    /// The node that imports its definition files at a start, and the digests of all of those.
    pub files: Option<(String, BTreeSet<String>)>,
}

/// Where an import has not done as it was told, in sentences.
#[derive(Debug, Default)]
pub struct ImportOutcome {
    /// What was left out.
    pub skipped: Vec<String>,
    /// What else does not hold as it was defined.
    pub remarks: Vec<String>,
}
