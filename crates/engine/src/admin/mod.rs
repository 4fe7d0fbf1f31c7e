//! Operators' commands. Each checks all that can fail before it changes anything. One whose work grows with
//! the broker becomes a job, which takes a slice at each step of the engine.
//!
//! | Error | Meaning |
//! |---|---|
//! | `NotFound` | Something that is named does not exist |
//! | `AccessRefused` | A permission is missing, or a name is reserved |
//! | `NotAllowed` | A precondition does not hold, or the virtual host is protected from deletion |
//! | any other | The command is invalid |

pub(crate) mod apply_policies;
mod audit_trail;
pub(crate) mod commands;
pub(crate) mod console_logins;
mod dry_run;
pub(crate) mod import;
pub(crate) mod import_remarks;
pub(crate) mod import_step;
pub(crate) mod jobs;
pub(crate) mod limits;
mod message_import;
mod migration;
pub(crate) mod parameters;
pub(crate) mod peek;
pub(crate) mod permissions;
pub(crate) mod policy_change;
pub(crate) mod policy_losses;
mod preconditions;
pub(crate) mod proposal;
mod proposed_policies;
mod queue_control;
mod repair;
pub(crate) mod resources;
pub(crate) mod risk;
mod risk_check;
pub(crate) mod slice;
pub(crate) mod start;
mod streams;
pub(crate) mod users;
pub(crate) mod versions;
pub(crate) mod vhost_deletion;
pub(crate) mod vhosts;
pub(crate) mod walk;
