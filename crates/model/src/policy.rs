//! A policy, as an operator sets it. These types are journalled, so their field numbers never change.

use minicbor::{Decode, Encode};

use crate::name::{Arguments, Name};
use crate::pattern::Pattern;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
pub enum PolicyKind {
    #[n(0)]
    Ordinary,
    #[n(1)]
    Operator,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum ApplyTo {
    #[n(0)]
    All,
    #[n(1)]
    Exchanges,
    #[n(2)]
    Queues,
    #[n(3)]
    ClassicQueues,
    #[n(4)]
    QuorumQueues,
    #[n(5)]
    Streams,
}

impl ApplyTo {
    pub const ALL: [Self; 6] =
        [Self::All, Self::Exchanges, Self::Queues, Self::ClassicQueues, Self::QuorumQueues, Self::Streams];

    pub fn name(self) -> &'static str {
        match self {
            Self::All => "all",
            Self::Exchanges => "exchanges",
            Self::Queues => "queues",
            Self::ClassicQueues => "classic_queues",
            Self::QuorumQueues => "quorum_queues",
            Self::Streams => "streams",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Policy {
    #[n(0)]
    pub vhost: Name,
    #[n(1)]
    pub kind: PolicyKind,
    #[n(2)]
    pub name: Name,
    #[n(3)]
    pub pattern: Pattern,
    #[n(4)]
    pub apply_to: ApplyTo,
    #[n(5)]
    pub priority: i64,
    #[n(6)]
    pub definition: Arguments,
}
