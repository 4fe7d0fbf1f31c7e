//! Finds the sections of a message, without copying any.

use super::Malformed;
use super::value::{Descriptor, List, Map, Value};

/// Only a body can have many. Each costs time whenever the message is converted.
pub const MAX_SECTIONS: usize = 1 << 16;

/// In the order that a message has them. The numbers are the codes of their descriptors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    Header = 0x70,
    DeliveryAnnotations,
    MessageAnnotations,
    Properties,
    ApplicationProperties,
    Data,
    AmqpSequence,
    AmqpValue,
    Footer,
}

impl Section {
    const NAMES: [(Self, &'static str); 9] = [
        (Self::Header, "amqp:header:list"),
        (Self::DeliveryAnnotations, "amqp:delivery-annotations:map"),
        (Self::MessageAnnotations, "amqp:message-annotations:map"),
        (Self::Properties, "amqp:properties:list"),
        (Self::ApplicationProperties, "amqp:application-properties:map"),
        (Self::Data, "amqp:data:binary"),
        (Self::AmqpSequence, "amqp:amqp-sequence:list"),
        (Self::AmqpValue, "amqp:amqp-value:*"),
        (Self::Footer, "amqp:footer:map"),
    ];

    /// The symbol that may stand for its code.
    pub fn name(self) -> &'static str {
        Self::NAMES[self.index()].1
    }

    #[inline]
    pub fn descriptor(self) -> Descriptor<'static> {
        Descriptor::Code(self as u64)
    }

    #[inline]
    fn index(self) -> usize {
        self as usize - Self::Header as usize
    }

    /// Takes one section from the start of `bytes`, without looking into its value.
    #[inline]
    pub fn read<'a>(bytes: &mut &'a [u8]) -> Result<(Self, Value<'a>), Malformed> {
        if bytes.first() != Some(&super::code::DESCRIBED) {
            return Err(Malformed::NotASection);
        }
        let Value::Described(described) = Value::read(bytes)? else { return Err(Malformed::NotASection) };
        let (descriptor, value) = described.split();
        let known = match descriptor {
            Descriptor::Code(code) => Self::NAMES.get(code.wrapping_sub(Self::Header as u64) as usize),
            Descriptor::Name(name) => Self::NAMES.iter().find(|known| known.1.as_bytes() == name),
        };
        Ok((known.ok_or(Malformed::NotASection)?.0, value))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Body<'a> {
    #[default]
    Missing,
    /// The content of the only data section.
    Data(&'a [u8]),
    /// Several data sections, as they are encoded.
    SeveralData(&'a [u8]),
    /// Sections with a value or a sequence among them, as they are encoded. Their values are not checked.
    Encoded(&'a [u8]),
}

/// A section that the message lacks is empty here. All that precede the body have passed [`Value::check`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sections<'a> {
    pub header: List<'a>,
    pub delivery_annotations: Map<'a>,
    pub message_annotations: Map<'a>,
    pub properties: List<'a>,
    pub application_properties: Map<'a>,
    pub body: Body<'a>,
    /// The end of the message from its body on, as it is encoded.
    pub body_and_footer: &'a [u8],
    /// The same from its properties on.
    pub bare_and_footer: &'a [u8],
    /// See [`Self::encoded`].
    leading: [&'a [u8]; 5],
    /// As it is encoded.
    pub footer: &'a [u8],
}

impl<'a> Sections<'a> {
    /// Like RabbitMQ, it takes the sections before the body in any order.
    #[inline]
    pub fn parse(message: &'a [u8]) -> Result<Self, Malformed> {
        let (mut sections, mut rest, mut seen) = (Self::default(), message, 0_u16);
        for count in 0.. {
            let start @ [_, ..] = rest else { break };
            if count == MAX_SECTIONS {
                return Err(Malformed::TooManySections);
            }
            let (section, value) = Section::read(&mut rest)?;
            let forbidding = match section {
                Section::Data | Section::AmqpSequence | Section::AmqpValue | Section::Footer => {
                    1 << Section::Footer.index()
                }
                _ => 1 << section.index() | u16::MAX << Section::Data.index(),
            };
            if seen & forbidding != 0 {
                return Err(Malformed::Misplaced(section));
            }
            seen |= 1 << section.index();
            if section >= Section::Properties && sections.bare_and_footer.is_empty() {
                sections.bare_and_footer = start;
            }
            if section < Section::Data {
                value.check()?;
                sections.set_leading(section, value)?;
                sections.leading[section.index()] = &start[..start.len() - rest.len()];
            } else {
                if section == Section::Footer {
                    sections.footer = start;
                }
                if sections.body_and_footer.is_empty() {
                    sections.body_and_footer = start;
                }
                let so_far = &sections.body_and_footer[..sections.body_and_footer.len() - rest.len()];
                sections.body = sections.body.followed_by(section, value, so_far)?;
            }
        }
        Ok(sections)
    }

    /// Checks the values of the body and the footer, which [`Self::parse`] passes over.
    #[inline]
    pub fn check_body_and_footer(&self) -> Result<(), Malformed> {
        let mut rest = if let Body::Encoded(_) = self.body { self.body_and_footer } else { self.footer };
        while !rest.is_empty() {
            Section::read(&mut rest)?.1.check()?;
        }
        Ok(())
    }

    /// The sections before the body, from the start of a message that was parsed or written before.
    #[inline]
    pub fn leading(mut message: &'a [u8]) -> Self {
        let mut sections = Self::default();
        while let Ok((section, value)) = Section::read(&mut message)
            && section < Section::Data
            && sections.set_leading(section, value).is_ok()
        {}
        sections
    }

    /// One of the sections before the body, as [`Self::parse`] has found it.
    #[inline]
    pub fn encoded(&self, section: Section) -> &'a [u8] {
        self.leading.get(section.index()).copied().unwrap_or_default()
    }

    #[inline]
    fn set_leading(&mut self, section: Section, value: Value<'a>) -> Result<(), Malformed> {
        match (section, value) {
            (Section::Header, Value::List(list)) => self.header = list,
            (Section::DeliveryAnnotations, Value::Map(map)) => self.delivery_annotations = map,
            (Section::MessageAnnotations, Value::Map(map)) => self.message_annotations = map,
            (Section::Properties, Value::List(list)) => self.properties = list,
            (Section::ApplicationProperties, Value::Map(map)) => self.application_properties = map,
            (_, Value::Null) => {}
            _ => return Err(Malformed::WrongType(section)),
        }
        Ok(())
    }
}

impl<'a> Body<'a> {
    /// `encoded` has the body's sections up to this one.
    #[inline]
    fn followed_by(self, section: Section, value: Value<'a>, encoded: &'a [u8]) -> Result<Self, Malformed> {
        Ok(match (section, value, self) {
            (Section::Data, Value::Binary(data), Self::Missing) => Self::Data(data),
            (Section::Data, Value::Null, Self::Missing) => Self::Data(&[]),
            // A null counts as empty data only if it is the whole body.
            (Section::Data, _, Self::Data([])) if Section::read(&mut { encoded })?.1 == Value::Null => {
                return Err(Malformed::WrongType(section));
            }
            (Section::Data, Value::Binary(_), Self::Data(_) | Self::SeveralData(_)) => {
                Self::SeveralData(encoded)
            }
            (Section::Data, Value::Binary(_), Self::Encoded(_))
            | (Section::AmqpSequence, Value::List(_), _)
            | (Section::AmqpValue, ..) => Self::Encoded(encoded),
            (Section::Footer, Value::Map(_) | Value::Null, _) => self,
            _ => return Err(Malformed::WrongType(section)),
        })
    }
}
