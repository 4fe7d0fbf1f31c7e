//! The encoding of AMQP 1.0: its types (part 1 of the specification), and the sections of a message (part 3.2).
//!
//! Reading borrows from the input, and allocates nothing. [`Value::read`] takes a list, a map or an array by its
//! stated size without looking inside. [`Value::check`] walks all of it, in time linear in its bytes.

pub(crate) mod code;
mod sections;
mod value;
mod writer;

pub use sections::{Body, MAX_SECTIONS, Section, Sections};
pub use value::{Array, Described, Descriptor, List, MAX_DEPTH, MAX_EMPTY_ELEMENTS, Map, Value};
pub use writer::Writer;

/// Why some bytes are not AMQP 1.0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("a value runs past the end of what holds it")]
    Truncated,
    #[error("a list, a map or an array has bytes after its last value")]
    TrailingBytes,
    #[error("there is no type with the code 0x{0:02x}")]
    UnknownType(u8),
    #[error("values are nested more than {} deep", MAX_DEPTH)]
    TooDeep,
    #[error("arrays have more than {} elements that take no bytes", MAX_EMPTY_ELEMENTS)]
    TooManyEmptyElements,
    #[error("a map has a key without a value")]
    OddMap,
    #[error("a descriptor is neither a ulong nor a symbol")]
    BadDescriptor,
    #[error("a value is not a section of a message")]
    NotASection,
    #[error("the section {} has a value of the wrong type", .0.name())]
    WrongType(Section),
    #[error("the section {} is repeated or out of place", .0.name())]
    Misplaced(Section),
    #[error("it has more than {} sections", MAX_SECTIONS)]
    TooManySections,
}
