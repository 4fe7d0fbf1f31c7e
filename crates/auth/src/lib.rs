//! The backends that check logins and permissions, and the chain in which they are asked.
//!
//! The engine never waits for a backend. It hands a login or a question to a task, which asks the chain.

mod backend;
mod cache;
mod chain;
mod http;
pub mod ldap;
mod metered;
mod oauth2;
mod shares;
mod throttle;
mod turns;

pub use backend::{Backend, Pending, Role};
pub use chain::{Accounts, Backends};
pub use metered::CallCounts;
pub use oauth2::{SignOnAttempt, SignOnClient, SignOnError, Tokens};
pub use throttle::Throttle;
pub use turns::Turns;
