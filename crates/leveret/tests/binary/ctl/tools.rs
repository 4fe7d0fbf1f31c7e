//! What `rabbitmq-plugins` and `rabbitmqadmin` do that RabbitMQ's own do not, or that only the image has.

use std::fs;
use std::process::Stdio;

use tempfile::TempDir;

use super::*;

struct Links(TempDir);

impl Links {
    fn new() -> Self {
        let directory = TempDir::new().unwrap();
        for name in ["rabbitmq-plugins", "rabbitmqadmin"] {
            std::os::unix::fs::symlink(leveret().get_program(), directory.path().join(name)).unwrap();
        }
        Self(directory)
    }

    /// The folder stands in for the home directory and for `/etc/rabbitmq`.
    fn run(&self, name: &str, line: &str) -> Run {
        let (folder, mut command) = (self.0.path(), Command::new(self.0.path().join(name)));
        command
            .env_clear()
            .env("HOME", folder)
            .env("LEVERET_CONFIG_DIR", folder)
            .env("LEVERET_DATA_DIR", folder);
        Run::of(command.args(line.split(' ')), "")
    }
}

#[test]
fn plugins_are_enabled_without_a_broker_and_none_is_said_to_be_off_that_is_not() {
    let links = Links::new();
    let plugins = |line| links.run("rabbitmq-plugins", line);
    let file = || fs::read_to_string(links.0.path().join("enabled_plugins")).unwrap();
    assert!(
        plugins("enable rabbitmq_mqtt rabbitmq_sharding")
            .succeeds()
            .contains("only the exchange x-modulus-hash")
    );
    plugins("is_enabled --offline rabbitmq_mqtt rabbitmq_shovel").succeeds();
    plugins("enable --online rabbitmq_stomp").fails(69, "no broker is listening");
    plugins("enable --offline rabbitmq_peer_discovery_aws").fails(70, "plugins_not_found");
    plugins("disable rabbitmq_management").fails(70, "cannot be turned off");
    fs::write(links.0.path().join("rabbitmq.conf"), "mqtt.listeners.tcp.1 = 1\nstomp.listeners.tcp = none")
        .unwrap();
    plugins("disable rabbitmq_mqtt").fails(70, "keep rabbitmq_mqtt on");
    plugins("enable rabbitmq_stomp").fails(70, "keep rabbitmq_stomp off");
    assert_eq!(file(), "[rabbitmq_mqtt,rabbitmq_sharding].\n");
    assert!(plugins("set rabbitmq_mqtt").succeeds().contains("rabbitmq_sharding is built in, and stays on"));
    assert_eq!(file(), "[rabbitmq_mqtt].\n");
}

#[test]
fn a_broker_that_reads_no_list_of_plugins_cannot_switch_a_protocol() {
    let (broker, links) = (Broker::start(), Links::new());
    let place = broker.data_directory().display().to_string();
    let plugins = |line| links.run("rabbitmq-plugins", &format!("{line} --data-dir {place}"));
    plugins("enable rabbitmq_management").succeeds();
    plugins("enable rabbitmq_mqtt").fails(70, "RABBITMQ_ENABLED_PLUGINS_FILE");
}

#[test]
fn a_drained_or_stopped_node_does_not_claim_to_have_opened_a_port() {
    let (mut broker, links) = (Broker::start(), Links::new());
    broker.terminate();
    let (file, place) =
        (links.0.path().join("enabled_plugins"), broker.data_directory().display().to_string());
    let mut command = broker.command();
    command.env("RABBITMQ_ENABLED_PLUGINS_FILE", file).env("RABBITMQ_NODENAME", "rabbit@mq-0.prod.invalid");
    let mut process = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let plugins = |line| links.run("rabbitmq-plugins", &format!("{line} --data-dir {place}"));
    let runs = [
        broker.ctl("await_startup"),
        broker.ctl("-n rabbit@mq-0.prod.invalid drain"),
        plugins("enable rabbitmq_mqtt"),
        broker.ctl("-n rabbit@mq-0 stop_app"),
        plugins("enable rabbitmq_stomp"),
        plugins("disable nope"),
    ];
    process.kill().unwrap();
    process.wait().unwrap();
    let said = runs.map(Run::succeeds).concat();
    for words in ["take effect at revive", "take effect at start_app", "no plugin nope"] {
        assert!(said.contains(words) && !said.contains("started"), "{said}");
    }
}

#[test]
fn rabbitmqadmin_declares_what_testcontainers_asks_for() {
    let (broker, links) = (Broker::start(), Links::new());
    let port = broker.address("HTTP").port();
    let admin = |line| links.run("rabbitmqadmin", &format!("-H 127.0.0.1 --port={port} {line}"));
    for line in [
        "declare vhost name=shop tracing=false",
        "declare vhost_limit vhost=shop name=max-queues value=5",
        "declare user name=ann password=a%2F=@b tags=administrator",
        "declare permission vhost=shop user=ann configure=.* write=.* read=.*",
        "-u ann -p a%2F=@b --vhost=shop declare exchange name=in type=topic internal=false durable=true",
        r#"--vhost=shop declare queue name=q auto_delete=false queue_type=quorum arguments={"x-max-length":3}"#,
        "declare binding --vhost=shop source=in destination=q routing_key=a.# destination_type=queue",
        r#"declare policy -V shop name=p pattern=q definition={"message-ttl":1} priority=1 apply-to=queues"#,
        "-V shop purge queue name=q",
    ] {
        admin(line).succeeds();
    }
    assert_eq!(broker.says("list_queues -p shop name type durable policy"), "q\tquorum\ttrue\tp\n");
    assert!(broker.says("list_bindings -p shop source_name routing_key").contains("in\ta.#"));
    assert_eq!(admin("-V shop delete queue name=q").succeeds(), "queue deleted\n");
    admin("declare exchange name=x").fails(1, "mandatory argument \"type\"");
    admin("declare queue name=q colour=red").fails(1, "\"colour\" is not recognised");
    admin("-p wrong declare queue name=q").fails(1, "refused access");
    admin("list queues").fails(1, "invalid value");
}
