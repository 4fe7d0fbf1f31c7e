//! Shovels: a link for each parameter of the component `shovel`.

mod clean_up;
mod definition;
mod properties;
mod route;
mod supervisor;

pub use definition::{COMPONENT, Definition, Endpoint, Protocol};
pub(crate) use supervisor::supervise;
