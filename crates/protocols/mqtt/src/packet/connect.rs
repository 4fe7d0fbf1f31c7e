//! Reading a CONNECT.

use leveret_convert::mqtt::Incoming;
use leveret_convert::mqtt::properties::{self as property, PropertyList};
use leveret_convert::mqtt::wire::Reader;

use super::read::{check_topic, read_properties};
use super::{Fault, Reason, Version};

const CONNECT_PROPERTIES: &[u8] = &[
    property::SESSION_EXPIRY,
    property::RECEIVE_MAXIMUM,
    property::MAXIMUM_PACKET_SIZE,
    property::TOPIC_ALIAS_MAXIMUM,
    property::REQUEST_RESPONSE_INFORMATION,
    property::REQUEST_PROBLEM_INFORMATION,
    property::AUTHENTICATION_METHOD,
    property::AUTHENTICATION_DATA,
];
const WILL_PROPERTIES: &[u8] = &[
    property::WILL_DELAY,
    property::PAYLOAD_FORMAT,
    property::MESSAGE_EXPIRY,
    property::CONTENT_TYPE,
    property::RESPONSE_TOPIC,
    property::CORRELATION_DATA,
];

const RESERVED: u8 = 1;
const CLEAN_START: u8 = 2;
const WILL: u8 = 4;
const WILL_RETAIN: u8 = 0x20;
const PASSWORD: u8 = 0x40;
const USER_NAME: u8 = 0x80;

#[derive(Debug)]
pub(crate) struct Connect<'a> {
    pub clean_start: bool,
    pub keep_alive_seconds: u16,
    pub properties: PropertyList<'a>,
    pub client_id: &'a [u8],
    pub will: Option<Incoming<'a>>,
    pub user: Option<&'a [u8]>,
    pub password: Option<&'a [u8]>,
}

/// Reads the start of a CONNECT. Gives `None` if it is not MQTT's.
pub(crate) fn version_of(reader: &mut Reader<'_>) -> Option<Result<Version, Fault>> {
    Some(match (reader.binary().ok()?, reader.byte().ok()?) {
        (b"MQIsdp", 3) => Ok(Version::V31),
        (b"MQTT", 4) => Ok(Version::V311),
        (b"MQTT", 5) => Ok(Version::V5),
        (b"MQIsdp" | b"MQTT", level) => {
            Err(Fault::new(Reason::UNSUPPORTED_VERSION, format!("protocol level {level} is not supported")))
        }
        _ => return None,
    })
}

impl<'a> Connect<'a> {
    /// Reads what follows the version.
    pub fn read(mut reader: Reader<'a>, version: Version) -> Result<Self, Fault> {
        let (flags, keep_alive_seconds) = (reader.byte()?, reader.u16()?);
        let has = |flag: u8| flags & flag != 0;
        let (qos, retain) = (flags >> 3 & 3, has(WILL_RETAIN));
        if has(RESERVED) || qos == 3 || (!has(WILL) && (qos > 0 || retain)) {
            return Err(Fault::malformed(format!("0x{flags:02x} are not valid flags for CONNECT")));
        }
        let properties = read_properties(&mut reader, version, CONNECT_PROPERTIES)?;
        let (client_id, mut will) = (reader.text()?, None);
        if has(WILL) {
            let properties = read_properties(&mut reader, version, WILL_PROPERTIES)?;
            let (topic, payload) = (reader.binary()?, reader.binary()?);
            check_topic(topic)?;
            will = Some(Incoming { topic, qos, retain, properties, payload, publisher: None });
        }
        let user = has(USER_NAME).then(|| reader.text()).transpose()?;
        let password = has(PASSWORD).then(|| reader.binary()).transpose()?;
        reader.finish()?;
        let clean_start = has(CLEAN_START);
        Ok(Self { clean_start, keep_alive_seconds, properties, client_id, will, user, password })
    }
}
