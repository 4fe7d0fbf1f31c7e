//! The wire format: frames, and the composite types in them. Reading borrows from the frame.

pub(crate) mod composite;
pub(crate) mod frame;
pub(crate) mod performative;
pub(crate) mod state;
pub(crate) mod terminus;
