//! What an operator asks for, as plain data. Where a field is `None`, what exists keeps its value.

use std::fmt;

use crate::accounts::{Limits, Permission, TopicPermission};
use crate::definitions::{Parameter, QueueType};
use crate::name::Arguments;
use crate::password::{HashAlgorithm, PasswordHash};
use crate::policy::Policy;

/// On whose behalf an operation on queues and exchanges is done.
#[derive(Clone, Copy, Debug)]
pub enum Actor<'a> {
    /// Bound by no permission, and may touch exclusive queues.
    Operator,
    User(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Put {
    Created,
    Existed,
}

impl Put {
    pub(crate) fn given(existed: bool) -> Self {
        if existed { Self::Existed } else { Self::Created }
    }
}

#[derive(Clone, Debug, Default)]
pub struct VhostSpec {
    pub name: String,
    pub description: Option<String>,
    pub tags: Option<Vec<String>>,
    pub default_queue_type: Option<QueueType>,
    pub tracing: Option<bool>,
    pub protected_from_deletion: Option<bool>,
    pub limits: Option<Limits>,
}

#[derive(Clone)]
pub enum Password {
    /// Without an algorithm, the configured one is used.
    Plain(String, Option<HashAlgorithm>),
    Hashed(PasswordHash),
}

impl fmt::Debug for Password {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("<hidden>")
    }
}

#[derive(Clone, Debug, Default)]
pub struct UserSpec {
    pub name: String,
    /// A new user without one cannot log in with a password.
    pub password: Option<Password>,
    pub tags: Option<Vec<String>>,
    pub limits: Option<Limits>,
}

#[derive(Clone, Debug, Default)]
pub struct ExchangeSpec {
    pub vhost: String,
    pub name: String,
    pub kind: String,
    pub durable: bool,
    pub auto_delete: bool,
    pub internal: bool,
    pub arguments: Arguments,
}

#[derive(Clone, Debug, Default)]
pub struct QueueSpec {
    pub vhost: String,
    pub name: String,
    pub durable: bool,
    pub auto_delete: bool,
    pub arguments: Arguments,
    /// Only an import sets them, and only on a queue that it creates.
    pub overrides: Arguments,
    /// For a `.dead` queue that a broker has declared. It counts as `overrides` do.
    pub ignores_policies: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DestinationKind {
    #[default]
    Queue,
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

#[derive(Clone, Debug, Default)]
pub struct BindingSpec {
    pub vhost: String,
    pub source: String,
    pub destination: String,
    pub destination_kind: DestinationKind,
    pub routing_key: String,
    pub arguments: Arguments,
}

/// What must hold for a deletion to go ahead.
#[derive(Clone, Copy, Debug, Default)]
pub struct Conditions {
    pub if_unused: bool,
    /// For queues only.
    pub if_empty: bool,
}

/// All that an import brings. It is applied in the order of the fields.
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
}

/// Where an import has not done as it was told, in sentences.
#[derive(Debug, Default)]
pub struct ImportOutcome {
    /// What was left out.
    pub skipped: Vec<String>,
    /// What else does not hold as it was defined.
    pub remarks: Vec<String>,
}
