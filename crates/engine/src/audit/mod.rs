//! The audit trail. Its entries are the messages of a queue in the system's virtual host, so they are journalled
//! in the same batch as the change that they tell of, replicated, and kept on disk like any backlog.

pub(crate) mod changes;
mod redaction;
pub(crate) mod trail;
pub(crate) mod values;
