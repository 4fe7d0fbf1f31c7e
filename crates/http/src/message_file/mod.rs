//! Messages as JSON Lines: one object a line, which people can read and edit, and which loses nothing.

pub(crate) mod line;
pub(crate) mod properties;
pub(crate) mod reader;
