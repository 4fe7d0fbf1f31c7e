//! Turns the keys about ports and addresses into listeners.

use std::net::{IpAddr, SocketAddr};

use crate::address::EVERY_INTERFACE;
use crate::config::{AMQP_PORT, HTTP_PORT, HTTPS_PORT, PROMETHEUS_PORT, PROMETHEUS_TLS_PORT};
use crate::plugins::EnabledPlugins;
use crate::tls::TlsDraft;
use crate::value::Value;
use crate::{Config, Error, InvalidValue, ListenerOverride, ProtocolListeners, TlsListeners};

pub(crate) const WEB_MQTT_PORT: u16 = 15675;
pub(crate) const WEB_STOMP_PORT: u16 = 15674;
pub(crate) const WEB_AMQP_PORT: u16 = 15678;
/// The first word of each kind of WebSocket's keys, and its usual ports without and with TLS.
const WEB_FAMILIES: [(&str, u16, u16); 3] = [
    ("web_mqtt", WEB_MQTT_PORT, 15676),
    ("web_stomp", WEB_STOMP_PORT, 15673),
    ("web_amqp", WEB_AMQP_PORT, 15677),
];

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

    /// The addresses that keys give, unless no key speaks of this group.
    fn given(self) -> Option<Vec<SocketAddr>> {
        match self {
            Self { disabled: true, .. } => Some(Vec::new()),
            Self { addresses, .. } => Some(addresses).filter(|addresses| !addresses.is_empty()),
        }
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
struct Groups {
    plain: Group,
    tls: Group,
}

/// One protocol's listeners for WebSockets.
#[derive(Default)]
struct Web {
    plain: Single,
    tls: Single,
    options: TlsDraft,
}

impl Web {
    fn finish(
        self,
        (family, plain_port, tls_port): (&str, u16, u16),
        listeners: &mut ProtocolListeners,
    ) -> Result<(), Error> {
        if self.plain.is_set() {
            listeners.plain = Vec::from_iter(self.plain.address(plain_port));
        }
        // Any key under `ssl` asks for the listener.
        if let Some(address) = self.tls.address(tls_port).filter(|_| !self.tls.place.is_empty()) {
            let tls = self.options.finish(&self.tls.place, &format!("{family}.ssl"))?;
            listeners.tls = Some(TlsListeners { addresses: vec![address], tls });
        }
        Ok(())
    }
}

#[derive(Default)]
pub(crate) struct Listeners {
    amqp: Groups,
    stream: Groups,
    mqtt: Groups,
    stomp: Groups,
    /// In the order of `WEB_FAMILIES`.
    web: [Web; 3],
    pub plugins: EnabledPlugins,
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

fn web_family(value: &Value) -> Option<usize> {
    WEB_FAMILIES.iter().position(|(family, ..)| *family == value.first_word())
}

impl Listeners {
    /// The listeners that the value's key is about.
    pub fn group(&mut self, value: &Value) -> &mut Group {
        let groups = match value.first_word() {
            "stream" => &mut self.stream,
            "mqtt" => &mut self.mqtt,
            "stomp" => &mut self.stomp,
            _ => &mut self.amqp,
        };
        if value.key.contains(".ssl") { &mut groups.tls } else { &mut groups.plain }
    }

    /// The listener that the value's key is about.
    pub fn single(&mut self, value: &Value) -> &mut Single {
        let single = match (value.key, web_family(value)) {
            (key, Some(family)) if key.contains(".ssl.") => &mut self.web[family].tls,
            (_, Some(family)) => &mut self.web[family].plain,
            (key, _) if key.starts_with("prometheus.ssl") => &mut self.prometheus_tls,
            (key, _) if key.starts_with("prometheus") => &mut self.prometheus,
            (key, _) if key.starts_with("management.ssl") => &mut self.https,
            (key, _) if key.starts_with("management.listener") => &mut self.legacy,
            _ => &mut self.http,
        };
        single.place = value.place.to_owned();
        single
    }

    /// The TLS options that the value's key is about.
    pub fn tls(&mut self, value: &Value) -> &mut TlsDraft {
        if let Some(family) = web_family(value) {
            self.single(value);
            return &mut self.web[family].options;
        }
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
        let Self { amqp, stream, mqtt, stomp, plugins, .. } = self;
        config.amqp_listeners =
            amqp.plain.given().unwrap_or(vec![SocketAddr::new(EVERY_INTERFACE, AMQP_PORT)]);
        for (plugin, group, addresses) in [
            ("rabbitmq_stream", stream.plain, &mut config.stream.listeners),
            ("rabbitmq_mqtt", mqtt.plain, &mut config.mqtt.listeners.plain),
            ("rabbitmq_stomp", stomp.plain, &mut config.stomp.listeners.plain),
        ] {
            if let Some(given) = group.given() {
                *addresses = given;
                config.plugins.overruled.push(plugin);
            }
        }
        for (web, plugin) in
            self.web.iter().zip(["rabbitmq_web_mqtt", "rabbitmq_web_stomp", "rabbitmq_web_amqp"])
        {
            config.plugins.overruled.extend((web.plain.is_set() || web.plain.disabled).then_some(plugin));
        }
        let secure = [amqp.tls, stream.tls, mqtt.tls, stomp.tls];
        if let Some(first) = secure.iter().find(|group| group.is_on()) {
            let tls = self.amqp_options.finish(&first.place, "ssl_options")?;
            [config.amqp_tls, config.stream.tls, config.mqtt.listeners.tls, config.stomp.listeners.tls] =
                secure.map(|group| {
                    group.is_on().then(|| TlsListeners { addresses: group.addresses, tls: tls.clone() })
                });
        }
        let web_sockets = [&mut config.mqtt.web, &mut config.stomp.web, &mut config.amqp10.web];
        for ((web, family), settings) in self.web.into_iter().zip(WEB_FAMILIES).zip(web_sockets) {
            web.finish(family, &mut settings.listeners)?;
        }
        config.apply_plugins(&plugins);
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
