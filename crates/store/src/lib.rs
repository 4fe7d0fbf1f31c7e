//! Leveret's journal, checkpoints and compaction.
