//! The wire format. Reading borrows from the read buffer and checks all that needs no state.

mod connect;
mod read;
mod reason;
mod write;

pub(crate) use connect::{Connect, version_of};
pub(crate) use read::{Ack, ClientPacket, FixedHeader, PublishPacket, Requested, RetainHandling, read};
pub(crate) use reason::{Fault, Reason};
pub(crate) use write::{Peer, PublishHeader, Writer};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Version {
    V31,
    #[default]
    V311,
    V5,
}

/// The high half of a packet's first byte.
pub(crate) mod kind {
    pub const CONNECT: u8 = 1;
    pub const CONNACK: u8 = 2;
    pub const PUBLISH: u8 = 3;
    pub const PUBACK: u8 = 4;
    pub const PUBREC: u8 = 5;
    pub const PUBREL: u8 = 6;
    pub const PUBCOMP: u8 = 7;
    pub const SUBSCRIBE: u8 = 8;
    pub const SUBACK: u8 = 9;
    pub const UNSUBSCRIBE: u8 = 10;
    pub const UNSUBACK: u8 = 11;
    pub const PINGREQ: u8 = 12;
    pub const PINGRESP: u8 = 13;
    pub const DISCONNECT: u8 = 14;
}

/// The flags of a PUBLISH, beside its QoS.
const DUP: u8 = 8;
const RETAIN: u8 = 1;
