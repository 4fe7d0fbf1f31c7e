//! What a client's frames say. Fields that the broker has no use for are left out.

use leveret_convert::amqp10::{List, Map, Value};

use super::composite::{Composite, bad_field, optional, or_default, required};
use super::state::DeliveryState;
use crate::fault::{DECODE_ERROR, Fault};

const MAX_DELIVERY_TAG_BYTES: usize = 32;
/// The value of `rcv-settle-mode` by which the receiver settles only after the sender.
pub(crate) const SETTLES_SECOND: u8 = 1;

#[derive(Debug)]
pub(crate) enum Performative<'a> {
    SaslInit { mechanism: &'a [u8], response: &'a [u8] },
    Open(Open<'a>),
    Begin(Begin),
    Attach(Box<Attach<'a>>),
    Flow(Flow),
    Transfer(Transfer<'a>),
    Disposition(Disposition<'a>),
    Detach { handle: u32, is_closed: bool },
    End,
    Close,
}

impl<'a> Performative<'a> {
    /// Checks all of it, at every depth, but for a transfer's payload.
    #[inline]
    pub fn parse(body: &'a [u8]) -> Result<Self, Fault> {
        let mut payload = body;
        let value = Value::read(&mut payload)?;
        let unknown = || Fault::new(DECODE_ERROR, "the frame has no performative that a client may send");
        let (kind, list) = Composite::of(value).ok_or_else(unknown)?;
        Value::List(list).check()?;
        Ok(match kind {
            Composite::Transfer => Self::Transfer(Transfer::parse(list, payload)?),
            Composite::Disposition => Self::Disposition(Disposition::parse(list)?),
            Composite::Flow => Self::Flow(Flow::parse(list)?),
            Composite::Attach => Self::Attach(Attach::parse(list, body)?.into()),
            Composite::Detach => {
                let [handle, closed] = list.fields();
                Self::Detach { handle: required(handle, "handle")?, is_closed: or_default(closed, "closed")? }
            }
            Composite::Begin => Self::Begin(Begin::parse(list)?),
            Composite::End => Self::End,
            Composite::Open => Self::Open(Open::parse(list)?),
            Composite::Close => Self::Close,
            Composite::SaslInit => {
                let [mechanism, response] = list.fields();
                let response = or_default(response, "initial-response")?;
                Self::SaslInit { mechanism: required(mechanism, "mechanism")?, response }
            }
            _ => return Err(unknown()),
        })
    }

    /// The one of which it is a part.
    pub fn transaction(&self) -> Option<&'a [u8]> {
        match self {
            Self::Transfer(transfer) => transfer.transaction,
            Self::Disposition(disposition) => disposition.state.transaction,
            _ => None,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Open<'a> {
    pub container_id: &'a [u8],
    pub hostname: &'a [u8],
    pub frame_max: u32,
    pub channel_max: u16,
    pub idle_timeout_ms: u32,
    pub properties: Map<'a>,
}

impl<'a> Open<'a> {
    fn parse(list: List<'a>) -> Result<Self, Fault> {
        let [container_id, hostname, frame_max, channel_max, idle_timeout, _, _, _, _, properties] =
            list.fields();
        Ok(Self {
            container_id: or_default(container_id, "container-id")?,
            hostname: or_default(hostname, "hostname")?,
            frame_max: optional(frame_max, "max-frame-size")?.unwrap_or(u32::MAX),
            channel_max: optional(channel_max, "channel-max")?.unwrap_or(u16::MAX),
            idle_timeout_ms: or_default(idle_timeout, "idle-time-out")?,
            properties: or_default(properties, "properties")?,
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Begin {
    pub is_answer: bool,
    pub next_outgoing_id: u32,
    pub incoming_window: u32,
    pub handle_max: u32,
}

impl Begin {
    fn parse(list: List<'_>) -> Result<Self, Fault> {
        let [remote_channel, next_outgoing_id, incoming_window, _, handle_max] = list.fields();
        Ok(Self {
            is_answer: remote_channel != Value::Null,
            next_outgoing_id: required(next_outgoing_id, "next-outgoing-id")?,
            incoming_window: required(incoming_window, "incoming-window")?,
            handle_max: optional(handle_max, "handle-max")?.unwrap_or(u32::MAX),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SenderSettles {
    Never = 0,
    Always = 1,
    Sometimes = 2,
}

#[derive(Debug)]
pub(crate) struct Attach<'a> {
    /// The frame's body, from which the attach can be parsed again.
    pub encoded: &'a [u8],
    pub name: &'a [u8],
    pub handle: u32,
    /// The client's role.
    pub is_receiver: bool,
    pub sender_settles: Option<SenderSettles>,
    pub settles_second: bool,
    pub source: Value<'a>,
    pub target: Value<'a>,
    /// It names deliveries of an earlier attachment.
    pub resumes: bool,
    pub initial_delivery_count: u32,
    pub max_message_size: Option<u64>,
    pub properties: Map<'a>,
}

impl<'a> Attach<'a> {
    fn parse(list: List<'a>, encoded: &'a [u8]) -> Result<Self, Fault> {
        let [name, handle, role, snd_mode, rcv_mode, source, target, rest @ ..] = list.fields::<14>();
        let [unsettled, incomplete, initial_delivery_count, max_message_size, _, _, properties] = rest;
        let sender_settles = match optional::<u8>(snd_mode, "snd-settle-mode")? {
            None => None,
            Some(0) => Some(SenderSettles::Never),
            Some(1) => Some(SenderSettles::Always),
            Some(2) => Some(SenderSettles::Sometimes),
            Some(_) => return Err(bad_field("snd-settle-mode")),
        };
        Ok(Self {
            encoded,
            name: required(name, "name")?,
            handle: required(handle, "handle")?,
            is_receiver: required(role, "role")?,
            sender_settles,
            settles_second: optional(rcv_mode, "rcv-settle-mode")? == Some(SETTLES_SECOND),
            source,
            target,
            resumes: !or_default::<Map<'_>>(unsettled, "unsettled")?.is_empty()
                || or_default(incomplete, "incomplete-unsettled")?,
            initial_delivery_count: or_default(initial_delivery_count, "initial-delivery-count")?,
            max_message_size: optional(max_message_size, "max-message-size")?.filter(|&bytes| bytes > 0),
            properties: or_default(properties, "properties")?,
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Flow {
    /// This and `delivery_count` are 0, where the broker starts them, if the client has not heard of them yet.
    pub next_incoming_id: u32,
    pub incoming_window: u32,
    pub handle: Option<u32>,
    pub delivery_count: u32,
    pub link_credit: Option<u32>,
    pub drains: bool,
    pub wants_echo: bool,
    /// It asks for messages to be acquired within a transaction.
    pub is_transactional: bool,
}

impl Flow {
    fn parse(list: List<'_>) -> Result<Self, Fault> {
        let [next_incoming_id, incoming_window, _, _, handle, count, credit, _, drain, echo, properties] =
            list.fields();
        Ok(Self {
            next_incoming_id: or_default(next_incoming_id, "next-incoming-id")?,
            incoming_window: required(incoming_window, "incoming-window")?,
            handle: optional(handle, "handle")?,
            delivery_count: or_default(count, "delivery-count")?,
            link_credit: optional(credit, "link-credit")?,
            drains: or_default(drain, "drain")?,
            wants_echo: or_default(echo, "echo")?,
            is_transactional: or_default::<Map<'_>>(properties, "properties")?.get("txn-id").is_some(),
        })
    }
}

#[derive(Debug)]
pub(crate) struct Transfer<'a> {
    pub handle: u32,
    pub delivery_id: Option<u32>,
    pub delivery_tag: &'a [u8],
    pub message_format: u32,
    pub is_settled: bool,
    pub has_more: bool,
    pub settles_second: Option<bool>,
    pub transaction: Option<&'a [u8]>,
    pub is_aborted: bool,
    pub payload: &'a [u8],
}

impl<'a> Transfer<'a> {
    #[inline]
    fn parse(list: List<'a>, payload: &'a [u8]) -> Result<Self, Fault> {
        let [handle, delivery_id, tag, format, settled, more, rcv_mode, state, _, aborted] = list.fields();
        let delivery_tag: &[u8] = or_default(tag, "delivery-tag")?;
        if delivery_tag.len() > MAX_DELIVERY_TAG_BYTES {
            return Err(Fault::new(DECODE_ERROR, "a delivery-tag has at most 32 bytes"));
        }
        Ok(Self {
            handle: required(handle, "handle")?,
            delivery_id: optional(delivery_id, "delivery-id")?,
            delivery_tag,
            message_format: or_default(format, "message-format")?,
            is_settled: or_default(settled, "settled")?,
            has_more: or_default(more, "more")?,
            settles_second: optional::<u8>(rcv_mode, "rcv-settle-mode")?.map(|mode| mode == SETTLES_SECOND),
            transaction: DeliveryState::parse(state)?.transaction,
            is_aborted: or_default(aborted, "aborted")?,
            payload,
        })
    }
}

#[derive(Debug)]
pub(crate) struct Disposition<'a> {
    /// The client's role.
    pub is_receiver: bool,
    pub first: u32,
    pub last: u32,
    pub is_settled: bool,
    pub state: DeliveryState<'a>,
}

impl<'a> Disposition<'a> {
    #[inline]
    fn parse(list: List<'a>) -> Result<Self, Fault> {
        let [role, first, last, settled, state] = list.fields();
        let first = required(first, "first")?;
        Ok(Self {
            is_receiver: required(role, "role")?,
            first,
            last: optional(last, "last")?.unwrap_or(first),
            is_settled: or_default(settled, "settled")?,
            state: DeliveryState::parse(state)?,
        })
    }
}
