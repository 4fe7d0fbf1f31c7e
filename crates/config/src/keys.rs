//! Every key that Leveret knows, and what becomes of it. The first row that matches counts.
//!
//! In a pattern, `{a,b}` is either text, `*` is any one word, and a final `**` is any further words, or
//! none. `TLS` is each of the prefixes that TLS options have, `SOCKET` each of those of socket options, and `WEB`
//! each of those of WebSockets. `BACKEND` is each of the prefixes of TLS options for a server that checks logins.

use crate::address::parse_network;
use crate::draft::Draft;
use crate::http::{origin, url_path};
use crate::size::{parse_fraction, parse_ratio};
use crate::value::Value;
use crate::{
    CertificateLogin, InvalidValue, OnUnroutable, PasswordHashing, QueueType, SanType, SocketOptions,
    WebSockets, parse_size,
};

use Rule::{Discovery, Fixed, Honoured, Ignored, Password, Refused, Required};

pub(crate) type Apply = fn(&mut Draft, &Value) -> Result<(), InvalidValue>;

#[derive(Clone, Copy)]
pub(crate) enum Rule {
    Honoured(Apply),
    /// Honoured, and its value is never shown.
    Password(Apply),
    /// Gives a warning with this reason.
    Ignored(&'static str),
    /// Is ignored likewise, but shows that a cluster is meant, so other keys must name its nodes.
    Discovery(&'static str),
    /// Says nothing if the value is what Leveret does anyway, and is otherwise ignored.
    Fixed(&'static [&'static str], &'static str),
    /// Stops the start, because to ignore it would leave the broker more open than its operator thinks.
    Refused(&'static str),
    /// Says nothing if the value is what Leveret does anyway, and is otherwise refused.
    Required(&'static [&'static str], &'static str),
}

pub(crate) const TLS_PREFIXES: &str = "{ssl_options,management.ssl,management.listener.ssl_opts,prometheus.ssl,web_mqtt.ssl,web_stomp.ssl,\
    web_amqp.ssl}";

pub(crate) const BACKEND_PREFIXES: &str = "{auth_ldap.ssl_options,auth_http.ssl_options,auth_oauth2.https}";

pub(crate) const SOCKET_PREFIXES: &str =
    "{tcp_listen_options,stream.tcp_listen_options,mqtt.tcp_listen_options,stomp.tcp_listen_options}";
pub(crate) const WEB_PREFIXES: &str = "{web_mqtt,web_stomp,web_amqp}";

/// An unknown key under one of these may well be a restriction, so it stops the start.
pub(crate) const SECURITY_FAMILIES: &str = "{TLS,BACKEND,cluster,cluster_formation,auth_backends,auth_mechanisms,loopback_users,\
    default_users,credential_validator,auth_http,auth_ldap,auth_cache,http_dispatch,proxy_protocol,\
    auth_oauth2,management.oauth_resource_servers,\
    management.restrictions,prometheus.authentication}.**";

const FIRST_SAN: CertificateLogin =
    CertificateLogin::SubjectAlternativeName { san_type: SanType::Dns, index: 0 };
const CERTIFICATE_PARTS: &[(&str, CertificateLogin)] = &[
    ("distinguished_name", CertificateLogin::DistinguishedName),
    ("common_name", CertificateLogin::CommonName),
    ("subject_alternative_name", FIRST_SAN),
    ("subject_alt_name", FIRST_SAN),
];
const SAN_TYPES: &[(&str, SanType)] = &[
    ("dns", SanType::Dns),
    ("ip", SanType::Ip),
    ("email", SanType::Email),
    ("uri", SanType::Uri),
    ("other_name", SanType::OtherName),
];

const MIB: u64 = 1 << 20;
const FALSE: &[&str] = &["false", "off", "no"];
const TRUE: &[&str] = &["true", "on", "yes"];

const LOCAL_DEFINITIONS: &str = "Leveret loads definitions from local files only";
const CONSOLE_ONLY: &str = "Leveret writes one log, to the console, in a fixed layout";
const NO_SUCH_LIMIT: &str = "Leveret does not enforce this limit";
const NO_SUCH_OPTION: &str = "Leveret has no such option";

pub(crate) const DATA_DIR: Apply = |draft, value| {
    draft.has_data_dir = true;
    value.path().map(|path| draft.config.data_dir = path)
};
pub(crate) const DEFAULT_USER: Apply =
    |draft, value| value.short_text().map(|name| draft.config.default_user = name);
pub(crate) const DEFAULT_PASS: Apply =
    |draft, value| value.secret().map(|secret| draft.config.default_pass = secret);
pub(crate) const DEFAULT_VHOST: Apply =
    |draft, value| value.short_text().map(|name| draft.config.default_vhost = name);
pub(crate) const CONSOLE_LEVEL: Apply =
    |draft, value| value.level().map(|level| draft.console_level = Some(level));

// Laid out by hand, to keep a key and its rule together.
#[rustfmt::skip]
pub(crate) const KEYS: &[(&str, Rule)] = &[
    // The node
    ("data_dir", Honoured(DATA_DIR)),
    ("cluster_name", Honoured(|draft, value|
        value.short_text().map(|name| draft.config.cluster_name = Some(name)))),
    ("message_memory", Honoured(|draft, value|
        value.size(MIB..=u64::MAX).map(|bytes| draft.config.message_memory_bytes = bytes))),
    ("client_memory", Honoured(|draft, value|
        value.size(MIB..=u64::MAX).map(|bytes| draft.config.client_memory_bytes = Some(bytes)))),
    ("network_threads", Honoured(|draft, value|
        value.integer(1..=1024).map(|count| draft.config.network_threads = Some(count)))),

    // The cluster
    ("cluster.node", Honoured(|draft, value| draft.cluster.set_node(value))),
    ("cluster.peers.*", Honoured(|draft, value| draft.cluster.add_peer(value))),
    ("cluster.secret", Password(|draft, value| draft.cluster.set_secret(value))),
    ("cluster.previous_secret", Password(|draft, value| draft.cluster.set_previous_secret(value))),
    ("cluster.listener", Honoured(|draft, value|
        value.address().map(|address| draft.cluster.at(value).listener = Some(address)))),
    ("cluster.ssl.certfile", Honoured(|draft, value|
        value.existing_path().map(|path| draft.cluster.tls(value).certificate_file = Some(path)))),
    ("cluster.ssl.keyfile", Honoured(|draft, value|
        value.existing_path().map(|path| draft.cluster.tls(value).key_file = Some(path)))),
    ("cluster.ssl.password", Password(|draft, value|
        value.secret().map(|password| draft.cluster.tls(value).key_password = Some(password)))),
    ("cluster.ssl.cacertfile", Honoured(|draft, value|
        value.existing_path().map(|path| draft.cluster.tls(value).authority_file = Some(path)))),
    ("cluster.election_timeout", Honoured(|draft, value|
        value.integer(100..=60_000).map(|ms| draft.cluster.election_timeout_ms = Some(ms)))),
    ("cluster.failover_timeout", Honoured(|draft, value|
        value.integer(400..=3_600_000).map(|ms| draft.cluster.failover_timeout_ms = Some(ms)))),
    ("cluster.log_retention", Honoured(|draft, value|
        value.size(MIB..=1 << 40).map(|bytes| draft.cluster.log_retention_bytes = Some(bytes)))),

    // RabbitMQ's keys for forming a cluster
    ("cluster_formation.peer_discovery_backend", Honoured(|draft, value| draft.cluster.formation.set_backend(value))),
    ("cluster_formation.target_cluster_size_hint", Honoured(|draft, value| draft.cluster.formation.set_size(value))),
    ("cluster_formation.classic_config.nodes.*", Honoured(|draft, value| draft.cluster.formation.list_node(value))),
    ("cluster_formation.dns.hostname", Honoured(|draft, value| draft.cluster.formation.set_dns_name(value))),
    ("cluster_formation.k8s.ordinal_start", Honoured(|draft, value| draft.cluster.formation.set_first_ordinal(value))),
    ("cluster_formation.k8s.seed_node", Honoured(|draft, value| draft.cluster.formation.set_seed(value))),
    ("cluster_formation.k8s.hostname_suffix", Honoured(|draft, value| draft.cluster.formation.set_host_suffix(value))),
    ("distribution.listener.interface", Honoured(|draft, value|
        value.ip().map(|ip| draft.cluster.formation.interface = Some(ip)))),

    // Listeners
    ("{listeners,stream.listeners,mqtt.listeners,stomp.listeners}.{tcp,ssl}", Honoured(|draft, value|
        value.none().map(|()| draft.listeners.group(value).disabled = true))),
    ("{listeners,stream.listeners,mqtt.listeners,stomp.listeners}.{tcp,ssl}.*", Honoured(|draft, value|
        draft.listeners.group(value).add(value))),
    ("{management.tcp,management.ssl,management.listener,prometheus.tcp,prometheus.ssl,WEB.tcp,WEB.ssl}.port",
        Honoured(|draft, value| value.port().map(|port| draft.listeners.single(value).port = Some(port)))),
    ("{management.tcp,management.ssl,management.listener,prometheus.tcp,prometheus.ssl,WEB.tcp,WEB.ssl}.ip",
        Honoured(|draft, value| value.ip().map(|ip| draft.listeners.single(value).ip = Some(ip)))),
    ("{management.tcp,prometheus.tcp,WEB.tcp,WEB.ssl}.listener", Honoured(|draft, value| {
        let address = if value.is_any_of(&["none"]) { None } else { Some(value.address()?) };
        let listener = draft.listeners.single(value);
        match address {
            Some(address) => (listener.ip, listener.port) = (Some(address.ip()), Some(address.port())),
            None => listener.disabled = true,
        }
        Ok(())
    })),
    ("management.listener.ssl", Honoured(|draft, value| {
        draft.listeners.single(value);
        value.boolean().map(|on| draft.listeners.legacy_is_tls = on)
    })),
    ("{SOCKET,WEB.tcp,WEB.ssl}.backlog", Honoured(|draft, value|
        value.integer(1..=i32::MAX as u32).map(|count| socket_options(draft, value).backlog = count))),
    ("SOCKET.nodelay", Honoured(|draft, value|
        value.boolean().map(|on| socket_options(draft, value).nodelay = on))),
    ("SOCKET.keepalive", Honoured(|draft, value|
        value.boolean().map(|on| socket_options(draft, value).keepalive = on))),
    ("SOCKET.sndbuf", Honoured(|draft, value|
        value.size(1..=1024 * MIB).map(|bytes| socket_options(draft, value).send_buffer_bytes = Some(bytes)))),
    ("SOCKET.recbuf", Honoured(|draft, value|
        value.size(1..=1024 * MIB).map(|bytes| socket_options(draft, value).receive_buffer_bytes = Some(bytes)))),
    ("{proxy_protocol,stream.proxy_protocol,mqtt.proxy_protocol,stomp.proxy_protocol,WEB.proxy_protocol}",
        Honoured(|draft, value| value.boolean().map(|on| socket_options(draft, value).proxy_protocol = on))),
    ("proxy_protocol.trusted_proxies.*", Honoured(|draft, value|
        parse_network(value.text).map(|network| draft.config.trusted_proxies.push(network)))),

    // The stream protocol
    ("stream.advertised_host", Honoured(|draft, value|
        value.short_text().map(|host| draft.config.stream.advertised_host = Some(host)))),
    ("stream.advertised_tls_host", Honoured(|draft, value|
        value.short_text().map(|host| draft.config.stream.advertised_tls_host = Some(host)))),
    ("stream.advertised_port", Honoured(|draft, value|
        value.integer(1..=u16::MAX).map(|port| draft.config.stream.advertised_port = Some(port)))),
    ("stream.advertised_tls_port", Honoured(|draft, value|
        value.integer(1..=u16::MAX).map(|port| draft.config.stream.advertised_tls_port = Some(port)))),
    ("stream.frame_max", Honoured(set_frame_max)),
    ("stream.heartbeat", Honoured(|draft, value|
        value.integer(0..=u16::MAX).map(|seconds| draft.config.stream.heartbeat_seconds = seconds))),

    // AMQP 1.0
    ("session_max_per_connection", Honoured(|draft, value|
        value.integer(1..=u16::MAX).map(|count| draft.config.amqp10.session_max_per_connection = count))),
    ("link_max_per_session", Honoured(|draft, value|
        value.integer(1..=u32::MAX).map(|count| draft.config.amqp10.link_max_per_session = count))),
    ("server_properties.product", Honoured(|draft, value|
        value.short_text().map(|name| draft.config.amqp10.product = name))),

    // MQTT
    ("mqtt.allow_anonymous", Honoured(|draft, value| value.boolean().map(|on| draft.config.mqtt.allow_anonymous = on))),
    ("mqtt.ssl_cert_login", Honoured(|draft, value| value.boolean().map(|on| draft.config.mqtt.ssl_cert_login = on))),
    ("mqtt.ssl_cert_client_id_from", Honoured(|draft, value|
        value.choice(CERTIFICATE_PARTS).map(|part| draft.config.mqtt.certificate_client_id = Some(part)))),
    ("mqtt.ssl_cert_login_san_type", Honoured(|draft, value|
        value.choice(SAN_TYPES).map(|san_type| draft.client_id_san.0 = san_type))),
    ("mqtt.ssl_cert_login_san_index", Honoured(|draft, value|
        value.integer(0..=65_535).map(|index| draft.client_id_san.1 = index))),
    ("mqtt.disconnect_on_unauthorized", Honoured(|draft, value|
        value.boolean().map(|on| draft.config.mqtt.disconnect_on_unauthorized = on))),
    ("mqtt.vhost", Honoured(|draft, value| value.short_text().map(|name| draft.config.mqtt.vhost = name))),
    ("mqtt.exchange", Honoured(|draft, value| value.short_text().map(|name| draft.config.mqtt.exchange = name))),
    ("mqtt.prefetch", Honoured(|draft, value|
        value.integer(1..=u16::MAX).map(|count| draft.config.mqtt.prefetch = Some(count)))),
    ("mqtt.max_session_expiry_interval_seconds", Honoured(|draft, value| value.count_or_infinity()
        .map(|seconds| draft.config.mqtt.max_session_expiry_seconds = seconds.unwrap_or(u32::MAX)))),
    ("mqtt.topic_alias_maximum", Honoured(|draft, value|
        value.integer(0..=u16::MAX).map(|count| draft.config.mqtt.topic_alias_maximum = count))),
    ("mqtt.max_packet_size_unauthenticated", Honoured(|draft, value|
        value.size(1..=256 * MIB).map(|bytes| draft.config.mqtt.max_packet_bytes_unauthenticated = bytes))),
    ("mqtt.max_packet_size_authenticated", Honoured(|draft, value|
        value.size(1..=256 * MIB).map(|bytes| draft.config.mqtt.max_packet_bytes_authenticated = Some(bytes)))),
    ("mqtt.durable_queue_type", Honoured(|draft, value|
        value.choice(&[("classic", QueueType::Classic), ("quorum", QueueType::Quorum)])
            .map(|queue_type| draft.config.mqtt.durable_queue_type = queue_type))),
    ("mqtt.retained_max_bytes", Honoured(|draft, value|
        value.size(0..=u64::MAX).map(|bytes| draft.config.mqtt.retained_max_bytes = bytes))),

    // STOMP
    ("stomp.default_user", Honoured(|draft, value|
        value.short_text().map(|name| draft.config.stomp.default_login.get_or_insert_default().user = name))),
    ("stomp.default_pass", Password(|draft, value|
        value.secret().map(|secret| draft.config.stomp.default_login.get_or_insert_default().password = secret))),
    ("stomp.default_vhost", Honoured(|draft, value|
        value.short_text().map(|name| draft.config.stomp.default_vhost = name))),
    ("stomp.default_topic_exchange", Honoured(|draft, value|
        value.short_text().map(|name| draft.config.stomp.default_topic_exchange = name))),
    ("stomp.default_nack_requeue", Honoured(|draft, value|
        value.boolean().map(|on| draft.config.stomp.default_nack_requeue = on))),
    ("stomp.ssl_cert_login", Honoured(|draft, value| value.boolean().map(|on| draft.config.stomp.ssl_cert_login = on))),
    ("stomp.implicit_connect", Honoured(|draft, value|
        value.boolean().map(|on| draft.config.stomp.implicit_connect = on))),
    ("stomp.hide_server_info", Honoured(|draft, value|
        value.boolean().map(|on| draft.config.stomp.hide_server_info = on))),
    ("stomp.max_frame_size", Honoured(|draft, value|
        value.size(1..=512 * MIB).map(|bytes| draft.config.stomp.max_frame_bytes = bytes))),

    // WebSockets
    ("web_stomp.port", Honoured(|draft, value| value.port().map(|port| {
        draft.listeners.single(value).port.get_or_insert(port);
    }))),
    ("web_stomp.ws_frame", Honoured(|draft, value|
        value.choice(&[("text", false), ("binary", true)]).map(|on| draft.config.stomp.has_binary_frames = on))),
    ("WEB.ws_path", Honoured(|draft, value| url_path(value).map(|path| web_sockets(draft, value).path = path))),
    ("WEB.allow_origins.*", Honoured(|draft, value|
        origin(value).map(|origin| web_sockets(draft, value).allowed_origins.push(origin)))),
    ("WEB.ws_opts.max_frame_size", Honoured(|draft, value|
        value.size(1..=u64::MAX).map(|bytes| web_sockets(draft, value).max_frame_bytes = Some(bytes)))),

    // AMQP, and what all protocols share
    ("connection_max", Honoured(|draft, value|
        value.count_or_infinity().map(|count| draft.config.connection_max = count))),
    ("ranch_connection_max", Honoured(|draft, value|
        value.count_or_infinity().map(|count| draft.ranch_connection_max = count))),
    ("channel_max_per_node", Honoured(|draft, value|
        value.count_or_infinity().map(|count| draft.config.channel_max_per_node = count))),
    ("channel_max", Honoured(|draft, value| value.integer(0..=u16::MAX)
        .map(|count| draft.config.channel_max = if count == 0 { u16::MAX } else { count }))),
    ("frame_max", Honoured(set_frame_max)),
    ("heartbeat", Honoured(|draft, value|
        value.integer(0..=u16::MAX).map(|seconds| draft.config.heartbeat_seconds = seconds))),
    ("max_message_size", Honoured(|draft, value|
        value.size(1..=512 * MIB).map(|bytes| draft.config.max_message_size = bytes))),
    ("consumer_timeout", Honoured(|draft, value|
        value.timeout_ms().map(|timeout| draft.config.consumer_timeout_ms = timeout))),
    ("handshake_timeout", Honoured(|draft, value|
        value.handshake_timeout_ms().map(|timeout| draft.config.handshake_timeout_ms = timeout))),
    ("ssl_handshake_timeout", Honoured(|draft, value|
        value.handshake_timeout_ms().map(|timeout| draft.config.tls_handshake_timeout_ms = timeout))),
    ("publish.on_unroutable", Honoured(|draft, value| value.choice(&[
        ("ack", OnUnroutable::Ack), ("nack", OnUnroutable::Nack), ("drop", OnUnroutable::Drop),
    ]).map(|choice| draft.config.on_unroutable = choice))),
    ("undelivered.ttl", Honoured(|draft, value|
        value.timeout_ms().map(|ttl| draft.config.undelivered_ttl_ms = ttl.unwrap_or(u64::MAX)))),
    ("undelivered.max_size", Honoured(|draft, value|
        value.size(MIB..=u64::MAX).map(|bytes| draft.config.undelivered_max_bytes = bytes))),
    ("audit.enabled", Honoured(|draft, value| value.boolean().map(|is_on| draft.config.audit_enabled = is_on))),
    ("audit.retention_days", Honoured(|draft, value|
        value.integer(1..=36_500_u64).map(|days| draft.config.audit_ttl_ms = days * 86_400_000))),
    ("audit.max_size", Honoured(|draft, value|
        value.size(MIB..=u64::MAX).map(|bytes| draft.config.audit_max_bytes = bytes))),
    ("event_exchange.vhost", Honoured(|draft, value|
        value.short_text().map(|name| draft.config.event_exchange_vhost = Some(name)))),
    ("event_exchange.protocol", Fixed(&["amqp_0_9_1"], "events have their values in the headers")),
    ("default_queue_type", Honoured(|draft, value| value.choice(&[
        ("classic", QueueType::Classic), ("quorum", QueueType::Quorum), ("stream", QueueType::Stream),
        ("rabbit_classic_queue", QueueType::Classic), ("rabbit_quorum_queue", QueueType::Quorum),
        ("rabbit_stream_queue", QueueType::Stream),
    ]).map(|queue_type| draft.config.default_queue_type = queue_type))),
    ("quorum_queue.property_equivalence.relaxed_checks_on_redeclaration", Honoured(|draft, value|
        value.boolean().map(|on| draft.config.relaxes_quorum_redeclaration = on))),
    ("message_interceptors.incoming.set_header_timestamp.overwrite", Honoured(|draft, value|
        value.boolean().map(|on| draft.config.interceptors.timestamp = Some(on)))),
    ("message_interceptors.incoming.set_header_routing_node.overwrite", Honoured(|draft, value|
        value.boolean().map(|on| draft.config.interceptors.routing_node = Some(on)))),

    // New virtual hosts
    ("vhost_max", Honoured(|draft, value| {
        let count = value.count_or_infinity()?;
        draft.config.vhost_max = count;
        if count == Some(0) { Err(InvalidValue::expected("a number above 0, or infinity")) } else { Ok(()) }
    })),
    ("default_limits.vhosts.*.{pattern,max_connections,max_queues}", Honoured(|draft, value|
        draft.config.vhost_defaults.set_limit(value))),
    ("default_policies.operator.*.{vhost_pattern,queue_pattern,apply_to,expires,message_ttl,max_length,\
        max_length_bytes,delivery_limit}", Honoured(|draft, value| draft.config.vhost_defaults.set_policy(value))),
    ("default_users.*.{vhost_pattern,tags,configure,write,read}", Honoured(|draft, value|
        draft.config.vhost_defaults.set_user(value))),
    ("default_users.*.password", Password(|draft, value| draft.config.vhost_defaults.set_user(value))),

    // What clients can multiply
    ("cluster_queue_limit", Honoured(|draft, value|
        value.count_or_infinity().map(|count| draft.config.quotas.cluster_queue_limit = count))),
    ("cluster_exchange_limit", Honoured(|draft, value|
        value.count_or_infinity().map(|count| draft.config.quotas.cluster_exchange_limit = count))),
    ("cluster_binding_limit", Honoured(|draft, value|
        value.count_or_infinity().map(|count| draft.config.quotas.cluster_binding_limit = count))),
    ("cluster_consumer_limit", Honoured(|draft, value|
        value.count_or_infinity().map(|count| draft.config.quotas.cluster_consumer_limit = count))),
    ("consumer_max_per_channel", Honoured(|draft, value|
        value.count_or_infinity().map(|count| draft.config.quotas.consumer_max_per_channel = count))),
    ("max_arguments", Honoured(|draft, value|
        value.integer(32..=u32::MAX).map(|count| draft.config.quotas.max_arguments = count))),
    ("publish.max_cc_keys", Honoured(|draft, value|
        value.integer(0..=u32::MAX).map(|count| draft.config.quotas.max_cc_keys = count))),
    ("publish.max_copies", Honoured(|draft, value|
        value.integer(1..=u32::MAX).map(|count| draft.config.quotas.max_copies = count))),
    ("publish.max_routing_steps", Honoured(|draft, value|
        value.integer(1000..=u32::MAX).map(|count| draft.config.quotas.max_routing_steps = count))),
    ("topology_memory", Honoured(|draft, value|
        value.size(MIB..=u64::MAX).map(|bytes| draft.config.quotas.topology_memory_bytes = Some(bytes)))),

    // Accounts
    ("default_vhost", Honoured(DEFAULT_VHOST)),
    ("default_user", Honoured(DEFAULT_USER)),
    ("default_pass", Password(DEFAULT_PASS)),
    ("default_user_tags.*", Honoured(|draft, value|
        include_name(draft.default_user_tags.get_or_insert_default(), &tag(value.name), value))),
    ("default_permissions.{configure,write,read}", Honoured(|draft, value| {
        let permissions = &mut draft.config.default_permissions;
        let pattern = match value.key {
            "default_permissions.configure" => &mut permissions.configure,
            "default_permissions.write" => &mut permissions.write,
            _ => &mut permissions.read,
        };
        *pattern = value.text.to_owned();
        Ok(())
    })),
    ("{load_definitions,definitions.local.path,management.load_definitions}", Honoured(|draft, value|
        value.existing_path().map(|path| draft.config.definitions_path = Some(path)))),
    ("definitions.skip_if_unchanged", Honoured(|draft, value|
        value.boolean().map(|skips| draft.config.skips_unchanged_definitions = skips))),
    ("loopback_users", Honoured(|draft, value| value.none().map(|()| draft.no_loopback_users = true))),
    ("loopback_users.*", Honoured(|draft, value| {
        if value.name != "guest" && value.name.eq_ignore_ascii_case("guest") {
            draft.warn(value.place, "user names keep their letter case, so this does not concern guest");
        }
        draft.config.users_with_loopback_rule.push(value.name.into());
        include_name(&mut draft.config.loopback_users, value.name, value)
    })),
    ("guest_from_local_networks", Honoured(|draft, value|
        value.boolean().map(|on| draft.config.guest_from_local_networks = on))),
    ("anonymous_login_user", Honoured(|draft, value| draft.anonymous.set_user(value))),
    ("anonymous_login_pass", Password(|draft, value|
        value.secret().map(|secret| draft.anonymous.login.password = secret))),
    ("{auth_backends,http_dispatch.auth_backends}.{*,*.authn,*.authz}",
        Honoured(|draft, value| draft.auth.set_backend(value))),
    ("auth_cache.{cached_backend,cached_backend.authn,cached_backend.authz,cache_ttl,cache_refusals}",
        Honoured(|draft, value| draft.auth.set_cache(value))),
    ("auth_cache.cache_module", Ignored("Leveret has one kind of cache")),
    ("auth_http.{http_method,request_timeout,connection_timeout}", Honoured(|draft, value| draft.auth.set_http(value))),
    ("auth_http.{user_path,vhost_path,resource_path,topic_path}", Password(|draft, value| draft.auth.set_http(value))),
    ("auth_mechanisms.*", Honoured(Draft::list_mechanism)),
    ("password_hashing_module", Honoured(|draft, value| value.choice(&[
        ("rabbit_password_hashing_sha256", PasswordHashing::Sha256),
        ("rabbit_password_hashing_sha512", PasswordHashing::Sha512),
        ("rabbit_password_hashing_md5", PasswordHashing::Md5),
    ]).map(|hashing| draft.config.password_hashing = hashing))),
    ("credential_validator.validation_backend", Honoured(|draft, value| draft.password_rules.set_backend(value))),
    ("credential_validator.min_length", Honoured(|draft, value|
        value.integer(0..=65_535).map(|bytes| draft.password_rules.min_bytes = Some(bytes)))),
    ("credential_validator.regexp", Honoured(|draft, value| {
        draft.password_rules.pattern = Some(value.text.into());
        Ok(())
    })),
    ("ssl_cert_login_from", Honoured(|draft, value|
        value.choice(CERTIFICATE_PARTS).map(|part| draft.config.certificate_login = part))),
    ("ssl_cert_login_san_type", Honoured(|draft, value|
        value.choice(SAN_TYPES).map(|san_type| draft.login_san.0 = san_type))),
    ("ssl_cert_login_san_index", Honoured(|draft, value|
        value.integer(0..=65_535).map(|index| draft.login_san.1 = index))),

    // LDAP
    ("auth_ldap.servers", Fixed(&["none"], "servers are listed as auth_ldap.servers.1 and so on")),
    ("auth_ldap.servers.*", Honoured(|draft, value| draft.ldap.add_server(value))),
    ("auth_ldap.{port,use_ssl,use_starttls,timeout,idle_timeout,connection_pool_size,log,user_dn_pattern,\
        user_bind_pattern,dn_lookup_attribute,dn_lookup_base,dn_lookup_bind,dn_lookup_bind.user_dn,other_bind,\
        other_bind.user_dn,group_lookup_base}", Honoured(|draft, value| draft.ldap.set(value))),
    ("auth_ldap.{dn_lookup_bind,other_bind}.password", Password(|draft, value| draft.ldap.set(value))),
    ("auth_ldap.queries.{vhost_access,resource_access,topic_access,tags}",
        Honoured(|draft, value| draft.ldap.set(value))),

    // TLS
    ("TLS.certfile", Honoured(|draft, value|
        value.existing_path().map(|path| draft.listeners.tls(value).certificate_file = Some(path)))),
    ("TLS.keyfile", Honoured(|draft, value|
        value.existing_path().map(|path| draft.listeners.tls(value).key_file = Some(path)))),
    ("TLS.password", Password(|draft, value|
        value.secret().map(|password| draft.listeners.tls(value).key_password = Some(password)))),
    ("TLS.cacertfile", Honoured(|draft, value|
        value.existing_path().map(|path| draft.listeners.tls(value).authority_file = Some(path)))),
    ("TLS.verify", Honoured(|draft, value| value.choice(&[("verify_peer", true), ("verify_none", false)])
        .map(|on| draft.listeners.tls(value).verify_peer = on))),
    ("TLS.fail_if_no_peer_cert", Honoured(|draft, value|
        value.boolean().map(|on| draft.listeners.tls(value).fail_if_no_peer_cert = Some(on)))),
    ("TLS.depth", Honoured(|draft, value|
        value.integer(0..=u8::MAX).map(|depth| draft.listeners.tls(value).max_intermediates = Some(depth)))),
    ("BACKEND.{cacertfile,certfile,keyfile,verify,peer_verification,depth,sni,hostname_verification}",
        Honoured(|draft, value| draft.config.backend_tls.of(value).set(value))),
    ("BACKEND.password", Password(|draft, value| draft.config.backend_tls.of(value).set(value))),
    ("BACKEND.versions.*", Honoured(|draft, value| {
        if !draft.config.backend_tls.of(value).allow_version(value)? {
            draft.warn(value.place, "ignored: Leveret has no TLS below 1.2");
        }
        Ok(())
    })),
    ("BACKEND.crl_check", Required(FALSE, "Leveret checks revocation lists for its clients, not for servers that it calls")),
    ("BACKEND.{cert,key.**,psk_identity}", Refused("Leveret takes certificates and keys from PEM files only")),
    ("BACKEND.{fail_if_no_peer_cert,honor_cipher_order,honor_ecc_order,reuse_sessions,secure_renegotiate,\
        client_renegotiation,dh,dhfile,log_alert}", Ignored("Leveret's TLS library makes this choice itself")),
    ("BACKEND", Fixed(&["none"], NO_SUCH_OPTION)),
    ("TLS.crl_check", Honoured(|draft, value| draft.listeners.tls(value).revocation.set_check(value))),
    ("TLS.crl_sources.{*,*.path,*.timeout}", Honoured(|draft, value|
        draft.listeners.tls(value).revocation.set_source(value))),
    ("TLS.versions.*", Honoured(|draft, value| {
        if !draft.listeners.tls(value).allow_version(value)? {
            draft.warn(value.place, "ignored: Leveret has no TLS below 1.2");
        }
        Ok(())
    })),
    ("TLS.ciphers.*", Honoured(|draft, value| {
        if !draft.listeners.tls(value).allow_cipher_suite(value) {
            draft.warn(value.place, "ignored: Leveret does not have this cipher");
        }
        Ok(())
    })),

    // OAuth 2
    ("auth_oauth2.{resource_server_id,default_oauth_provider,resource_servers.*.id,resource_servers.*.oauth_provider_id}",
        Honoured(|draft, value| draft.oauth2.set_resource_server(value))),
    ("auth_oauth2.{,resource_servers.*.}{scope_prefix,resource_server_type,additional_scopes_key,scope_aliases.*,\
        scope_aliases.*.alias,scope_aliases.*.scope,preferred_username_claims.*}",
        Honoured(|draft, value| draft.oauth2.set_resource_server(value))),
    ("auth_oauth2.{,oauth_providers.*.}{issuer,accepted_issuers.*,discovery_endpoint_path,\
        jwks_uri,authorization_endpoint,token_endpoint,end_session_endpoint,default_key,algorithms.*}",
        Honoured(|draft, value| draft.oauth2.set_provider(value))),
    // A key itself is easily pasted in the place of its file's name.
    ("auth_oauth2.{,oauth_providers.*.}{discovery_endpoint_params.*,signing_keys.*}",
        Password(|draft, value| draft.oauth2.set_provider(value))),
    ("auth_oauth2.jwks_url", Honoured(|draft, value| draft.oauth2.set_provider(value))),
    ("auth_oauth2.oauth_providers.*.https.{verify,cacertfile,depth,hostname_verification}",
        Honoured(|draft, value| draft.oauth2.set_provider(value))),
    ("auth_oauth2.oauth_providers.*.https.crl_check",
        Required(FALSE, "Leveret checks revocation lists for its clients, not for servers that it calls")),
    ("auth_oauth2.verify_aud", Honoured(|draft, value|
        value.boolean().map(|on| draft.config.oauth2.verifies_audience = on))),
    ("auth_oauth2.jwks_refresh_interval", Honoured(|draft, value|
        value.integer(1..=86_400).map(|seconds| draft.config.oauth2.key_refresh_seconds = seconds))),

    // Single sign-on
    ("management.oauth_enabled", Honoured(|draft, value| value.boolean().map(|on| draft.single_sign_on.is_enabled = on))),
    ("management.oauth_disable_basic_auth", Honoured(|draft, value|
        value.boolean().map(|on| draft.single_sign_on.allows_passwords = !on))),
    ("management.disable_basic_auth", Honoured(|draft, value|
        value.boolean().map(|on| draft.config.disables_basic_auth = on))),
    ("management.oauth_resource_servers.*.{id,label,disabled}", Honoured(|draft, value| draft.single_sign_on.set(value))),
    ("management.{,oauth_resource_servers.*.}oauth_{provider_url,metadata_url,client_id,scopes,initiated_logon_type,\
        authorization_endpoint_params.*}", Honoured(|draft, value| draft.single_sign_on.set(value))),
    ("management.{,oauth_resource_servers.*.}oauth_{client_secret,token_endpoint_params.*}",
        Password(|draft, value| draft.single_sign_on.set(value))),
    ("management.{,oauth_resource_servers.*.}oauth_response_type",
        Required(&["code"], "the console signs on with an authorization code, which keeps tokens out of its address")),

    // The management API
    ("management.path_prefix", Honoured(|draft, value|
        url_path(value).map(|path| draft.config.http_path_prefix = path))),
    ("management.http.max_body_size", Honoured(|draft, value|
        value.size(1..=1024 * MIB).map(|bytes| draft.config.http_max_body_bytes = Some(bytes)))),
    ("management.cors.allow_origins.*", Honoured(|draft, value|
        origin(value).map(|origin| draft.config.cors.origins.push(origin)))),
    ("management.cors.max_age", Honoured(|draft, value|
        value.integer(0..=u32::MAX).map(|seconds| draft.config.cors.max_age_seconds = seconds))),
    ("management.restrictions.operator_policy_changes.disabled", Honoured(|draft, value|
        value.boolean().map(|on| draft.config.locks_operator_policies = on))),
    ("management.login_session_timeout", Honoured(|draft, value|
        value.integer(1..=u32::MAX).map(|minutes| draft.config.session_minutes = minutes))),

    // Headers of management responses
    ("management.hsts.policy", Honoured(|draft, value| header(draft, "strict-transport-security", value))),
    ("management.csp.policy", Honoured(|draft, value| header(draft, "content-security-policy", value))),
    ("management.headers.content_type_options", Honoured(|draft, value|
        header(draft, "x-content-type-options", value))),
    ("management.headers.xss_protection", Honoured(|draft, value| header(draft, "x-xss-protection", value))),
    ("management.headers.frame_options", Honoured(|draft, value| header(draft, "x-frame-options", value))),

    // Metrics
    ("prometheus.path", Honoured(|draft, value| url_path(value).map(|path| draft.config.metrics.path = path))),
    ("prometheus.return_per_object_metrics", Honoured(|draft, value|
        value.boolean().map(|on| draft.config.metrics.per_object = on))),
    ("prometheus.authentication.enabled", Honoured(|draft, value|
        value.boolean().map(|on| draft.metrics.needs_login = Some(on)))),

    // Alarms
    ("vm_memory_high_watermark.relative", Honoured(|draft, value|
        parse_fraction(value.text).map(|fraction| draft.memory_high_watermark.relative = Some(fraction)))),
    ("vm_memory_high_watermark.absolute", Honoured(|draft, value|
        parse_size(value.text).map(|bytes| draft.memory_high_watermark.absolute = Some(bytes)))),
    ("total_memory_available_override_value", Honoured(|draft, value|
        value.size(1..=u64::MAX).map(|bytes| draft.config.total_memory_override_bytes = Some(bytes)))),
    ("disk_free_limit.relative", Honoured(|draft, value|
        parse_ratio(value.text).map(|ratio| draft.disk_free_limit.relative = Some(ratio)))),
    ("disk_free_limit.absolute", Honoured(|draft, value|
        parse_size(value.text).map(|bytes| draft.disk_free_limit.absolute = Some(bytes)))),

    // Logs
    ("log.console.level", Honoured(CONSOLE_LEVEL)),
    ("log.default.level", Honoured(|draft, value|
        value.level().map(|level| draft.default_level = Some(level)))),
    ("log.file.level", Honoured(|draft, value| value.level().map(|level| draft.file_level = Some(level)))),
    ("log.console.formatter", Honoured(|draft, value|
        value.is_json().map(|json| draft.console_json = Some(json)))),
    ("log.file.formatter", Honoured(|draft, value| value.is_json().map(|json| draft.file_json = Some(json)))),

    // Security that Leveret cannot provide
    ("web_stomp.use_http_auth", Required(FALSE, "Leveret takes a STOMP login from CONNECT only")),
    ("TLS.{cert,key.**,psk_identity}", Refused("Leveret takes certificates and keys from PEM files only")),
    ("trust_store.**", Refused("Leveret trusts the authorities in cacertfile, not a list of certificates")),
    // Without its definitions, a new broker would create guest.
    ("definitions.import_backend",
        Required(&["local_filesystem", "local", "rabbit_definitions_import_local_filesystem"], LOCAL_DEFINITIONS)),
    ("definitions.https.url", Refused(LOCAL_DEFINITIONS)),

    // Keys that mean nothing here
    ("management.require_auth_for_api_reference",
        Fixed(TRUE, "Leveret always asks for a login for the description of its API")),
    ("log.console", Fixed(TRUE, CONSOLE_ONLY)),
    ("log.{file,exchange,syslog,journald}", Fixed(FALSE, CONSOLE_ONLY)),
    ("log.{dir,summarize_process_state,error_logger_format_depth}", Ignored(CONSOLE_ONLY)),
    ("log.console.{stdio,use_colors,color_esc_seqs.*,formatter.**}", Ignored(CONSOLE_ONLY)),
    ("log.{file.formatter,file.rotation,default.rotation,exchange,syslog,journald}.**", Ignored(CONSOLE_ONLY)),
    ("log.{connection,channel,queue,mirroring,federation,upgrade,ra}.**", Ignored(CONSOLE_ONLY)),
    ("{ssl_options,management.listener.ssl_opts,SOCKET,management.cors.allow_origins,WEB.allow_origins}",
        Fixed(&["none"], NO_SUCH_OPTION)),
    ("TLS.{honor_cipher_order,honor_ecc_order,reuse_sessions,secure_renegotiate,client_renegotiation,dh,\
        dhfile,log_alert,log_level,bypass_pem_cache}", Ignored("Leveret's TLS library makes this choice itself")),
    ("ssl_allow_poodle_attack", Fixed(FALSE, "Leveret has no TLS below 1.2")),
    ("SOCKET.{buffer,delay_send,dontroute,exit_on_close,fd,\
        high_msgq_watermark,high_watermark,low_msgq_watermark,low_watermark,port,priority,send_timeout,\
        send_timeout_close,tos,linger.on,linger.timeout}", Ignored(NO_SUCH_OPTION)),
    ("stream.{initial_credits,credits_required_for_unblocking}",
        Ignored("Leveret slows publishers by the bytes that wait for the disk")),
    ("stream.ssl_cert_login", Fixed(FALSE, "a stream client logs in by its certificate with EXTERNAL")),
    ("stream.{replication.**,data_dir,read_ahead}",
        Ignored("Leveret keeps streams in its one journal")),
    ("{management.tcp,management.ssl,management.listener.server,prometheus.tcp,prometheus.ssl}.{compress,backlog,\
        idle_timeout,inactivity_timeout,request_timeout,shutdown_timeout,max_keepalive}", Ignored(NO_SUCH_OPTION)),
    ("management.{http_log_dir,delegate_count,\
        db_cache_multiplier,disable_stats,enable_queue_totals,rates_mode,sample_retention_policies.**,\
        restrictions.quorum_queue_replica_operations.disabled}", Ignored(NO_SUCH_OPTION)),
    ("prometheus.filter_aggregated_queue_metrics_pattern", Ignored("Leveret's sums cover all queues")),
    ("{management_agent.**,collect_statistics,collect_statistics_interval}",
        Ignored("Leveret's statistics are always on")),
    ("definitions.hashing.algorithm", Ignored("Leveret compares definition files by SHA-256")),
    ("definitions.tls.**", Ignored(LOCAL_DEFINITIONS)),
    ("default_policies.operator.*.{max_in_memory_bytes,max_in_memory_length,classic_queues.**}",
        Ignored("Leveret has one kind of queue, and one store")),
    ("{runtime_parameters.limits.*,initial_frame_max,WEB.max_connections}",
        Fixed(&["infinity"], NO_SUCH_LIMIT)),
    ("{mqtt,stomp}.login_timeout", Ignored("handshake_timeout holds for every protocol")),
    ("mqtt.{retained_message_store,retained_message_store_dets_sync_interval}",
        Ignored("Leveret keeps retained messages in its journal, up to mqtt.retained_max_bytes")),
    ("mqtt.subscription_ttl", Ignored("mqtt.max_session_expiry_interval_seconds has replaced it")),
    ("mqtt.mailbox_soft_limit", Ignored("Leveret bounds what waits for a client by its bytes")),
    ("{mqtt.sparkplug,mqtt.message_interceptors.**,WEB.ws_opts.compress}", Fixed(FALSE, NO_SUCH_OPTION)),
    ("{WEB.cowboy_opts.*,WEB.ws_opts.idle_timeout,\
        WEB.use_file_handle_cache,amqp1_0.**,server_properties.*}", Ignored(NO_SUCH_OPTION)),
    ("shovel.topology.predeclared", Honoured(|draft, value|
        value.boolean().map(|on| draft.config.shovels_are_predeclared = on))),
    ("shovel.operating_mode", Fixed(&["standard"], "Leveret runs every shovel that is defined")),
    ("shovel.local.max_credit", Ignored("a shovel's prefetch count bounds what it holds")),
    ("federation.**", Ignored("Leveret's federation has only the settings of each upstream")),
    ("{tracing,aws}.**", Ignored("Leveret does not have this plugin")),
    ("cluster_formation.k8s.**", Discovery("Leveret finds the pods by their names, and does not call Kubernetes")),
    ("cluster_formation.{aws,consul,etcd,proxy}.**", Discovery("Leveret finds its peers by classic_config, dns or k8s only")),
    ("{cluster_nodes,autocluster}.**", Discovery("it is from before RabbitMQ 3.7, which has cluster_formation for it")),
    ("cluster_formation.{node_cleanup,registration,randomized_startup_delay_range,node_type,\
        internal_lock_retries,lock_retry_limit,lock_retry_timeout,discovery_retry_limit,discovery_retry_interval}.**",
        Ignored("a node waits for its peers without a limit, and only an operator removes one")),
    ("{cluster_partition_handling.**,cluster_keepalive_interval,distribution.**,\
        net_ticktime,raft.**,metadata_store.**,mnesia_table_loading_retry_timeout,\
        mnesia_table_loading_retry_limit,queue_leader_locator,queue_master_locator,mirroring_sync_batch_size,\
        mirroring_sync_max_throughput,prevent_startup_if_node_was_reset,delegate_count}",
        Ignored("it sets up RabbitMQ's own clustering")),
    ("{classic_queue.**,quorum_queue.**,queue_types.**,queue_index_embed_msgs_below,\
        message_store_shutdown_timeout,vm_memory_high_watermark_paging_ratio}",
        Ignored("Leveret has one kind of queue, and one store")),
    ("{erlang.**,nodename,distributed_cookie,sysmon_handler.**,credentials_obfuscation.**,hipe_compile,\
        background_gc_enabled,background_gc_target_interval,socket_writer.gc_threshold,num_acceptors.*,\
        default_worker_pool_size,memory_monitor_interval,vm_memory_calculation_strategy,\
        vhost_restart_strategy,stream.num_acceptors.*,mqtt.num_acceptors.*,stomp.num_acceptors.*,\
        WEB.num_acceptors.*}", Ignored("it tunes the Erlang runtime")),
    ("{reverse_dns_lookups,product.name,product.version,motd_file,deprecated_features.**,exchange_types.**,\
        message_interceptors.outgoing.**,cluster_tags.*,node_tags.*}", Ignored(NO_SUCH_OPTION)),
];

/// Those of the listeners that the value's key is about.
fn socket_options<'a>(draft: &'a mut Draft, value: &Value) -> &'a mut SocketOptions {
    match value.first_word() {
        "stream" => &mut draft.config.stream.socket_options,
        "mqtt" => &mut draft.config.mqtt.listeners.socket_options,
        "stomp" => &mut draft.config.stomp.listeners.socket_options,
        "tcp_listen_options" | "proxy_protocol" => &mut draft.config.socket_options,
        _ => &mut web_sockets(draft, value).listeners.socket_options,
    }
}

/// Those that the value's key is about.
fn web_sockets<'a>(draft: &'a mut Draft, value: &Value) -> &'a mut WebSockets {
    match value.first_word() {
        "web_mqtt" => &mut draft.config.mqtt.web,
        "web_stomp" => &mut draft.config.stomp.web,
        _ => &mut draft.config.amqp10.web,
    }
}

fn set_frame_max(draft: &mut Draft, value: &Value) -> Result<(), InvalidValue> {
    if value.is_any_of(&["0"]) {
        draft.warn(value.place, "ignored: frames always have a limit, so the default one applies");
        return Ok(());
    }
    let config = &mut draft.config;
    let limit =
        if value.key.starts_with("stream.") { &mut config.stream.frame_max } else { &mut config.frame_max };
    value.binary_size(4096..=512 * MIB).map(|bytes| *limit = bytes)
}

fn include_name(names: &mut Vec<String>, name: &str, value: &Value) -> Result<(), InvalidValue> {
    let included = value.boolean()?;
    names.retain(|each| each != name);
    names.extend(included.then(|| name.to_owned()));
    Ok(())
}

/// A tag that grants access is recognised in any letter case. Other tags are the operator's own words.
pub(crate) fn tag(name: &str) -> String {
    let known = ["administrator", "monitoring", "policymaker", "management", "impersonator"];
    known.into_iter().find(|tag| tag.eq_ignore_ascii_case(name)).unwrap_or(name).to_owned()
}

fn header(draft: &mut Draft, name: &'static str, value: &Value) -> Result<(), InvalidValue> {
    value.header().map(|text| draft.config.http_headers.push((name, text)))
}
