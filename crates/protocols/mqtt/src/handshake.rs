//! From a CONNECT to the requests that open its session, and to the CONNACK.

use bytes::BytesMut;
use leveret_convert::mqtt::properties::{self as property, Value};
use leveret_convert::mqtt::{Converter, Incoming};
use leveret_model::{
    ConnectionRequest, Credentials, Credit, CreditScope, Login, Message, MqttConnect, MqttRequest, Name,
    Negotiated, Protocol, SessionRequest, TableBuf, Time, TlsDetails, Will,
};

use crate::in_flight::MAX_IN_FLIGHT;
use crate::packet::{Connect, Fault, Peer, Reason, Version};
use crate::requests::{Purpose, Requests};
use crate::settings::{MAX_PACKET_BYTES, Settings};

const DEFAULT_PREFETCH: u16 = 10;

/// What a CONNECT has settled for the rest of its connection.
#[derive(Debug, Default)]
pub(crate) struct Terms {
    /// Empty until the engine has assigned one, if the client has given none.
    pub client_id: Name,
    /// That of the settings.
    pub exchange: Name,
    pub is_v5: bool,
    pub keep_alive_seconds: u16,
    /// What the client has asked for, before the limit.
    pub asked_expiry_seconds: u32,
    /// The session outlasts the connection, so its packet ids are journalled.
    pub is_durable: bool,
    /// How many deliveries may be in flight.
    pub window: u16,
    /// How many topic aliases the broker may set.
    pub alias_maximum: u16,
}

pub(crate) fn greet(version: Version, tls: Option<Box<TlsDetails>>) -> ConnectionRequest {
    let protocol = match version {
        Version::V31 => Protocol::Mqtt31,
        Version::V311 => Protocol::Mqtt311,
        Version::V5 => Protocol::Mqtt50,
    };
    ConnectionRequest::Greet(tls, protocol)
}

pub(crate) fn peer_of(connect: &Connect<'_>, version: Version) -> Peer {
    Peer {
        version,
        max_packet_bytes: connect.properties.number(property::MAXIMUM_PACKET_SIZE).unwrap_or(u32::MAX),
        wants_reason_strings: connect.properties.number(property::REQUEST_PROBLEM_INFORMATION) != Some(0),
    }
}

/// A CONNECT, and what else is known of its client.
pub(crate) struct Handshake<'a> {
    pub connect: Connect<'a>,
    pub version: Version,
    pub tls: Option<&'a TlsDetails>,
    pub is_websocket: bool,
    pub settings: &'a Settings,
}

impl Handshake<'_> {
    /// Asks for the login and the virtual host. Returns the request for [`open_session`] too.
    pub fn log_in(&self, now: Time, requests: &mut Requests) -> Result<(Terms, MqttConnect), Fault> {
        let terms = self.terms()?;
        let (vhost, login) = self.login(&terms.client_id)?;
        let will = self.connect.will.as_ref().map(|will| self.will(will, now)).transpose()?;
        let negotiated = Negotiated {
            heartbeat_seconds: terms.keep_alive_seconds,
            frame_max: max_packet_bytes(self.settings),
            session_max: 1,
            is_websocket: self.is_websocket,
            ..Negotiated::default()
        };
        requests.send_to_connection(Purpose::LogIn, ConnectionRequest::LogIn(login.into()));
        requests.send_to_connection(Purpose::Open, ConnectionRequest::Open { vhost, negotiated });
        let connect = MqttConnect {
            client_id: terms.client_id.clone(),
            clean_start: self.connect.clean_start,
            expiry_seconds: self.settings.session_expiry(terms.asked_expiry_seconds),
            will,
        };
        Ok((terms, connect))
    }

    fn terms(&self) -> Result<Terms, Fault> {
        let Connect { client_id, clean_start, keep_alive_seconds, properties, .. } = self.connect;
        let is_v5 = self.version == Version::V5;
        if properties.get(property::AUTHENTICATION_METHOD).is_some() {
            return Err(Fault::new(
                Reason::BAD_AUTHENTICATION_METHOD,
                "enhanced authentication is not supported",
            ));
        }
        if properties.get(property::AUTHENTICATION_DATA).is_some() {
            return Err(Fault::protocol("there is authentication data without a method"));
        }
        if client_id.is_empty() && !clean_start && !is_v5 {
            return Err(Fault::new(
                Reason::CLIENT_ID_NOT_VALID,
                "a session that is not clean needs a client id",
            ));
        }
        let certified_id = self.tls.and_then(|tls| tls.client_id.as_deref());
        if let Some(id) = certified_id.filter(|id| id.as_bytes() != client_id) {
            let text = match id {
                "" => "the certificate names no client id".into(),
                _ => format!("the client id must be '{id}', as the certificate says"),
            };
            return Err(Fault::new(Reason::CLIENT_ID_NOT_VALID, text));
        }
        let asked_expiry_seconds = match properties.number(property::SESSION_EXPIRY) {
            Some(seconds) => seconds,
            None if is_v5 || clean_start => 0,
            None => u32::MAX,
        };
        let prefetch = self.settings.prefetch.map(|it| if it == 0 { u16::MAX } else { it });
        let window = match properties.number(property::RECEIVE_MAXIMUM) {
            Some(stated) => prefetch.unwrap_or(u16::MAX).min(stated as u16),
            None => prefetch.unwrap_or(DEFAULT_PREFETCH),
        };
        let alias_maximum = properties.number(property::TOPIC_ALIAS_MAXIMUM).unwrap_or(0) as u16;
        Ok(Terms {
            client_id: client_id.into(),
            exchange: self.settings.exchange.clone(),
            is_v5,
            keep_alive_seconds,
            asked_expiry_seconds,
            is_durable: self.settings.session_expiry(asked_expiry_seconds) > 0,
            window: window.min(MAX_IN_FLIGHT),
            alias_maximum: alias_maximum.min(self.settings.topic_alias_maximum),
        })
    }

    /// Also gives the virtual host, which is empty unless the user name has one.
    fn login(&self, client_id: &Name) -> Result<(Name, Login), Fault> {
        let refuse = |text| Err(Fault::new(Reason::BAD_USER_OR_PASSWORD, text));
        let certified =
            self.tls.and_then(|tls| tls.login_name.as_deref()).filter(|_| self.settings.ssl_cert_login);
        let (mut vhost, anonymous) = (&[][..], &self.settings.anonymous_login);
        let (user, credentials, mechanism) =
            match (self.connect.user, self.connect.password, certified, anonymous) {
                (Some(mut user), Some(password @ [_, ..]), ..) => {
                    if let Some(colon) = user.iter().rposition(|&byte| byte == b':') {
                        (vhost, user) = (&user[..colon], &user[colon + 1..]);
                    }
                    (user.into(), Credentials::Password(password.into()), "PLAIN")
                }
                (Some(_), ..) => return refuse("no password is given"),
                (None, Some(_), ..) => return refuse("no user name is given"),
                (None, None, Some(user), _) => (user.into(), Credentials::Certificate, "EXTERNAL"),
                (None, None, None, Some(login)) => {
                    (login.user.clone(), Credentials::Password(login.password.clone()), "ANONYMOUS")
                }
                (None, None, None, None) => return refuse("no credentials are given"),
            };
        let client_name = Some(client_id.clone()).filter(|id| !id.is_empty());
        let properties =
            TableBuf::of_present([("client_id", client_name.as_deref().map(leveret_model::Value::Text))]);
        let (client_properties, named) =
            (properties.as_table().into(), (!vhost.is_empty()).then(|| vhost.into()));
        let login = Login::new(user, credentials, mechanism);
        Ok((vhost.into(), Login { client_name, client_properties, vhost: named, ..login }))
    }

    fn will(&self, will: &Incoming<'_>, now: Time) -> Result<Box<Will>, Fault> {
        let mut converter = Converter::default();
        let envelope = self.settings.convert(&mut converter, will)?.envelope;
        Ok(Box::new(Will {
            message: Message::new(&envelope, now, &mut BytesMut::new()),
            retained_topic: will.retain.then(|| will.topic.into()),
            delay_seconds: will.properties.number(property::WILL_DELAY).unwrap_or(0),
        }))
    }
}

/// It follows the reply to `Open`, since a handshake outlasts a change of leader only while it has no session.
pub(crate) fn open_session(connect: MqttConnect, terms: &Terms, requests: &mut Requests) {
    requests.send(Purpose::None, SessionRequest::Open);
    requests.send(Purpose::None, SessionRequest::EnableConfirms);
    requests
        .send(Purpose::None, SessionRequest::SetCredit(CreditScope::Session, Credit(terms.window.into())));
    requests.send_mqtt(Purpose::Connect, MqttRequest::Connect(connect));
}

fn max_packet_bytes(settings: &Settings) -> u32 {
    settings.max_packet_size_authenticated.clamp(1, MAX_PACKET_BYTES) as u32
}

/// `assigned_id` is for a client that has given none.
pub(crate) fn connack_properties(settings: &Settings, terms: &Terms, assigned_id: Option<&[u8]>) -> Vec<u8> {
    let mut out = Vec::new();
    for (id, number) in [
        (property::SESSION_EXPIRY, settings.session_expiry(terms.asked_expiry_seconds)),
        (property::RECEIVE_MAXIMUM, MAX_IN_FLIGHT.into()),
        (property::TOPIC_ALIAS_MAXIMUM, settings.topic_alias_maximum.into()),
        (property::MAXIMUM_PACKET_SIZE, max_packet_bytes(settings)),
    ] {
        property::put(&mut out, id, Value::Number(number));
    }
    if let Some(id) = assigned_id {
        property::put(&mut out, property::ASSIGNED_CLIENT_ID, Value::Bytes(id));
    }
    out
}
