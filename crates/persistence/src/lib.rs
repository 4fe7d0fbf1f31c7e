//! The disk work that the core asks for. Each ordering between the core and the store that safety rests on
//! is here and nowhere else.
//!
//! There is no thread, clock or schedule here. The server's threads decide when to take a step, and so does
//! the simulation, which therefore tests the code that runs in production.

mod host;
mod index;
mod journal;
mod pager;
mod recovery;
mod upkeep;

pub use host::Host;
pub use index::Indexer;
pub use journal::{Synced, bodies, write_batches};
pub use pager::{Paged, Pager};
pub use recovery::{Chores, recover, recover_checkpoint};
pub use upkeep::{Anchors, SURVEY_TIME_SHARE, Survey, Upkeep, checkpoint_interval_bytes};
