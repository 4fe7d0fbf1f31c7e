//! The records that make the engine durable, and the batches in which they go to the journal.

pub(crate) mod action;
pub(crate) mod batches;
pub(crate) mod features;
pub(crate) mod id_set;
pub(crate) mod id_source;
pub(crate) mod import_step;
pub(crate) mod mqtt_session;
pub(crate) mod record;
pub(crate) mod row;
pub(crate) mod varint;
