//! What each route does, by the kind of thing that it concerns.

pub(crate) mod bindings;
pub(crate) mod channels;
pub(crate) mod connections;
pub(crate) mod control;
pub(crate) mod definitions;
pub(crate) mod exchanges;
pub(crate) mod features;
pub(crate) mod health;
pub(crate) mod ledger;
pub(crate) mod limits;
pub(crate) mod messages;
pub(crate) mod node;
pub(crate) mod parameters;
pub(crate) mod peek;
pub(crate) mod permissions;
pub(crate) mod policies;
pub(crate) mod queues;
pub(crate) mod repair;
pub(crate) mod trace;
pub(crate) mod users;
pub(crate) mod vhosts;
