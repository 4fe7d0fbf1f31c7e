//! Which kinds of record may be written, so that a cluster can be upgraded node by node.

use std::fmt;

/// Each level adds kinds of record to the one before. Write a record only if `Settings::feature_level` has
/// reached the level that introduced it; replay must accept it at any level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FeatureLevel(pub u32);

impl FeatureLevel {
    /// The records that format 2 began with.
    pub const FIRST: Self = Self(1);
    /// The records of migrations, links between brokers, and logins through a backend.
    pub const SECOND: Self = Self(2);
    /// The highest level that this build can read and write.
    pub const HIGHEST: Self = Self::SECOND;
}

impl fmt::Display for FeatureLevel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
