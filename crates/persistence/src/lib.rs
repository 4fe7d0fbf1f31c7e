//! The disk work that the engine asks for. Each ordering between the engine and the store that safety rests on
//! is here and nowhere else.
//!
//! There is no thread or clock here. The node's threads decide when to take a step, and so does the
//! simulation, which therefore tests the code that runs in production.

mod checkpointer;
mod engine;
mod index;
mod journal;
mod pager;
mod recovery;
mod scheduler;

pub use checkpointer::{BatchToLogIndex, Checkpointer, LiveSet};
pub use engine::EngineAccess;
pub use index::Indexer;
pub use journal::{Synced, bodies, write_batches};
pub use pager::{FetchMessages, Paged, Pager};
pub use recovery::{StoreHandles, recover, recover_checkpoint};
pub use scheduler::{Activity, CheckpointScheduler};
