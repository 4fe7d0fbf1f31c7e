//! The frames of a client of AMQP 1.0, as values that are easy to make and to compare. A composite's fields go by
//! their positions in the specification.

use leveret_convert::amqp10::{Descriptor, Value, Writer};

pub const SASL_HEADER: &[u8] = b"AMQP\x03\x01\x00\x00";
pub const AMQP_HEADER: &[u8] = b"AMQP\x00\x01\x00\x00";

const COMPOSITES: [(u64, &str); 27] = [
    (0x10, "open"),
    (0x11, "begin"),
    (0x12, "attach"),
    (0x13, "flow"),
    (0x14, "transfer"),
    (0x15, "disposition"),
    (0x16, "detach"),
    (0x17, "end"),
    (0x18, "close"),
    (0x1d, "error"),
    (0x24, "accepted"),
    (0x25, "rejected"),
    (0x26, "released"),
    (0x27, "modified"),
    (0x28, "source"),
    (0x29, "target"),
    (0x30, "coordinator"),
    (0x31, "declare"),
    (0x32, "discharge"),
    (0x33, "declared"),
    (0x34, "transactional-state"),
    (0x40, "sasl-mechanisms"),
    (0x41, "sasl-init"),
    (0x44, "sasl-outcome"),
    (0x70, "header"),
    (0x73, "properties"),
    (0x77, "amqp-value"),
];

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Data {
    #[default]
    Null,
    Scalar(Value<'static>),
    Binary(Vec<u8>),
    String(String),
    Symbol(String),
    /// An array is read as one too.
    List(Vec<Data>),
    Map(Vec<(Data, Data)>),
    Described(Box<Data>, Box<Data>),
}

impl From<bool> for Data {
    fn from(flag: bool) -> Self {
        Self::Scalar(Value::Bool(flag))
    }
}

impl From<u32> for Data {
    fn from(number: u32) -> Self {
        Self::Scalar(Value::UInt(number))
    }
}

impl From<&str> for Data {
    fn from(text: &str) -> Self {
        Self::String(text.into())
    }
}

impl From<Value<'_>> for Data {
    fn from(value: Value<'_>) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into();
        match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => flag.into(),
            Value::UInt(number) => number.into(),
            Value::UByte(number) => Self::Scalar(Value::UByte(number)),
            Value::UShort(number) => Self::Scalar(Value::UShort(number)),
            Value::ULong(number) => Self::Scalar(Value::ULong(number)),
            Value::Int(number) => Self::Scalar(Value::Int(number)),
            Value::Long(number) => Self::Scalar(Value::Long(number)),
            Value::Binary(bytes) => Self::Binary(bytes.into()),
            Value::String(bytes) => Self::String(text(bytes)),
            Value::Symbol(bytes) => Self::Symbol(text(bytes)),
            Value::List(list) => Self::List(list.values().map(Self::from).collect()),
            Value::Array(array) => Self::List(array.values().map(Self::from).collect()),
            Value::Map(map) => {
                Self::Map(map.pairs().map(|(key, value)| (key.into(), value.into())).collect())
            }
            Value::Described(described) => match described.split() {
                (Descriptor::Code(code), value) => Self::described(Value::ULong(code), value),
                (Descriptor::Name(name), value) => Self::described(Value::Symbol(name), value),
            },
            other => Self::String(format!("{other:?}")),
        }
    }
}

impl Data {
    pub fn symbol(text: &str) -> Self {
        Self::Symbol(text.into())
    }

    pub fn described(descriptor: impl Into<Self>, value: impl Into<Self>) -> Self {
        Self::Described(descriptor.into().into(), value.into().into())
    }

    /// With no fields yet.
    pub fn composite(name: &str) -> Self {
        let &(code, _) = COMPOSITES.iter().find(|known| known.1 == name).expect("a known name");
        Self::described(Value::ULong(code), Self::List(Vec::new()))
    }

    pub fn map<'a>(key: fn(String) -> Self, pairs: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Map(pairs.into_iter().map(|(name, value)| (key(name.into()), value)).collect())
    }

    /// Sets a field of a composite.
    #[must_use]
    pub fn with(mut self, index: usize, field: impl Into<Self>) -> Self {
        let Self::Described(_, value) = &mut self else { panic!("{self:?} is not described") };
        let Self::List(fields) = &mut **value else { panic!("{value:?} is not a list") };
        fields.resize(fields.len().max(index + 1), Self::Null);
        fields[index] = field.into();
        self
    }

    /// That of a composite, or else empty.
    pub fn name(&self) -> &'static str {
        let is_it = |code| matches!(self, Self::Described(descriptor, _) if **descriptor == Value::ULong(code).into());
        COMPOSITES.iter().find(|known| is_it(known.0)).map_or("", |known| known.1)
    }

    pub fn undescribed(&self) -> &Self {
        if let Self::Described(_, value) = self { value } else { self }
    }

    /// A field of a composite or an element of a list, or else null.
    pub fn at(&self, index: usize) -> &Self {
        if let Self::List(fields) = self.undescribed() {
            fields.get(index).unwrap_or(&Self::Null)
        } else {
            &Self::Null
        }
    }

    /// The value in a map, or else null.
    pub fn get(&self, key: &str) -> &Self {
        let Self::Map(pairs) = self.undescribed() else { return &Self::Null };
        pairs.iter().find(|pair| pair.0.text() == key).map_or(&Self::Null, |pair| &pair.1)
    }

    /// A text as it is, a number in digits, and a composite by its name.
    pub fn text(&self) -> String {
        match self {
            Self::String(text) | Self::Symbol(text) => text.clone(),
            Self::Binary(bytes) => String::from_utf8_lossy(bytes).into(),
            Self::Scalar(value) => format!("{value:?}").split(['(', ')']).nth(1).unwrap_or_default().into(),
            _ => self.name().into(),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write(&mut Writer::new(&mut bytes));
        bytes
    }

    fn write(&self, out: &mut Writer<'_>) {
        match self {
            Self::Null => out.value(Value::Null),
            Self::Scalar(value) => out.value(*value),
            Self::Binary(bytes) => out.binary(bytes),
            Self::String(text) => out.string(text.as_bytes()),
            Self::Symbol(text) => out.symbol(text.as_bytes()),
            Self::List(values) => out.list(|list| values.iter().for_each(|value| value.write(list))),
            Self::Map(pairs) => {
                out.map(|map| pairs.iter().flat_map(|(key, value)| [key, value]).for_each(|it| it.write(map)))
            }
            Self::Described(descriptor, value) => match **descriptor {
                Self::Scalar(Value::ULong(code)) => value.write(out.describe(Descriptor::Code(code))),
                _ => value.write(out.describe(Descriptor::Name(descriptor.text().as_bytes()))),
            },
        }
    }

    /// The frame that has this performative.
    pub fn frame(&self, channel: u16, payload: &[u8]) -> Vec<u8> {
        let (body, kind) = ([&self.encode(), payload].concat(), u8::from(self.name().starts_with("sasl")));
        [&(8 + body.len() as u32).to_be_bytes()[..], &[2, kind], &channel.to_be_bytes(), &body].concat()
    }
}

#[derive(Clone, Debug)]
pub struct Frame {
    pub channel: u16,
    pub performative: Data,
    pub payload: Vec<u8>,
    pub bytes: usize,
}

/// Reads a broker's output, and leaves out the protocol headers. Panics unless it is whole, well-formed frames.
pub fn frames(mut output: &[u8]) -> Vec<Frame> {
    let mut frames = Vec::new();
    while let Some(header) = output.split_off(..8) {
        if !header.starts_with(b"AMQP") {
            let bytes = u32::from_be_bytes(*header.first_chunk().unwrap()) as usize;
            let mut body = output.split_off(..bytes - 8).expect("a whole frame");
            let performative = Value::read(&mut body).unwrap();
            performative.check().unwrap();
            let channel = u16::from_be_bytes([header[6], header[7]]);
            frames.push(Frame { channel, performative: performative.into(), payload: body.into(), bytes });
        }
    }
    assert!(output.is_empty(), "a frame's header is cut short");
    frames
}

/// The sections of a message.
pub fn sections(mut message: &[u8]) -> Vec<Data> {
    std::iter::from_fn(|| (!message.is_empty()).then(|| Value::read(&mut message).unwrap().into())).collect()
}

/// All that comes before `open`, for the user `guest`.
pub fn login() -> Vec<u8> {
    let init =
        Data::composite("sasl-init").with(0, Data::symbol("PLAIN")).with(1, Value::Binary(b"\0guest\0guest"));
    [SASL_HEADER, &init.frame(0, &[]), AMQP_HEADER].concat()
}

pub fn open() -> Data {
    Data::composite("open").with(0, "client")
}

pub fn begin(incoming_window: u32) -> Data {
    Data::composite("begin").with(1, 0).with(2, incoming_window).with(3, 1000)
}

pub fn source(address: &str) -> Data {
    Data::composite("source").with(0, address)
}

pub fn target(address: &str) -> Data {
    Data::composite("target").with(0, address)
}

pub fn attach_sender(handle: u32, target: Data) -> Data {
    let attach = Data::composite("attach").with(0, Data::String(format!("link-{handle}"))).with(1, handle);
    attach.with(2, false).with(5, Data::composite("source")).with(6, target).with(9, 0)
}

pub fn attach_receiver(handle: u32, source: Data) -> Data {
    attach_sender(handle, Data::composite("target")).with(2, true).with(5, source)
}

/// The two links to the management node. The second has the next handle.
pub fn attach_management(handle: u32) -> [Data; 2] {
    [attach_sender(handle, target("/management")), attach_receiver(handle + 1, source("/management"))].map(
        |attach| attach.with(0, "management").with(13, Data::map(Data::Symbol, [("paired", true.into())])),
    )
}

pub fn session_flow(next_incoming_id: u32, incoming_window: u32) -> Data {
    Data::composite("flow").with(0, next_incoming_id).with(1, incoming_window).with(2, 0).with(3, 1000)
}

/// It leaves the session's window wide open.
pub fn flow(handle: u32, delivery_count: u32, credit: u32) -> Data {
    session_flow(0, 1 << 30).with(4, handle).with(5, delivery_count).with(6, credit)
}

pub fn transfer(handle: u32, delivery_id: u32) -> Data {
    Data::composite("transfer").with(0, handle).with(1, delivery_id).with(2, Value::Binary(b"tag"))
}

/// A receiver's, which settles.
pub fn disposition(first: u32, last: u32, state: Data) -> Data {
    Data::composite("disposition").with(0, true).with(1, first).with(2, last).with(3, true).with(4, state)
}

pub fn detach(handle: u32) -> Data {
    Data::composite("detach").with(0, handle).with(1, true)
}

/// The state of a transfer, or with an outcome in field 1 that of a disposition.
pub fn in_transaction(id: u64) -> Data {
    Data::composite("transactional-state").with(0, Data::Binary(id.to_be_bytes().into()))
}

/// A message with these properties and a value as its body.
pub fn message(properties: Data, body: impl Into<Data>) -> Vec<u8> {
    let durable = Data::composite("header").with(0, true);
    [durable.encode(), properties.encode(), Data::described(Value::ULong(0x77), body).encode()].concat()
}

pub fn declare() -> Vec<u8> {
    message(Data::composite("properties"), Data::composite("declare"))
}

pub fn discharge(id: u64, fails: bool) -> Vec<u8> {
    let discharge =
        Data::composite("discharge").with(0, Data::Binary(id.to_be_bytes().into())).with(1, fails);
    message(Data::composite("properties"), discharge)
}

pub fn management_request(method: &str, path: &str, body: Data) -> Vec<u8> {
    message(
        Data::composite("properties").with(0, "request").with(2, path).with(3, method).with(4, "$me"),
        body,
    )
}
