//! The alert rules and the dashboard in `monitoring`, against real brokers. The ignored tests need `promtool`.

use std::collections::BTreeSet;
use std::io::{Seek, Write};
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};

use crate::metrics::{LISTENER, Page};
use crate::support::{Api, Broker, Cluster, wait_until};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../monitoring");
const PAGES: [&str; 2] = ["/metrics", "/metrics/per-object"];

fn read(file: &str) -> String {
    std::fs::read_to_string(format!("{FOLDER}/{file}")).unwrap()
}

/// The rules that follow a finding, as pairs of their name and its kind.
fn finding_rules() -> Vec<(String, String)> {
    let pair = |rule: &str| {
        let kind = rule.split_once("leveret_findings{kind=\"")?.1.split_once('"')?.0;
        Some((rule.lines().next()?.into(), kind.into()))
    };
    read("alerts.yml").split("- alert: ").filter_map(pair).collect()
}

fn finding_kinds(api: &Api) -> BTreeSet<String> {
    let variants = api.get("openapi.json")["components"]["schemas"]["Finding"]["oneOf"].take();
    let kind = |variant: &Value| variant["properties"]["kind"]["const"].as_str().unwrap().to_owned();
    variants.as_array().unwrap().iter().map(kind).collect()
}

/// Gives it a full queue and a paused one, two without a consumer, and an unroutable publish.
fn cause_findings(api: &Api) {
    api.declare("full", json!({"x-max-length": 1, "x-overflow": "reject-publish"}));
    ["held", "idle"].into_iter().for_each(|queue| api.declare(queue, json!({})));
    ["full", "held", "idle"].into_iter().for_each(|queue| api.publish(queue, "m"));
    api.ask("POST", "queues/%2F/held/pause").json();
    assert!(!api.route("amq.default", "typo", "m", json!({})));
}

/// The first node leads, and the second has a disk alarm.
fn troubled_cluster() -> Cluster {
    let cluster = Cluster::start(&[LISTENER]);
    cause_findings(&cluster[0].api());
    cluster[0].api().declare("log", json!({"x-queue-type": "stream"}));
    cluster[1].ctl("set_disk_free_limit 900000GB").succeeds();
    wait_until("the leader knows of the alarm", || {
        cluster[0].api().get("attention").to_string().contains("alarm")
    });
    cluster
}

/// A change of leader is left out, since the test does not choose who wins the first election.
fn findings_on(page: &Page) -> Vec<String> {
    let findings =
        page.samples().filter_map(|(series, value)| Some((series.strip_prefix("leveret_findings")?, value)));
    findings
        .filter(|it| !it.0.contains("leader_changed"))
        .map(|(labels, value)| format!("{labels} {value}"))
        .collect()
}

#[test]
fn each_kind_of_finding_has_one_rule() {
    let mut kinds: Vec<_> = finding_rules().into_iter().map(|(_, kind)| kind).collect();
    kinds.sort();
    assert_eq!(kinds, Vec::from_iter(finding_kinds(&Broker::start().api())));
}

#[test]
fn findings_name_their_queues_only_on_the_pages_that_name_queues() {
    let broker = Broker::configured(&[LISTENER]);
    assert_eq!(findings_on(&Page::scrape(&broker, "/metrics")), [""; 0]);
    cause_findings(&broker.api());
    let [all, each] = PAGES.map(|path| Page::scrape(&broker, path));
    let expected = [
        r#"{kind="full",severity="critical"} 1"#,
        r#"{kind="no_consumer",severity="warning"} 2"#,
        r#"{kind="paused",severity="warning"} 1"#,
        r#"{kind="unroutable",severity="critical"} 1"#,
    ];
    assert_eq!(findings_on(&all), expected);
    let expected = [
        r#"{kind="full",severity="critical",vhost="/",queue="full"} 1"#,
        r#"{kind="no_consumer",severity="warning",vhost="/",queue="full"} 1"#,
        r#"{kind="no_consumer",severity="warning",vhost="/",queue="idle"} 1"#,
        r#"{kind="paused",severity="warning",vhost="/",queue="held"} 1"#,
        r#"{kind="unroutable",severity="critical",vhost="/",exchange="amq.default"} 1"#,
    ];
    assert_eq!(findings_on(&each), expected);
    let detailed = |query| {
        Page::scrape(&broker, &format!("/metrics/detailed?{query}")).count("leveret_detailed_findings")
    };
    assert_eq!(
        ["family=findings", "family=findings&vhost=other", "family=queue_metrics"].map(detailed),
        [5, 0, 0]
    );

    assert_eq!(all.value("leveret_queue_paused"), 1.0);
    let paused = |queue| each.value(&format!(r#"leveret_queue_paused{{vhost="/",queue="{queue}"}}"#));
    assert_eq!(["held", "idle"].map(paused), [1.0, 0.0]);
    let entries = broker.api().get("audit")["entries"].as_array().unwrap().len();
    assert_eq!(all.value("leveret_audit_entries"), entries as f64);
    assert!(all.value("leveret_audit_bytes") > 0.0 && all.value("leveret_audit_dropped_total") == 0.0);
}

#[test]
fn a_cluster_has_each_series_that_is_used_and_reports_each_finding_once() {
    let mut cluster = troubled_cluster();
    let texts = read("alerts.yml") + &read("grafana-dashboard.json");
    let words = texts.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    let used: BTreeSet<_> =
        words.filter(|it| it.starts_with("leveret_") || it.starts_with("rabbitmq_")).collect();
    assert!(used.contains("leveret_findings"));
    for page in PAGES.map(|path| Page::scrape(&cluster[0], path)) {
        // Label names begin so too.
        let found: BTreeSet<_> =
            page.samples().flat_map(|(series, _)| series.split(['{', ',', '='])).collect();
        assert_eq!(Vec::from_iter(used.difference(&found)), [&""; 0]);
    }

    cluster[2].kill();
    let findings = |index| findings_on(&Page::scrape(&cluster[index], "/metrics"));
    let down = r#"{kind="node_down",severity="warning",node="leveret@c"} 1"#.to_owned();
    wait_until("the leader misses the node", || findings(0).contains(&down));
    assert_eq!(findings(0).len(), 5, "{:?}", findings(0));
    assert_eq!(findings(1), [r#"{kind="alarm",severity="critical",resource="disk",node="leveret@b"} 1"#]);
}

fn promtool(arguments: &[&str], input: Stdio) -> Output {
    let output = Command::new("promtool").args(arguments).current_dir(FOLDER).stdin(input).output();
    output.expect("promtool should be on the path")
}

#[track_caller]
fn passes(arguments: &[&str]) {
    let Output { status, stdout, stderr } = promtool(arguments, Stdio::null());
    assert!(status.success(), "{}", String::from_utf8_lossy(&[stdout, stderr].concat()));
}

/// Evaluates each expression after five minutes of these constant series, and expects one value of each.
#[track_caller]
fn evaluates(series: &[(String, String)], expected: &[(String, usize)]) {
    let input =
        series.iter().map(|(series, value)| json!({"series": series, "values": format!("{value}x5")}));
    let cases = expected.iter().map(
        |(expression, value)| json!({"expr": expression, "eval_time": "5m", "exp_samples": [{"labels": "{}", "value": value}]}),
    );
    let test = json!({"interval": "1m", "input_series": Vec::from_iter(input), "promql_expr_test": Vec::from_iter(cases)});
    let mut file = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let tests = json!({"rule_files": [format!("{FOLDER}/alerts.yml")], "tests": [test]});
    file.write_all(tests.to_string().as_bytes()).unwrap();
    passes(&["test", "rules", file.path().to_str().unwrap()]);
}

/// What Prometheus would store of one scrape of each node.
fn stored(cluster: &Cluster, path: &str) -> Vec<(String, String)> {
    let mut stored = Vec::new();
    for (index, node) in cluster.nodes.iter().enumerate() {
        for (series, value) in Page::scrape(node, path).samples().chain([("up", "1")]) {
            let (name, labels) = series.split_once('{').unwrap_or((series, "}"));
            stored.push((format!(r#"{name}{{job="leveret",instance="{index}",{labels}"#), value.into()));
        }
    }
    stored
}

/// Those of its panels and its variables, with every node, virtual host and queue chosen.
fn dashboard_queries(cluster_name: &str) -> Vec<String> {
    let dashboard: Value = serde_json::from_str(&read("grafana-dashboard.json")).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().filter_map(|it| it["targets"].as_array());
    let of_variables = dashboard["templating"]["list"].as_array().unwrap().iter().filter_map(|variable| {
        Some(variable["query"].as_str()?.strip_prefix("label_values(")?.rsplit_once(", ")?.0)
    });
    let values = [
        ("$cluster", cluster_name),
        ("$instance", "(0|1|2)"),
        ("$vhost", ".*"),
        ("$queue", ".*"),
        ("$__rate_interval", "4m"),
    ];
    let fill =
        |query: &str| values.iter().fold(query.to_owned(), |query, (name, value)| query.replace(name, value));
    targets.flatten().map(|target| target["expr"].as_str().unwrap()).chain(of_variables).map(fill).collect()
}

fn firing(selector: &str) -> String {
    format!(r#"count(ALERTS{{alertstate="firing", {selector}}})"#)
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_rules_and_each_finding_fires_its_own() {
    passes(&["check", "config", "--syntax-only", "prometheus.yml"]);
    passes(&["check", "rules", "--lint-fatal", "alerts.yml"]);
    passes(&["test", "rules", "alerts.test.yml"]);
    let (series, expected): (Vec<_>, Vec<_>) = (finding_rules().iter())
        .map(|(name, kind)| {
            let series = format!(r#"leveret_findings{{kind="{kind}",severity="notice"}}"#);
            ((series, "1".into()), (firing(&format!(r#"alertname="{name}", severity="notice""#)), 1))
        })
        .unzip();
    evaluates(&series, &expected);
}

#[test]
#[ignore = "needs promtool"]
fn promtool_finds_data_for_each_panel_and_the_right_alerts_in_real_scrapes() {
    let cluster = troubled_cluster();
    let queries = dashboard_queries(cluster[0].api().get("cluster-name")["name"].as_str().unwrap());
    for (path, alerts) in PAGES.into_iter().zip([5, 6]) {
        let mut page = tempfile::tempfile().unwrap();
        page.write_all(Page::scrape(&cluster[0], path).text().as_bytes())
            .and_then(|()| page.rewind())
            .unwrap();
        let Output { stdout, stderr, .. } = promtool(&["check", "metrics"], page.into());
        let remarks = String::from_utf8([stdout, stderr].concat()).unwrap();
        // RabbitMQ has chosen that name.
        let is_ours = |line: &&str| !line.starts_with("rabbitmq_unreachable_cluster_peers_count ");
        assert_eq!(Vec::from_iter(remarks.lines().filter(is_ours)), [""; 0]);

        let mut expected: Vec<_> =
            queries.iter().map(|query| (format!("count({query}) > bool 0"), 1)).collect();
        expected.extend([
            (firing(r#"alertname!="LeveretLeaderChanged""#), alerts),
            (firing(r#"alertname="LeveretAlarm", node="leveret@b", severity="critical""#), 1),
            ("sum(rabbitmq_queue_messages_ready)".into(), 3),
        ]);
        evaluates(&stored(&cluster, path), &expected);
    }
}
