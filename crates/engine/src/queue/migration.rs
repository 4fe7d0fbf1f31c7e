//! What a queue remembers of its migration from another broker.

use leveret_model::{MigrationProgress, Name, QueueId};
use minicbor::{Decode, Encode};

/// They are in memory and in every checkpoint. The command prints each as it finds it, too.
const MAX_DESCRIBED: usize = 16_384;

#[derive(Clone, Debug, Default, Encode, Decode)]
pub(crate) struct Migration {
    #[n(0)]
    pub progress: MigrationProgress,
    /// Describes the first of the messages that may have been copied twice.
    #[n(1)]
    pub possible_duplicates: Vec<Name>,
    /// The queue that holds back its other arrivals. A start finds it by its role.
    #[cbor(skip)]
    pub holding_queue: Option<QueueId>,
}

impl Migration {
    pub(super) fn advance(&mut self, progress: MigrationProgress, possible_duplicates: Vec<Name>) {
        if progress.source != self.progress.source {
            self.possible_duplicates.clear();
        }
        let room = MAX_DESCRIBED.saturating_sub(self.possible_duplicates.len());
        self.possible_duplicates.extend(possible_duplicates.into_iter().take(room));
        self.progress = progress;
    }
}
