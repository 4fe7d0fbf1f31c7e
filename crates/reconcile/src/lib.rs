//! Compares a producer's list of message ids with a queue's ledger.
