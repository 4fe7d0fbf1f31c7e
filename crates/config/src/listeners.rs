//! Turns the keys about ports and addresses into listeners.

use std::net::{IpAddr, SocketAddr};

use crate::address::EVERY_INTERFACE;
use crate::config::{HTTP_PORT, HTTPS_PORT, PROMETHEUS_PORT, PROMETHEUS_TLS_PORT};
use crate::stream::STREAM_PORT;
use crate::tls::TlsDraft;
use crate::value::Value;
use crate::{Config, Error, InvalidValue, ListenerOverride, TlsListeners};

/// Listeners that each have a key of their own.
#[derive(Default)]
pub(crate) struct Group {
    addresses: Vec<SocketAddr>,
    place: String,
    pub disabled: bool,
}

impl Group {
    pub fn add(&mut self, value: &Value) -> Result<(), InvalidValue> {
        let address = value.address()?;
        if !self.addresses.contains(&address) {
            self.addresses.push(address);
        }
        self.place = value.place.to_owned();
        Ok(())
    }

    fn is_on(&self) -> bool {
        !self.disabled && !self.addresses.is_empty()
    }
}

/// A listener whose address and port are separate keys.
#[derive(Default)]
pub(crate) struct Single {
    pub ip: Option<IpAddr>,
    pub port: Option<u16>,
    pub disabled: bool,
    place: String,
}

impl Single {
    fn is_set(&self) -> bool {
        self.ip.is_some() || self.port.is_some()
    }

    fn address(&self, default_port: u16) -> Option<SocketAddr> {
        let address = SocketAddr::new(self.ip.unwrap_or(EVERY_INTERFACE), self.port.unwrap_or(default_port));
        (!self.disabled).then_some(address)
    }
}

#[derive(Default)]
pub(crate) struct Listeners {
    pub amqp: Group,
    pub amqp_tls: Group,
    pub stream: Group,
    pub stream_tls: Group,
    /// It asks for a plain listener on the usual port, unless a key says otherwise.
    pub has_stream_plugin: bool,
    /// The environment's AMQP listener.
    pub node: ListenerOverride,
    http: Single,
    https: Single,
    /// `management.listener`, the older way to set either of the two above.
    legacy: Single,
    pub legacy_is_tls: bool,
    prometheus: Single,
    prometheus_tls: Single,
    amqp_options: TlsDraft,
    https_options: TlsDraft,
    prometheus_options: TlsDraft,
}

impl Listeners {
    /// The listener that the value's key is about.
    pub fn single(&mut self, value: &Value) -> &mut Single {
        let single = match value.key {
            key if key.starts_with("prometheus.ssl") => &mut self.prometheus_tls,
            key if key.starts_with("prometheus") => &mut self.prometheus,
            key if key.starts_with("management.ssl") => &mut self.https,
            key if key.starts_with("management.listener") => &mut self.legacy,
            _ => &mut self.http,
        };
        single.place = value.place.to_owned();
        single
    }

    /// The TLS options that the value's key is about.
    pub fn tls(&mut self, value: &Value) -> &mut TlsDraft {
        if value.key.starts_with("prometheus") {
            self.single(value).port.get_or_insert(PROMETHEUS_TLS_PORT);
            return &mut self.prometheus_options;
        }
        if value.key.starts_with("management.ssl") {
            // A certificate alone asks for HTTPS, on its usual port.
            self.single(value).port.get_or_insert(HTTPS_PORT);
        }
        if value.key.starts_with("management") { &mut self.https_options } else { &mut self.amqp_options }
    }

    pub fn has_metrics_listener(&self) -> bool {
        self.prometheus.is_set() || self.prometheus_tls.is_set()
    }

    pub fn finish(mut self, config: &mut Config) -> Result<(), Error> {
        if self.amqp.disabled {
            config.amqp_listeners.clear();
        } else if !self.amqp.addresses.is_empty() {
            config.amqp_listeners = self.amqp.addresses;
        }
        if self.stream.is_on() {
            config.stream.listeners = self.stream.addresses;
        } else if self.has_stream_plugin && !self.stream.disabled {
            config.stream.listeners = vec![SocketAddr::new(EVERY_INTERFACE, STREAM_PORT)];
        }
        let first_secure = [&self.amqp_tls, &self.stream_tls].into_iter().find(|group| group.is_on());
        if let Some(first) = first_secure {
            let tls = self.amqp_options.finish(&first.place, "ssl_options")?;
            let secure = |group: Group| {
                group.is_on().then(|| TlsListeners { addresses: group.addresses, tls: tls.clone() })
            };
            (config.amqp_tls, config.stream.tls) = (secure(self.amqp_tls), secure(self.stream_tls));
        }
        if self.node != ListenerOverride::default() {
            config.override_amqp(self.node);
        }

        let mut https_prefix = "management.ssl";
        if self.legacy_is_tls {
            self.legacy.port.get_or_insert(HTTP_PORT);
            https_prefix = "management.listener.ssl_opts";
        }
        if self.legacy.is_set() {
            let modern = if self.legacy_is_tls { &mut self.https } else { &mut self.http };
            modern.ip = modern.ip.or(self.legacy.ip);
            modern.port = modern.port.or(self.legacy.port);
            modern.place = self.legacy.place;
        }
        if self.https.is_set() {
            let tls = self.https_options.finish(&self.https.place, https_prefix)?;
            config.http_tls =
                Some(TlsListeners { addresses: Vec::from_iter(self.https.address(HTTPS_PORT)), tls });
            // As in RabbitMQ, HTTPS replaces plain HTTP unless both are asked for.
            self.http.disabled |= !self.http.is_set();
        }
        config.http_listener = self.http.address(HTTP_PORT);

        if self.prometheus_tls.is_set() {
            let tls = self.prometheus_options.finish(&self.prometheus_tls.place, "prometheus.ssl")?;
            let addresses = Vec::from_iter(self.prometheus_tls.address(PROMETHEUS_TLS_PORT));
            config.prometheus_tls = Some(TlsListeners { addresses, tls });
            self.prometheus.disabled |= !self.prometheus.is_set();
        }
        config.prometheus_listener = self.prometheus.address(PROMETHEUS_PORT);
        Ok(())
    }
}
