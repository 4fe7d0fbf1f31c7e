//! What an operator has seen, and so requires to be true still when a command is carried out.

use std::fmt;

use crate::command::Command;
use crate::policy::PolicyKind;

/// Stands for the values that an object has. It is a keyed hash, so it tells nothing of a password or a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version(pub u64);

/// An object that has a version.
#[derive(Clone, Debug)]
pub enum Versioned {
    Vhost(String),
    /// They exist while there is at least one.
    VhostLimits(String),
    User(String),
    UserLimits(String),
    Permission {
        vhost: String,
        user: String,
    },
    /// All that the user has there.
    TopicPermissions {
        vhost: String,
        user: String,
    },
    Policy {
        kind: PolicyKind,
        vhost: String,
        name: String,
    },
    Parameter {
        vhost: String,
        component: String,
        name: String,
    },
    /// Its version changes with its overrides, and not with its messages.
    Queue {
        vhost: String,
        name: String,
    },
    Exchange {
        vhost: String,
        name: String,
    },
}

impl fmt::Display for Versioned {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Vhost(name) => write!(out, "vhost '{name}'"),
            Self::VhostLimits(name) => write!(out, "the set of limits of vhost '{name}'"),
            Self::User(name) => write!(out, "user '{name}'"),
            Self::UserLimits(name) => write!(out, "the set of limits of user '{name}'"),
            Self::Permission { vhost, user } => write!(out, "the permission of '{user}' in vhost '{vhost}'"),
            Self::TopicPermissions { vhost, user } => {
                write!(out, "the set of topic permissions of '{user}' in vhost '{vhost}'")
            }
            Self::Policy { vhost, name, .. } => write!(out, "policy '{name}' in vhost '{vhost}'"),
            Self::Parameter { vhost, name, .. } => write!(out, "parameter '{name}' in vhost '{vhost}'"),
            Self::Queue { vhost, name } => write!(out, "queue '{name}' in vhost '{vhost}'"),
            Self::Exchange { vhost, name } => write!(out, "exchange '{name}' in vhost '{vhost}'"),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Expected {
    Absent,
    Present,
    OneOf(Vec<Version>),
}

#[derive(Clone, Debug, Default)]
pub struct Preconditions {
    pub version: Option<(Versioned, Expected)>,
    /// The most messages that the command may remove, or put at risk as its preview counts them.
    pub max_messages: Option<u64>,
}

impl Preconditions {
    pub fn is_empty(&self) -> bool {
        self.version.is_none() && self.max_messages.is_none()
    }
}

impl Command {
    #[must_use]
    pub fn given(self, preconditions: Preconditions) -> Self {
        if preconditions.is_empty() { self } else { Self::If(preconditions.into(), self.into()) }
    }
}
