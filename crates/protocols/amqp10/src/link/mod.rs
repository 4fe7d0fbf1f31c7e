//! The state of one link. Messages come in on an [`Incoming`] link, and go out on an [`Outgoing`] one.

mod incoming;
mod kept;
mod outgoing;

use leveret_model::Name;

pub(crate) use self::incoming::{Head, Incoming, Received, Target};
pub(crate) use self::outgoing::{Feed, Outgoing};
use crate::fault::Fault;
use crate::wire::terminus::DynamicNode;

/// Unlike a handle, which a client can use again at once, it stands for one link of its connection for good.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LinkId(pub u64);

impl LinkId {
    pub fn consumer_tag(self) -> Name {
        self.0.to_string().as_str().into()
    }

    #[inline]
    pub fn of_consumer_tag(tag: &[u8]) -> Self {
        Self(str::from_utf8(tag).ok().and_then(|digits| digits.parse().ok()).unwrap_or(0))
    }
}

#[derive(Debug)]
pub(crate) struct Link {
    /// The broker uses the client's handle too.
    pub handle: u32,
    pub role: Role,
    /// Until the broker has written its `attach`.
    pub attaching: Option<Box<Attaching>>,
    /// From when either end has begun to detach it.
    pub detaching: Option<Detaching>,
    /// It is deleted with the link.
    pub temporary_queue: Option<Name>,
    /// An upper estimate of what it keeps of its `attach`, such as names and filters.
    pub kept_bytes: usize,
}

#[derive(Debug)]
pub(crate) enum Role {
    Incoming(Incoming),
    Outgoing(Outgoing),
}

#[derive(Debug, Default)]
pub(crate) struct Attaching {
    /// The body of the client's frame.
    pub frame: Box<[u8]>,
    pub progress: Progress,
    pub node: Option<DynamicNode>,
    /// The exchange and the key by which the temporary queue is to be bound.
    pub binding: Option<(Name, Name)>,
    pub is_stream: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Progress {
    #[default]
    AskingEngine,
    Accepted,
    Refused,
}

#[derive(Debug)]
pub(crate) struct Detaching {
    pub is_closed: bool,
    pub fault: Option<Fault>,
    pub is_written: bool,
}

impl Detaching {
    pub fn because(fault: Fault) -> Self {
        Self { is_closed: true, fault: Some(fault), is_written: false }
    }
}

impl Link {
    /// Whether frames about its credit and its messages may be written.
    #[inline]
    pub fn is_live(&self) -> bool {
        self.attaching.is_none() && self.detaching.is_none()
    }

    #[inline]
    pub fn outgoing(&mut self) -> Option<&mut Outgoing> {
        if let Role::Outgoing(outgoing) = &mut self.role { Some(outgoing) } else { None }
    }
}
