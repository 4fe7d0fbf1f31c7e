//! The clients of MQTT and STOMP, with the commands that RabbitMQ's plugins add.

use crate::cell::Shape::{self, Document, Pid, Plain, Table, Words};
use crate::command::Action::List;
use crate::command::Command;
use crate::listing::Listing;

const CONNECTION_COLUMNS: &[(&str, &str, Shape)] = &[
    ("conn_name", "/name", Plain),
    ("pid", "/name", Pid),
    ("connection", "/name", Pid),
    ("connection_state", "/state", Plain),
    ("auth_login", "/user", Plain),
    ("peer_addr", "/peer_host", Plain),
    ("client_properties", "/client_properties", Table),
];

const fn mqtt_connections(route: &'static str) -> Listing {
    Listing {
        route,
        usual: "client_id conn_name",
        plain: "client_id protocol user vhost host port peer_host peer_port ssl ssl_protocol ssl_cipher ssl_hash \
                ssl_key_exchange recv_oct recv_cnt send_oct send_cnt send_pend messages_unacknowledged",
        shaped: CONNECTION_COLUMNS,
    }
}

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "list_mqtt_connections",
        about: "List the connections of MQTT that are not WebSockets",
        takes: &[],
        banner: "Listing MQTT connections ...",
        action: List(mqtt_connections("mqtt/connections")),
    },
    Command {
        name: "list_web_mqtt_connections",
        about: "List the connections of MQTT that are WebSockets",
        takes: &[],
        banner: "Listing Web MQTT connections ...",
        action: List(mqtt_connections("web-mqtt/connections")),
    },
    Command {
        name: "list_mqtt_sessions",
        about: "List the MQTT sessions in a virtual host, also those whose clients are away",
        takes: &[],
        banner: "Listing MQTT sessions in vhost {vhost} ...",
        action: List(Listing {
            route: "mqtt/sessions/{vhost}",
            usual: "client_id user connected messages_ready",
            plain: "client_id user connected disconnected_at expiry_seconds has_will messages_ready \
                    messages_unacknowledged qos2_packets",
            shaped: &[
                ("conn_name", "/connection_details/name", Plain),
                ("queues", "/queues", Words),
                ("subscriptions", "/subscriptions", Document),
            ],
        }),
    },
    Command {
        name: "list_stomp_connections",
        about: "List the connections of STOMP",
        takes: &[],
        banner: "Listing STOMP connections ...",
        action: List(Listing {
            route: "stomp/connections",
            usual: "session_id conn_name",
            plain: "session_id protocol user vhost auth_mechanism host port peer_host peer_port channels channel_max \
                    frame_max ssl ssl_protocol ssl_cipher ssl_hash ssl_key_exchange",
            shaped: CONNECTION_COLUMNS,
        }),
    },
];
