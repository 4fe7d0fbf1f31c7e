//! The image's entry point, as a user other than root, with its folders moved into a temporary one.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};

use tempfile::TempDir;

use crate::support::*;

const ENTRY_POINT: &str = include_str!("../../../../packaging/container/entrypoint");
const DEFAULTS: &str = include_str!("../../../../packaging/container/10-defaults.conf");
const FREE_PORTS: [&str; 4] = ["--amqp", "127.0.0.1:0", "--http", "127.0.0.1:0"];

struct Image(TempDir);

struct Container {
    process: Child,
    log: Log,
}

impl Image {
    fn new() -> Self {
        let image = Self(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        let script = ENTRY_POINT
            .replace("/etc/rabbitmq", "etc")
            .replace("/var/lib/rabbitmq", "lib")
            .replace("$(id -u)", "999");
        image.write("bin/entrypoint", &script);
        image.write("bin/rabbitmq-server", &script);
        image.write("etc/conf.d/10-defaults.conf", DEFAULTS);
        for name in ["leveret", "rabbitmqctl", "rabbitmq-diagnostics"] {
            symlink(leveret().get_program(), image.path("bin").join(name)).unwrap();
        }
        image
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn command(&self, script: &str, words: &[&str]) -> Command {
        let mut command = Command::new("/bin/sh");
        command.arg(self.path("bin").join(script)).args(words).current_dir(&self.0).stdin(Stdio::null());
        command.env_clear().env("PATH", self.path("bin")).env("LEVERET_DATA_DIR", "lib/mnesia/leveret");
        command
    }

    fn run(&self, words: &[&str]) -> Output {
        self.command("entrypoint", words).output().unwrap()
    }

    fn serving(&self) -> Command {
        self.command("entrypoint", &FREE_PORTS)
    }
}

impl Container {
    fn start(command: &mut Command) -> Self {
        let (output, writer) = std::io::pipe().unwrap();
        let process = command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
        // Or the log would stay open after a start that fails.
        command.stdout(Stdio::null()).stderr(Stdio::null());
        let container = Self { process, log: Log::follow(output) };
        container.log.wait_for("Leveret is ready");
        container
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        drop(self.process.kill().and_then(|()| self.process.wait()));
    }
}

#[tokio::test]
async fn rabbitmqs_variables_make_the_only_account_and_its_health_checks_pass() {
    let image = Image::new();
    let container = Container::start(image.serving().envs([
        ("RABBITMQ_DEFAULT_USER", "shop"),
        ("RABBITMQ_DEFAULT_PASS", "a b#'$(HOME)"),
        ("RABBITMQ_DEFAULT_VHOST", "orders"),
    ]));
    let address = container.log.address("AMQP");
    connect(&format!("amqp://shop:a%20b%23%27%24%28HOME%29@{address}/orders")).await.unwrap();
    assert!(connect(&format!("amqp://guest:guest@{address}/orders")).await.is_err());
    for check in ["ping", "status", "check_running", "check_local_alarms", "check_port_connectivity"] {
        assert!(image.run(&["rabbitmq-diagnostics", "-q", check]).status.success(), "{check}");
    }
    drop(container);
    assert_eq!(image.run(&["rabbitmq-diagnostics", "-q", "ping"]).status.code(), Some(69));
}

#[test]
fn mounted_configuration_files_are_read() {
    for (file, text) in [
        ("etc/rabbitmq.conf", "default_user = ann"),
        ("etc/conf.d/20-mine.conf", "default_user = ann"),
        ("etc/rabbitmq-env.conf", "DEFAULT_USER=ann"),
    ] {
        let image = Image::new();
        image.write(file, text);
        let _container = Container::start(&mut image.serving());
        assert_eq!(image.run(&["rabbitmqctl", "-s", "list_users"]).stdout, b"ann\t[administrator]\n");
    }
}

#[test]
fn the_command_rabbitmq_server_starts_the_broker_and_says_that_old_data_is_not_read() {
    let as_argument = [&["rabbitmq-server"], &FREE_PORTS[..]].concat();
    for (script, words) in [("entrypoint", &as_argument[..]), ("rabbitmq-server", &FREE_PORTS)] {
        let image = Image::new();
        image.write("lib/mnesia/rabbit@host/schema.DAT", "");
        let container = Container::start(&mut image.command(script, words));
        container.log.wait_for("rabbit@host/ is neither read nor changed");
    }
}

#[test]
fn settings_that_would_be_overlooked_stop_the_start() {
    let image = Image::new();
    let refuses = |command: &mut Command, words| {
        let ended = command.output().unwrap();
        assert!(
            !ended.status.success() && String::from_utf8_lossy(&ended.stderr).contains(words),
            "{ended:?}"
        );
    };
    refuses(image.serving().env("RABBITMQ_DEFAULT_PASS_FILE", "secret"), "RABBITMQ_DEFAULT_PASS_FILE");
    refuses(image.serving().env("RABBITMQ_SSL_CERTFILE", "a.pem"), "RABBITMQ_SSL_CERTFILE");
    refuses(image.serving().env("RABBITMQ_MNESIA_BASE", "/data"), "LEVERET_DATA_DIR=/data/leveret");
    image.write("etc/rabbitmq.config", "[{rabbit, [{default_user, <<\"ann\">>}]}].");
    refuses(&mut image.serving(), "rabbitmq.config");
    image.write("etc/rabbitmq.config", "[].");
    image.write("etc/advanced.config", "[{rabbit, [{loopback_users, [<<\"ann\">>]}]}].");
    refuses(&mut image.serving(), "advanced.config");
}

#[test]
fn the_images_defaults_keep_guest_to_the_containers_networks() {
    let image = Image::new();
    let config = leveret_config::load(Some(&image.path("etc")), &|_| None).unwrap().config;
    assert_eq!((config.loopback_users, config.guest_from_local_networks), (vec!["guest".into()], true));
}
