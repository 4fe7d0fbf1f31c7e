//! What each listener for messaging clients speaks, by the configuration.

use std::net::SocketAddr;
use std::sync::Arc;

use leveret_config::{
    AuthMechanism, Config, ProtocolListeners, SocketOptions, Tls, TlsListeners, WebSockets,
};
use leveret_engine::LoopbackUsers;
use leveret_websocket::Framing;

use crate::network::{Advertised, Service, WebService};
use crate::origins::Origins;
use crate::{Protocol, machine};

/// One kind of listener.
pub(crate) struct Offer<'a> {
    pub protocol: Protocol,
    pub addresses: &'a [SocketAddr],
    pub tls: Option<&'a Tls>,
    pub socket_options: SocketOptions,
    pub service: Service,
}

/// The TLS listener and the plain one of a protocol. Either may have no address.
fn pair<'a>(
    protocols: [Protocol; 2],
    tls: Option<&'a TlsListeners>,
    plain: &'a [SocketAddr],
    socket_options: SocketOptions,
    service: Service,
) -> [Offer<'a>; 2] {
    let offer = |protocol, addresses, tls| Offer {
        protocol,
        addresses,
        tls,
        socket_options,
        service: service.clone(),
    };
    [
        offer(protocols[0], tls.map_or(&[][..], |it| &it.addresses), tls.map(|it| &it.tls)),
        offer(protocols[1], plain, None),
    ]
}

fn pair_at(protocols: [Protocol; 2], listeners: &ProtocolListeners, service: Service) -> [Offer<'_>; 2] {
    pair(protocols, listeners.tls.as_ref(), &listeners.plain, listeners.socket_options, service)
}

/// Plain AMQP is last, so that a script that waits for its port finds the others open.
pub(crate) fn offers<'a>(
    config: &'a Config,
    loopback_users: &LoopbackUsers,
) -> impl Iterator<Item = Offer<'a>> {
    use Protocol::*;
    let web = |given: &WebSockets, subprotocols, framing| {
        let (path, max_frame_bytes) = (given.path.clone(), given.max_frame_bytes.unwrap_or(u64::MAX));
        Arc::new(WebService {
            settings: leveret_websocket::Settings { path, subprotocols, framing, max_frame_bytes },
            origins: Origins {
                allowed: given.allowed_origins.clone(),
                loopback_users: loopback_users.clone(),
            },
        })
    };
    let (amqp10, mqtt, stomp) = (Arc::new(amqp10(config)), Arc::new(mqtt(config)), Arc::new(stomp(config)));
    let stomp_framing = if config.stomp.has_binary_frames { Framing::Binary } else { Framing::Text };
    let web_amqp = web(&config.amqp10.web, &["amqp", "AMQPWSB10"], Framing::Stream);
    let web_mqtt = web(&config.mqtt.web, &["mqtt", "mqttv3.1"], Framing::Stream);
    let web_stomp = web(&config.stomp.web, &["v12.stomp", "v11.stomp", "v10.stomp"], stomp_framing);
    let amqp = Service::Amqp(amqp091(config).into(), Arc::clone(&amqp10));
    let pairs = [
        pair_at([WebAmqpTls, WebAmqp], &config.amqp10.web.listeners, Service::WebAmqp(amqp10, web_amqp)),
        pair_at(
            [WebMqttTls, WebMqtt],
            &config.mqtt.web.listeners,
            Service::WebMqtt(Arc::clone(&mqtt), web_mqtt),
        ),
        pair_at(
            [WebStompTls, WebStomp],
            &config.stomp.web.listeners,
            Service::WebStomp(Arc::clone(&stomp), web_stomp),
        ),
        pair_at([MqttTls, Mqtt], &config.mqtt.listeners, Service::Mqtt(mqtt)),
        pair_at([StompTls, Stomp], &config.stomp.listeners, Service::Stomp(stomp)),
        stream_offers(config),
        pair([AmqpTls, Amqp], config.amqp_tls.as_ref(), &config.amqp_listeners, config.socket_options, amqp),
    ];
    pairs.into_iter().flatten()
}

fn stream_offers(config: &Config) -> [Offer<'_>; 2] {
    let (settings, given) = (Arc::new(stream(config)), &config.stream);
    let plain =
        Advertised { host: given.advertised_host.clone(), port: given.advertised_port, certified_host: None };
    let secure = Advertised {
        host: given.advertised_tls_host.clone().or(plain.host.clone()),
        port: given.advertised_tls_port,
        certified_host: Some(machine::host_name()),
    };
    let (protocols, service) =
        ([Protocol::StreamTls, Protocol::Stream], Service::Stream(Arc::clone(&settings), plain.into()));
    let [tls, plain] = pair(protocols, given.tls.as_ref(), &given.listeners, given.socket_options, service);
    [Offer { service: Service::Stream(settings, secure.into()), ..tls }, plain]
}

/// Every message can be read over AMQP 0-9-1, where its properties must fit one frame.
pub(crate) fn max_properties_bytes(config: &Config) -> usize {
    amqp091(config).max_properties_bytes()
}

fn amqp091(config: &Config) -> leveret_amqp091::Settings {
    use leveret_amqp091::Mechanism;
    let mechanism = |mechanism: &AuthMechanism| match mechanism {
        AuthMechanism::Plain => Some(Mechanism::Plain),
        AuthMechanism::AmqPlain => Some(Mechanism::AmqPlain),
        AuthMechanism::External => Some(Mechanism::External),
        AuthMechanism::Anonymous => None,
    };
    leveret_amqp091::Settings {
        channel_max: config.channel_max,
        frame_max: config.frame_max,
        heartbeat_seconds: config.heartbeat_seconds,
        max_message_size: config.max_message_size,
        mechanisms: config.auth_mechanisms.iter().filter_map(mechanism).collect(),
    }
}

fn stream(config: &Config) -> leveret_stream::Settings {
    use leveret_stream::Mechanism;
    let mechanism = |mechanism: &AuthMechanism| match mechanism {
        AuthMechanism::Plain => Some(Mechanism::Plain),
        AuthMechanism::External => Some(Mechanism::External),
        AuthMechanism::AmqPlain | AuthMechanism::Anonymous => None,
    };
    leveret_stream::Settings {
        frame_max: config.stream.frame_max,
        heartbeat_seconds: config.stream.heartbeat_seconds,
        max_message_size: config.max_message_size,
        mechanisms: config.auth_mechanisms.iter().filter_map(mechanism).collect(),
    }
}

fn amqp10(config: &Config) -> leveret_amqp10::Settings {
    use leveret_amqp10::{AnonymousLogin, Mechanism};
    let mechanism = |mechanism: &AuthMechanism| match mechanism {
        AuthMechanism::Plain => Some(Mechanism::Plain),
        AuthMechanism::External => Some(Mechanism::External),
        AuthMechanism::Anonymous => Some(Mechanism::Anonymous),
        AuthMechanism::AmqPlain => None,
    };
    leveret_amqp10::Settings {
        frame_max: config.frame_max,
        heartbeat_seconds: config.heartbeat_seconds,
        max_message_size: config.max_message_size,
        max_properties_bytes: max_properties_bytes(config),
        session_max_per_connection: config.amqp10.session_max_per_connection,
        link_max_per_session: config.amqp10.link_max_per_session,
        mechanisms: config.auth_mechanisms.iter().filter_map(mechanism).collect(),
        anonymous_login: (config.anonymous_login.as_ref()).map(|login| AnonymousLogin {
            user: login.user.clone(),
            password: login.password.expose().into(),
        }),
        default_vhost: config.default_vhost.clone(),
        node: machine::node_name(config),
        product: config.amqp10.product.clone(),
    }
}

fn mqtt(config: &Config) -> leveret_mqtt::Settings {
    let given = &config.mqtt;
    let anonymous_login = config.anonymous_login.as_ref().filter(|_| given.allow_anonymous);
    leveret_mqtt::Settings {
        anonymous_login: anonymous_login.map(|login| leveret_mqtt::AnonymousLogin {
            user: login.user.as_str().into(),
            password: login.password.expose().into(),
        }),
        ssl_cert_login: given.ssl_cert_login,
        disconnect_on_unauthorized: given.disconnect_on_unauthorized,
        exchange: given.exchange.as_str().into(),
        prefetch: given.prefetch,
        max_session_expiry_interval_seconds: given.max_session_expiry_seconds,
        topic_alias_maximum: given.topic_alias_maximum,
        max_packet_size_unauthenticated: given.max_packet_bytes_unauthenticated,
        max_packet_size_authenticated: (given.max_packet_bytes_authenticated)
            .unwrap_or(config.max_message_size as usize)
            .min(leveret_mqtt::MAX_PACKET_BYTES),
        max_message_size: config.max_message_size,
        max_properties_bytes: max_properties_bytes(config),
    }
}

fn stomp(config: &Config) -> leveret_stomp::Settings {
    let given = &config.stomp;
    let default_login = given.default_login.as_ref().or(config.anonymous_login.as_ref());
    leveret_stomp::Settings {
        default_login: default_login.map(|login| leveret_stomp::DefaultLogin {
            user: login.user.as_str().into(),
            password: login.password.expose().into(),
        }),
        default_vhost: given.default_vhost.as_str().into(),
        default_topic_exchange: given.default_topic_exchange.as_str().into(),
        default_nack_requeue: given.default_nack_requeue,
        ssl_cert_login: given.ssl_cert_login,
        implicit_connect: given.implicit_connect,
        hide_server_info: given.hide_server_info,
        max_frame_size: given.max_frame_bytes,
        max_message_size: config.max_message_size,
        max_properties_bytes: max_properties_bytes(config),
    }
}
