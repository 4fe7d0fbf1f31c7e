//! The native part of a message of `Format::Amqp10`: what it takes, beside the 0-9-1 view, to give the message back.
//! Integers are little-endian. The layout is stored, and never changes.
//!
//! | Bytes | Field |
//! |---|---|
//! | 1 | 1 if the body is several data sections, else 0 |
//! | 4 | The CRC-32 of the view's properties as they were published, which shows whether the engine has changed them |
//! | 4, 4 | The lengths of the next two fields |
//! | | The section of message annotations, if there is one |
//! | | The bare message up to its payload: properties, application properties, and the start of a single data section |
//! | the rest | Several data sections without their content, if it has those. Then the footer |
//!
//! The view's body is the payload: the content of the data sections, or else the encoded body with its footer. The view
//! also has the header's fields. Delivery annotations are for one hop, and are not kept.

use leveret_model::{Envelope, Format, RECEIPT_TO};

use crate::amqp10::{Body, Map, Section, Sections, Value, Writer, code};
use crate::payload::Sink;
use crate::to_amqp091::data_sections;

const FIXED_BYTES: usize = 13;

/// Replaces what `out` has. `properties` are those of the view.
pub(crate) fn write(sections: &Sections<'_>, properties: &[u8], asks_for_receipt: bool, out: &mut Vec<u8>) {
    let annotations = sections.encoded(Section::MessageAnnotations);
    out.clear();
    out.push(matches!(sections.body, Body::SeveralData(_)).into());
    out.extend_from_slice(&crc32fast::hash(properties).to_le_bytes());
    out.extend_from_slice(&(annotations.len() as u32).to_le_bytes());
    out.extend_from_slice(&[0; 4]);
    out.extend_from_slice(annotations);
    out.extend_from_slice(sections.encoded(Section::Properties));
    if asks_for_receipt && sections.application_properties.get(RECEIPT_TO).is_some() {
        write_without_receipt_request(sections.application_properties, out);
    } else {
        out.extend_from_slice(sections.encoded(Section::ApplicationProperties));
    }
    let Sections { body, body_and_footer, footer, .. } = *sections;
    if let Body::Data(content) = body {
        out.extend_from_slice(&body_and_footer[..body_and_footer.len() - footer.len() - content.len()]);
    }
    let before_payload = (out.len() - FIXED_BYTES - annotations.len()) as u32;
    out[FIXED_BYTES - 4..FIXED_BYTES].copy_from_slice(&before_payload.to_le_bytes());
    if let Body::SeveralData(encoded) = body {
        data_sections(encoded).for_each(|(start, _)| out.extend_from_slice(start));
    }
    if !matches!(body, Body::Encoded(_)) {
        out.extend_from_slice(footer);
    }
}

/// The one change to a bare message. A consumer that passed it on would otherwise ask for a second receipt.
#[cold]
fn write_without_receipt_request(properties: Map<'_>, out: &mut Vec<u8>) {
    let others = properties.encoded_pairs().filter(|(key, _)| key.as_text() != Some(RECEIPT_TO.as_bytes()));
    Writer::new(out)
        .describe(Section::ApplicationProperties.descriptor())
        .map(|map| others.for_each(|(_, pair)| map.encoded_pair(pair)));
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Native<'a> {
    has_several_data: bool,
    view_checksum: u32,
    annotation_bytes: usize,
    /// The annotations, and the bare message up to its payload.
    before: &'a [u8],
    after: &'a [u8],
}

impl<'a> Native<'a> {
    /// `None` for another format, and for a native part that makes no sense. The view must then do.
    #[inline]
    pub fn of(message: &Envelope<'a>) -> Option<Self> {
        let mut rest = Some(message.native).filter(|_| message.format == Format::Amqp10)?;
        let layout = *rest.split_off_first().filter(|&&layout| layout <= 1)?;
        let mut number = || rest.split_off(..4)?.try_into().ok().map(u32::from_le_bytes);
        let (view_checksum, annotation_bytes, bare_bytes) =
            (number()?, number()? as usize, number()? as usize);
        let (before, after) = rest.split_at_checked(annotation_bytes.checked_add(bare_bytes)?)?;
        Some(Self { has_several_data: layout == 1, view_checksum, annotation_bytes, before, after })
    }

    #[inline]
    pub fn has_view(&self, properties: &[u8]) -> bool {
        crc32fast::hash(properties) == self.view_checksum
    }

    #[inline]
    pub fn annotations(&self) -> Map<'a> {
        match Section::read(&mut &self.before[..self.annotation_bytes]) {
            Ok((_, Value::Map(annotations))) => annotations,
            _ => Map::default(),
        }
    }

    /// Those before the body, checked again, since converting them recurses.
    pub fn sections(&self) -> Sections<'a> {
        let sections = Sections::leading(self.before);
        let maps = [sections.message_annotations, sections.application_properties].map(Value::Map);
        let is_sound =
            maps.into_iter().chain([Value::List(sections.properties)]).all(|it| it.check().is_ok());
        if is_sound { sections } else { Sections::default() }
    }

    #[inline]
    pub fn write_bare_and_footer(&self, mut payload: &[u8], out: &mut impl Sink) {
        out.bytes().extend_from_slice(&self.before[self.annotation_bytes..]);
        let mut rest = self.after;
        while self.has_several_data
            && let Some((start, length)) = take_data_start(&mut rest)
        {
            out.bytes().extend_from_slice(start);
            out.body(payload.split_off(..length).unwrap_or_default());
        }
        out.body(payload);
        out.bytes().extend_from_slice(rest);
    }
}

/// Takes a data section that lacks its content, and gives the length of that. It leaves a footer.
fn take_data_start<'a>(bytes: &mut &'a [u8]) -> Option<(&'a [u8], usize)> {
    let mut rest = bytes.strip_prefix(&[code::DESCRIBED])?;
    let _descriptor = Value::read(&mut rest).ok()?;
    let length = match *rest.split_off_first()? {
        code::BINARY_8 => (*rest.split_off_first()?).into(),
        code::BINARY_32 => u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?),
        _ => return None,
    };
    Some((bytes.split_off(..bytes.len() - rest.len())?, length as usize))
}
