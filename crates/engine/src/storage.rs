//! Where the queues' changes, bodies and rows are kept.

use crate::bodies::Bodies;
use crate::checksums::Checksums;
use crate::log::Log;
use crate::lookups::Lookups;
use crate::rows::{Row, Rows, Salt};

#[derive(Debug)]
pub(crate) struct Storage {
    pub log: Log,
    pub bodies: Bodies,
    pub rows: Rows,
    pub lookups: Lookups,
    pub checksums: Checksums,
    pub salt: Salt,
    /// A random number that tells this run of the broker from others.
    pub run: u64,
    /// How many events this run has put in a ledger.
    pub ledger_events: u64,
}

impl Storage {
    #[inline]
    pub fn write_row(&mut self, row: Row<'_>) {
        self.log.write_row(self.rows.add(row));
    }
}
