//! The HTTP ports behind a reverse proxy, under a path prefix, and for pages of other origins.

use std::process::{Child, Stdio};

use serde_json::json;

use crate::support::*;

const GUEST: (&str, &str) = ("authorization", "Basic Z3Vlc3Q6Z3Vlc3Q=");
const ANN: (&str, &str) = ("authorization", "Basic YW5uOnBhc3M=");
const FORWARDED: (&str, &str) = ("x-forwarded-for", "127.0.0.1");

#[test]
fn a_request_through_a_proxy_is_not_from_loopback() {
    for lines in [&[][..], &["guest_from_local_networks = true"]] {
        let broker = Broker::configured(lines);
        broker.api().add_user("ann", "management", ".*");
        let login = json!({"username": "guest", "password": "guest"}).to_string();
        for header in [FORWARDED, ("forwarded", "for=127.0.0.1"), ("x-real-ip", "::1")] {
            let status = |login| broker.fetch("GET", "/api/whoami", &[login, header], "").status;
            assert_eq!([status(GUEST), status(ANN)], [401, 200]);
            assert_eq!(broker.fetch("POST", "/api/session", &[header], &login).status, 401);
        }
        assert_eq!(broker.fetch("POST", "/api/session", &[], &login).status, 200);
    }
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }
}

/// Any key for the metrics' port would open it, so this broker has the usual one, on a loopback address of its own.
/// Each test gives another `number`.
fn with_usual_metrics(number: u8, configuration: &str) -> (Process, Log, tempfile::TempDir) {
    let [_, _, high, low] = std::process::id().to_be_bytes();
    let directory = tempfile::TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    std::fs::write(directory.path().join("leveret.conf"), configuration).unwrap();
    let mut command = leveret();
    command.args(["serve", "--config", "leveret.conf", "--amqp", "127.0.0.1:0"]);
    command.args(["--http", &format!("127.{number}.{high}.{low}:0")]);
    let mut process = Process(command.current_dir(&directory).stdout(Stdio::piped()).spawn().unwrap());
    let log = Log::follow(process.0.stdout.take().unwrap());
    log.wait_for("Leveret is ready");
    (process, log, directory)
}

#[test]
fn a_node_without_a_leader_says_so_to_a_scraper_whose_login_it_cannot_check() {
    let (_process, log, _directory) = with_usual_metrics(2, &Cluster::planned(&[]).configuration(0, 3));
    let url = format!("http://{}/metrics/per-object", log.address("metrics"));
    let answer = fetch("GET", &url, &[FORWARDED, ANN], b"");
    assert!(answer.status == 200 && answer.text.contains("\nleveret_cluster_has_leader 0\n"), "{answer:?}");
}

#[test]
fn unconfigured_metrics_name_queues_only_to_this_machine_or_a_monitoring_user() {
    let (_process, log, _directory) = with_usual_metrics(1, "");
    let put = |path, body: &str| {
        fetch("PUT", &format!("http://{}/api/{path}", log.address("HTTP")), &[GUEST], body.as_bytes()).json()
    };
    put("queues/%2F/payroll", "{}");
    let scrape = |path, headers: &[_]| {
        let answer = fetch("GET", &format!("http://{}/metrics{path}", log.address("metrics")), headers, b"");
        (answer.status, answer.text.contains("payroll"))
    };

    assert_eq!(scrape("", &[FORWARDED]), (200, false));
    for path in ["/per-object", "/detailed?family=queue_metrics"] {
        assert_eq!(scrape(path, &[]), (200, true));
        assert_eq!(scrape(path, &[FORWARDED]), (401, false));
        put("users/ann", r#"{"password": "pass", "tags": "management"}"#);
        assert_eq!(scrape(path, &[FORWARDED, ANN]), (401, false));
        put("users/ann", r#"{"password": "pass", "tags": "monitoring"}"#);
        assert_eq!(scrape(path, &[FORWARDED, ANN]), (200, true));
    }
}

#[test]
fn metrics_can_need_a_login_from_everyone_and_lie_under_another_path() {
    let lines =
        [crate::metrics::LISTENER, "prometheus.authentication.enabled = true", "prometheus.path = /m"];
    let broker = Broker::configured(&lines);
    let status =
        |headers: &[_]| fetch("GET", &format!("http://{}/m", broker.address("metrics")), headers, b"").status;
    assert_eq!([status(&[]), status(&[GUEST])], [401, 200]);
}

#[test]
fn the_console_the_api_and_ctl_work_under_a_path_prefix() {
    let broker = Broker::configured(&["management.path_prefix = /mq/"]);
    let get = |path| broker.fetch("GET", path, &[GUEST], "");
    for path in ["/", "/mq", "/mq/"] {
        assert!(get(path).text.contains("console/app/main.js"), "{path}");
    }
    assert_eq!(get("/mq/console/app/main.js").status, 200);
    assert_eq!(get("/mq/api/vhosts/%2F?columns=name").json(), json!({"name": "/"}));
    assert_eq!([get("/api/overview").status, get("/mqapi/overview").status], [404, 404]);
    let url = format!("{}/mq", broker.http_url());
    assert_eq!(over_http(&url, "-s list_vhosts").succeeds(), "/\n");
    assert_eq!(broker.says("list_vhosts"), "/\n");
}

#[test]
fn only_a_listed_origin_may_change_things_and_read_the_answer() {
    let broker = Broker::configured(&["management.cors.allow_origins.1 = https://board.example/"]);
    let put_from = |origin| {
        let headers = [GUEST, ("origin", origin), ("sec-fetch-site", "cross-site")];
        let answer = broker.fetch("PUT", "/api/vhosts/shop", &headers, "");
        (answer.status, answer.header("access-control-allow-origin") == Some(origin))
    };
    assert_eq!(put_from("https://other.example"), (403, false));
    assert_eq!(put_from("https://board.example"), (201, true));
}

#[test]
fn a_web_site_that_points_its_name_at_loopback_is_not_local() {
    let broker = Broker::start();
    let status = |headers: &[(&str, &str)]| broker.api().send_bytes("GET", "whoami", headers, b"").status;
    let in_browser = |host| status(&[("host", host), ("accept-language", "en")]);
    assert_eq!(["site.example:15672", "localhost.example", "127.0.0.1.example."].map(in_browser), [401; 3]);
    let private =
        ["localhost:15672", "127.0.0.1:15672", "[::1]:15672", "rabbitmq", "mq.localhost", "Laptop.LOCAL"];
    assert_eq!(private.map(in_browser), [200; 6]);
    assert_eq!(status(&[("host", "this-machine.example")]), 200, "a tool is no browser");
}
