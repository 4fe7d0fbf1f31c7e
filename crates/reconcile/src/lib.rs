//! Compares a producer's list of message ids with a queue's ledger. It has no file, socket or clock: read a
//! [`List`] from bytes, give each entry of the ledger to a [`Comparison`], and finish that for the [`Report`].
//!
//! Notes and errors quote the list, so whoever shows them must escape them.

mod comparison;
mod list;
mod lookalike;
mod period;
mod spelling;

pub use comparison::{Comparison, Finding, Report, State};
pub use list::{List, ListError, ListOptions};
pub use period::{Period, PeriodError};
