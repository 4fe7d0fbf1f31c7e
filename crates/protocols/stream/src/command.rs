//! Decodes the frames that clients send.

use leveret_model::codec::Reader;
use leveret_model::{Arguments, Malformed, Name, OffsetSpec, StreamRequest, TableBuf, Time, Value};

use crate::arguments;
use crate::frame::{Code, Key, RESPONSE, read_string};
use crate::publish::PublishFrame;

/// The most names or properties in one list.
const MAX_LIST_ITEMS: usize = 16_384;
/// A longer name is cut to this, which is still too long for any stream, reference or binding key. So the engine
/// refuses it in its usual order of checks, and does not have to keep all of it.
const CUT_NAME_BYTES: usize = 300;

/// Why a connection is closed.
#[derive(Debug)]
pub(crate) struct Fault {
    pub code: Code,
    pub reason: String,
}

impl Fault {
    pub fn unknown_frame(reason: impl Into<String>) -> Self {
        Self { code: Code::UnknownFrame, reason: reason.into() }
    }

    pub fn too_large(reason: String) -> Self {
        Self { code: Code::FrameTooLarge, reason }
    }
}

impl From<Malformed> for Fault {
    fn from(cause: Malformed) -> Self {
        Self::unknown_frame(cause.to_string())
    }
}

#[derive(Debug)]
pub(crate) enum Command<'a> {
    Heartbeat,
    Tune {
        frame_max: u32,
        heartbeat_seconds: u32,
    },
    Publish(PublishFrame<'a>),
    Credit {
        subscription: u8,
        credit: u16,
    },
    StoreOffset(StreamRequest),
    /// The answer to the broker's `ConsumerUpdate`.
    ConsumerUpdated {
        correlation_id: u32,
        start: Option<OffsetSpec>,
    },
    /// The answer to the broker's `Close`.
    Closed,
    /// It has a response.
    Call {
        correlation_id: u32,
        call: Call<'a>,
    },
}

#[derive(Debug)]
pub(crate) enum Call<'a> {
    PeerProperties(Arguments),
    SaslHandshake,
    SaslAuthenticate {
        mechanism: &'a [u8],
        response: &'a [u8],
    },
    Open {
        vhost: Name,
    },
    Close,
    ExchangeCommandVersions {
        max_deliver_version: u16,
    },
    /// An error is the response to an argument that the engine could not be given.
    Stream(Result<StreamRequest, Code>),
}

/// `frame` is without its size.
pub(crate) fn parse(frame: &[u8]) -> Result<(Key, Command<'_>), Fault> {
    let mut fields = Fields(Reader::new(frame));
    let (number, version): (u16, u16) = (fields.0.read()?, fields.0.read()?);
    let unknown = || Fault::unknown_frame(format!("unknown frame: key {number:#06x}, version {version}"));
    let key = Key::of(number).filter(|&key| version == 1 || (key, version) == (Key::Publish, 2));
    let key = key.ok_or_else(unknown)?;
    let command = fields.command(key, version, number & RESPONSE != 0).and_then(|command| {
        command.as_ref().map_or(Ok(()), |_| fields.0.finish())?;
        Ok(command)
    });
    let explain =
        |fault: Fault| Fault { reason: format!("cannot decode {key:?}: {}", fault.reason), ..fault };
    Ok((key, command.map_err(explain)?.ok_or_else(unknown)?))
}

struct Fields<'a>(Reader<'a>);

impl<'a> Fields<'a> {
    /// `None` for a frame that only brokers send.
    fn command(&mut self, key: Key, version: u16, is_response: bool) -> Result<Option<Command<'a>>, Fault> {
        Ok(Some(match (key, is_response) {
            // Clients differ on whether their `Tune` is a response.
            (Key::Tune, _) => Command::Tune { frame_max: self.0.read()?, heartbeat_seconds: self.0.read()? },
            (Key::ConsumerUpdate, true) => {
                let (correlation_id, _code): (u32, u16) = (self.0.read()?, self.0.read()?);
                let start = self.offset()?;
                // rstream sends an offset with every type.
                self.rest()?;
                Command::ConsumerUpdated { correlation_id, start }
            }
            (Key::Close, true) => self.rest().map(|_| Command::Closed)?,
            (_, true) => return Ok(None),
            (Key::Heartbeat, _) => Command::Heartbeat,
            (Key::Publish, _) => Command::Publish(PublishFrame::parse(self.rest()?, version)?),
            (Key::Credit, _) => Command::Credit { subscription: self.0.read()?, credit: self.0.read()? },
            (Key::StoreOffset, _) => Command::StoreOffset(StreamRequest::StoreOffset {
                reference: self.name()?,
                stream: self.name()?,
                offset: self.0.read()?,
            }),
            _ => {
                let correlation_id = self.0.read()?;
                return Ok(self.call(key)?.map(|call| Command::Call { correlation_id, call }));
            }
        }))
    }

    fn call(&mut self, key: Key) -> Result<Option<Call<'a>>, Fault> {
        Ok(Some(match key {
            Key::PeerProperties => Call::PeerProperties(self.properties()?),
            Key::SaslHandshake => Call::SaslHandshake,
            Key::SaslAuthenticate => {
                Call::SaslAuthenticate { mechanism: self.string()?, response: self.bytes()? }
            }
            Key::Open => Call::Open { vhost: self.name()? },
            Key::Close => {
                let (_code, _reason): (u16, _) = (self.0.read()?, self.string()?);
                Call::Close
            }
            Key::ExchangeCommandVersions => {
                let range = |it: &mut Self| Ok((it.0.read::<u16>()?, it.0.read::<u16>()?, it.0.read()?));
                let deliver = self.last_list(range)?.into_iter().find(|it| it.0 == Key::Deliver as u16);
                Call::ExchangeCommandVersions { max_deliver_version: deliver.map_or(1, |(.., max)| max) }
            }
            Key::Create => Call::Stream(arguments::create(self.name()?, &self.properties()?)),
            Key::CreateSuperStream => Call::Stream(arguments::create_super_stream(
                self.name()?,
                self.list(Self::name)?,
                self.list(Self::name)?,
                &self.properties()?,
            )),
            _ => return Ok(self.stream_request(key)?.map(|request| Call::Stream(Ok(request)))),
        }))
    }

    fn stream_request(&mut self, key: Key) -> Result<Option<StreamRequest>, Fault> {
        Ok(Some(match key {
            Key::DeclarePublisher => StreamRequest::DeclarePublisher {
                publisher: self.0.read()?,
                reference: Some(self.name()?).filter(|reference| !reference.is_empty()),
                stream: self.name()?,
            },
            Key::DeletePublisher => StreamRequest::DeletePublisher(self.0.read()?),
            Key::QueryPublisherSequence => {
                StreamRequest::QuerySequence { reference: self.name()?, stream: self.name()? }
            }
            Key::Subscribe => StreamRequest::Subscribe {
                subscription: self.0.read()?,
                stream: self.name()?,
                start: self.offset()?.ok_or_else(|| Fault::unknown_frame("it has no offset"))?,
                credit: self.0.read()?,
                properties: if self.0.rest().is_empty() { Arguments::default() } else { self.properties()? },
            },
            Key::Unsubscribe => StreamRequest::Unsubscribe(self.0.read()?),
            Key::QueryOffset => StreamRequest::QueryOffset { reference: self.name()?, stream: self.name()? },
            Key::Delete => StreamRequest::Delete(self.name()?),
            Key::DeleteSuperStream => StreamRequest::DeleteSuperStream(self.name()?),
            // The response repeats these names, so they stay whole.
            Key::Metadata => StreamRequest::Find(self.last_list(|it| it.string().map(Name::from))?),
            Key::Route => StreamRequest::Route { routing_key: self.name()?, super_stream: self.name()? },
            Key::Partitions => StreamRequest::Partitions(self.name()?),
            Key::StreamStats => StreamRequest::Range(self.name()?),
            _ => return Ok(None),
        }))
    }

    fn rest(&mut self) -> Result<&'a [u8], Malformed> {
        self.0.take(self.0.rest().len())
    }

    fn string(&mut self) -> Result<&'a [u8], Malformed> {
        read_string(&mut self.0)
    }

    fn name(&mut self) -> Result<Name, Malformed> {
        self.string().map(|name| name[..name.len().min(CUT_NAME_BYTES)].into())
    }

    fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        match self.0.read()? {
            u32::MAX => Ok(&[]),
            length => self.0.take(length as usize),
        }
    }

    fn offset(&mut self) -> Result<Option<OffsetSpec>, Fault> {
        Ok(Some(match self.0.read::<u16>()? {
            0 => return Ok(None),
            1 => OffsetSpec::First,
            2 => OffsetSpec::Last,
            3 => OffsetSpec::Next,
            4 => OffsetSpec::Offset(self.0.read()?),
            5 => OffsetSpec::Time(Time(self.0.read::<i64>()?.try_into().unwrap_or(0))),
            other => return Err(Fault::unknown_frame(format!("there is no offset type {other}"))),
        }))
    }

    fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T, Malformed>) -> Result<Vec<T>, Fault> {
        let count: u32 = self.0.read()?;
        self.items(item, |_, read| read < count as usize)
    }

    /// A list that ends its frame. RabbitMQ does not look at its count, so clients need not get that right.
    fn last_list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T, Malformed>) -> Result<Vec<T>, Fault> {
        self.0.read::<u32>()?;
        self.items(item, |fields, _| !fields.0.rest().is_empty())
    }

    fn items<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, Malformed>,
        has_more: impl Fn(&Self, usize) -> bool,
    ) -> Result<Vec<T>, Fault> {
        let mut items = Vec::new();
        while has_more(self, items.len()) {
            if items.len() == MAX_LIST_ITEMS {
                return Err(Fault::too_large(format!("a list has more than {MAX_LIST_ITEMS} items")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// As a table of texts.
    fn properties(&mut self) -> Result<Arguments, Fault> {
        let pairs = self.last_list(|it| Ok((it.string()?, it.string()?)))?;
        let mut table = TableBuf::default();
        pairs.into_iter().for_each(|(name, value)| table.push(name, Value::Text(value)));
        Ok(table.as_table().into())
    }
}
