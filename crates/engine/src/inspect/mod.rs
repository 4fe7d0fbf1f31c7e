//! What operators and the engine's owner may look at. Nothing here changes the state, or reads the disk.

pub(crate) mod audit;
pub(crate) mod catalog;
pub(crate) mod diagnostics;
pub(crate) mod federation;
pub(crate) mod ledger;
pub(crate) mod migrations;
pub(crate) mod overview;
pub(crate) mod policy_preview;
pub(crate) mod previews;
pub(crate) mod queue_settings;
pub(crate) mod route_preview;
pub(crate) mod status;
pub(crate) mod topology;
pub(crate) mod views;
