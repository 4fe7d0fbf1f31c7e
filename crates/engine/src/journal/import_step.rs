//! One step of an import. A large import journals its steps before it takes the first, so that a start can
//! finish it. The field numbers never change.

use std::collections::BTreeSet;

use leveret_model::{
    BindingSpec, ExchangeSpec, Limits, Parameter, Permission, Policy, QueueSpec, TopicPermission, UserSpec,
    VhostSpec,
};
use minicbor::{Decode, Encode};

#[derive(Clone, Debug, Encode, Decode)]
pub(crate) enum ImportStep {
    /// Deletes `guest`, if it is still as a new data directory has it.
    #[n(0)]
    ReplaceGuest,
    #[n(1)]
    ClusterName(#[n(0)] String),
    /// With the user who gets every permission in it, if it is new.
    #[n(2)]
    Vhost(#[n(0)] VhostSpec, #[n(1)] Option<String>),
    #[n(3)]
    VhostLimits(#[n(0)] String, #[n(1)] Limits),
    #[n(4)]
    User(#[n(0)] UserSpec),
    #[n(5)]
    TopicPermission(#[n(0)] TopicPermission),
    #[n(6)]
    Permission(#[n(0)] Permission),
    #[n(7)]
    GlobalParameter(#[n(0)] String, #[n(1)] String),
    #[n(8)]
    Parameter(#[n(0)] Parameter),
    #[n(9)]
    Policy(#[n(0)] Policy),
    #[n(10)]
    Exchange(#[n(0)] ExchangeSpec),
    #[n(11)]
    Queue(#[n(0)] QueueSpec),
    #[n(12)]
    Binding(#[n(0)] BindingSpec),
    /// A node, and the digests of its definition files.
    #[n(13)]
    Files(#[n(0)] String, #[n(1)] BTreeSet<String>),
}
