//! Figures of the process and its machine, which are available also while the broker is stopped.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use crate::{Alarms, JournalTotals, Resources, descriptors};

#[derive(Clone, Debug)]
pub struct NodeStats {
    pub node_name: String,
    pub pid: u32,
    /// The uptime of the process, not of the engine.
    pub uptime: Duration,
    pub is_running: bool,
    pub is_drained: bool,
    /// The file or address of one whose clients are refused.
    pub expired_revocation_list: Option<String>,
    /// An absolute path.
    pub data_dir: PathBuf,
    pub listeners: Vec<Listener>,
    /// The plugins that RabbitMQ would need for the protocols that the configuration turns on.
    pub plugins: Vec<&'static str>,
    pub resources: Resources,
    pub alarms: Alarms,
    pub open_descriptors: u64,
    pub descriptor_limit: u64,
    pub journal: JournalTotals,
    /// For how long the engine has been locked.
    pub lock_busy: Duration,
}

impl NodeStats {
    /// With this many descriptors open, messaging connections are refused.
    pub fn descriptors_for_clients(&self) -> u64 {
        descriptors::limit_for_clients(self.descriptor_limit)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listener {
    pub protocol: Protocol,
    pub address: SocketAddr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Amqp,
    AmqpTls,
    Stream,
    StreamTls,
    Mqtt,
    MqttTls,
    Stomp,
    StompTls,
    WebAmqp,
    WebAmqpTls,
    WebMqtt,
    WebMqttTls,
    WebStomp,
    WebStompTls,
    Http,
    Https,
    Prometheus,
    PrometheusTls,
    Clustering,
}

impl Protocol {
    /// What RabbitMQ's API calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Amqp => "amqp",
            Self::AmqpTls => "amqp/ssl",
            Self::Stream => "stream",
            Self::StreamTls => "stream/ssl",
            Self::Mqtt => "mqtt",
            Self::MqttTls => "mqtt/ssl",
            Self::Stomp => "stomp",
            Self::StompTls => "stomp/ssl",
            Self::WebAmqp => "http/web-amqp",
            Self::WebAmqpTls => "https/web-amqp",
            Self::WebMqtt => "http/web-mqtt",
            Self::WebMqttTls => "https/web-mqtt",
            Self::WebStomp => "http/web-stomp",
            Self::WebStompTls => "https/web-stomp",
            Self::Http => "http",
            Self::Https => "https",
            Self::Prometheus => "http/prometheus",
            Self::PrometheusTls => "https/prometheus",
            Self::Clustering => "clustering",
        }
    }

    /// What the log calls it.
    pub fn purpose(self) -> &'static str {
        match self {
            Self::Amqp => "AMQP",
            Self::AmqpTls => "AMQPS",
            Self::Stream => "streams",
            Self::StreamTls => "TLS streams",
            Self::Mqtt => "MQTT",
            Self::MqttTls => "TLS MQTT",
            Self::Stomp => "STOMP",
            Self::StompTls => "TLS STOMP",
            Self::WebAmqp => "Web AMQP",
            Self::WebAmqpTls => "TLS Web AMQP",
            Self::WebMqtt => "Web MQTT",
            Self::WebMqttTls => "TLS Web MQTT",
            Self::WebStomp => "Web STOMP",
            Self::WebStompTls => "TLS Web STOMP",
            Self::Http => "HTTP",
            Self::Https => "HTTPS",
            Self::Prometheus => "metrics",
            Self::PrometheusTls => "TLS metrics",
            Self::Clustering => "other nodes",
        }
    }

    pub fn has_tls(self) -> bool {
        self.name().ends_with("/ssl") || self.name().starts_with("https")
    }

    /// Whether publishers and consumers use it. Such listeners close when the node is drained.
    pub fn is_messaging(self) -> bool {
        !matches!(self, Self::Http | Self::Https | Self::Prometheus | Self::PrometheusTls | Self::Clustering)
    }
}
