//! Declaring, binding and deleting queues and exchanges, for clients and operators alike, and putting policies
//! into effect. Each operation checks all that can fail before it changes anything.

pub(crate) mod bindings;
pub(crate) mod caller;
pub(crate) mod exchanges;
pub(crate) mod policies;
pub(crate) mod queue_removal;
pub(crate) mod queues;
pub(crate) mod streams;
