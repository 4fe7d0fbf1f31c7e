//! Imports: what they leave out, what becomes of `guest`, and the files of `load_definitions`.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use leveret_model::{HashAlgorithm, PasswordHash};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Broker, Cluster, column, over_http};

struct Files(TempDir);

impl Files {
    fn with_users() -> Self {
        let files = Self(TempDir::new().unwrap());
        files.write("users.json", &users("first"));
        files
    }

    fn write(&self, name: &str, definitions: &Value) {
        fs::write(self.0.path().join(name), definitions.to_string()).unwrap();
    }

    fn line(&self) -> String {
        format!("load_definitions = {}", self.0.path().display())
    }
}

fn users(password: &str) -> Value {
    let user = |name| json!({"name": name, "password": password, "tags": "administrator"});
    json!({"vhosts": [{"name": "/"}], "users": [user("ops"), user("former")]})
}

fn change_the_users(broker: &Broker) {
    broker.says("change_password ops second");
    broker.says("delete_user former");
}

#[track_caller]
fn assert_users_are_changed(broker: &Broker) {
    broker.says("authenticate_user ops second");
    assert_eq!(broker.says("list_users user"), "ops\n");
}

fn binding(source: &str, kind: &str, destination: &str) -> Value {
    json!({"vhost": "/", "source": source, "destination_type": kind, "destination": destination})
}

#[test]
fn only_a_file_that_has_changed_is_imported_again() {
    let files = Files::with_users();
    let mut broker = Broker::configured(&[&files.line()]);
    change_the_users(&broker);
    broker.kill();
    broker.start_again();
    assert_users_are_changed(&broker);

    files.write("queues.json", &json!({"queues": [{"vhost": "/", "name": "new"}]}));
    broker.restart();
    assert_eq!(broker.says("list_queues name"), "new\n");
    assert_users_are_changed(&broker);

    files.write("users.json", &users("third"));
    broker.restart();
    broker.says("authenticate_user ops third");
}

#[test]
fn unchanged_files_are_imported_again_if_the_key_says_so() {
    let files = Files::with_users();
    let mut broker = Broker::configured(&[&files.line(), "definitions.skip_if_unchanged = false"]);
    change_the_users(&broker);
    broker.restart();
    ["ops", "former"].iter().for_each(|user| drop(broker.says(&format!("authenticate_user {user} first"))));
}

#[test]
fn an_unchanged_file_still_declares_what_a_restart_takes() {
    let files = Files::with_users();
    let queue = |vhost, name, durable| json!({"vhost": vhost, "name": name, "durable": durable});
    let topology = json!({
        "vhosts": [{"name": "old"}],
        "queues": [queue("/", "scratch", false), queue("/", "unwanted", true), queue("old", "scratch", false)],
        "bindings": [binding("amq.fanout", "queue", "scratch"), binding("amq.fanout", "queue", "unwanted")],
    });
    files.write("topology.json", &topology);
    let mut broker = Broker::configured(&[&files.line()]);
    broker.says("delete_queue unwanted");
    broker.says("delete_vhost old");
    broker.restart();
    assert_eq!(broker.says("list_bindings source_name destination_name"), "\tscratch\namq.fanout\tscratch\n");
    assert_eq!(broker.says("list_vhosts"), "/\n");
}

#[test]
fn no_nodes_restart_undoes_a_change_to_the_users() {
    let files = Files::with_users();
    let mut cluster = Cluster::start(&[&files.line()]);
    change_the_users(&cluster[0]);
    for index in [1, 0] {
        cluster[index].restart();
        cluster[index].says("await_online_nodes 3");
        assert_users_are_changed(&cluster[index]);
    }
}

#[test]
fn a_node_is_online_only_after_its_import() {
    let mut cluster = Cluster::start(&[]);
    let files = Files(TempDir::new().unwrap());
    let queues: Vec<_> = (0..2000).map(|name| json!({"vhost": "/", "name": name.to_string()})).collect();
    files.write("queues.json", &json!({"queues": queues}));
    cluster[1].reconfigure(&[&cluster.configuration(1, 3), &files.line()]);
    cluster[1].restart();
    cluster[1].says("await_online_nodes 3");
    assert_eq!(cluster[0].api().get("overview")["object_totals"]["queues"], 2000);
}

#[test]
fn a_short_webhook_secret_in_a_file_does_not_stop_the_start() {
    let files = Files::with_users();
    let value = json!({"queue": "out", "url": "http://localhost/hook", "secret": "x"});
    let webhook = json!({"vhost": "/", "component": "webhook", "name": "weak", "value": value});
    files.write("webhook.json", &json!({"parameters": [webhook]}));
    let broker = Broker::configured(&[&files.line()]);
    assert!(broker.wait_for_log("webhook 'weak'").contains("24 bytes"));
    assert_eq!(broker.says("list_parameters"), "");
}

#[test]
fn an_import_of_other_users_deletes_an_untouched_guest() {
    let broker = Broker::start();
    broker.ctl_with_input("import_definitions", r#"{"users": [], "vhosts": [{"name": "shop"}]}"#).succeeds();
    assert_eq!(broker.says("list_users user"), "guest\n");
    let import = broker.ctl_with_input("import_definitions", &users("first").to_string());
    assert!(import.complaint.contains("user 'guest' is deleted"), "{import:?}");
    assert_eq!(broker.says("list_users user"), "former\nops\n");
    over_http(&broker.http_url(), "list_users").fails(77, "");
}

#[test]
fn a_guest_that_is_changed_named_or_importing_stays() {
    let broker = Broker::start();
    let import = |definitions: Value| {
        broker.ctl_with_input("import_definitions", &definitions.to_string()).succeeds();
        assert!(broker.says("list_users").contains("guest"));
    };
    broker.api().send("POST", "definitions", users("first")).json();
    let mut naming = users("first");
    naming["permissions"] =
        json!([{"user": "guest", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}]);
    import(naming);
    for (change, undo) in [
        ("change_password guest other", "change_password guest guest"),
        ("set_user_tags guest monitoring", "set_user_tags guest administrator"),
        ("set_permissions guest ^$ .* .*", "set_permissions guest .* .* .*"),
    ] {
        broker.says(change);
        import(users("first"));
        broker.says(undo);
    }
}

#[test]
fn what_leveret_lacks_and_bindings_without_an_end_are_named_and_the_rest_is_imported() {
    let broker = Broker::start();
    let exchange =
        |name, kind, arguments| json!({"vhost": "/", "name": name, "type": kind, "arguments": arguments});
    let export = json!({
        "users": [{"name": "ann", "password_hash": "AAAA", "hashing_algorithm": "rabbit_password_hashing_bcrypt"}],
        "policies": [{"vhost": "/", "name": "p", "pattern": "^x", "definition": {"shards-per-node": 2}}],
        "exchanges": [
            exchange("last", "x-lvc", json!({})),
            exchange("later", "x-delayed-message", json!({"x-delayed-type": "x-lvc"})),
        ],
        "queues": [{"vhost": "/", "name": "q"}],
        "bindings": [
            binding("last", "queue", "q"),
            binding("amq.topic", "exchange", "later"),
            binding("amq.topic", "queue", "amq.gen-exclusive"),
            binding("internal", "queue", "q"),
            binding("amq.topic", "exchange", "internal"),
            binding("amq.topic", "queue", "q"),
        ],
    });
    let api = broker.api();
    let outcome = api.send("POST", "definitions", export).json();
    let skipped = outcome["skipped"].as_array().unwrap();
    let named = ["'ann'", "'last'", "'later'", "'amq.gen-exclusive'", "'internal'", "'internal'"];
    assert_eq!(skipped.len(), named.len(), "{outcome}");
    assert!(
        skipped.iter().zip(named).all(|(sentence, name)| sentence.to_string().contains(name)),
        "{outcome}"
    );
    assert!(outcome["remarks"].to_string().contains("sharding"), "{outcome}");
    assert_eq!(column(&api.get("bindings"), "source"), json!(["", "amq.topic"]));
    assert_eq!(api.get("users/ann")["password_hash"], "");

    let elsewhere =
        json!({"vhost": "typo", "source": "amq.topic", "destination_type": "queue", "destination": "q"});
    api.send("POST", "definitions", json!({"bindings": [elsewhere]})).refuses(400, "no vhost 'typo'");
}

#[test]
fn the_hashes_in_an_export_of_rabbitmq_3_5_are_md5() {
    let broker = Broker::start();
    let hash = BASE64_STANDARD.encode(PasswordHash::new(HashAlgorithm::Md5, *b"salt", b"old").salted);
    let export =
        json!({"rabbit_version": "3.5.7", "users": [{"name": "ann", "password_hash": hash, "tags": ""}]});
    broker.api().send("POST", "definitions", export).json();
    broker.says("authenticate_user ann old");
}

#[test]
fn an_import_takes_a_dead_letter_exchange_away_only_if_forced() {
    let broker = Broker::start();
    let api = broker.api();
    api.declare("transfers", json!({}));
    let import = |query: &str, name: &str, priority: u32, definition: Value| {
        let policy = json!({"vhost": "/", "name": name, "pattern": ".*", "priority": priority, "definition": definition});
        api.send("POST", &format!("definitions{query}"), json!({"policies": [policy]}))
    };
    import("", "letters", 0, json!({"dead-letter-exchange": "dead"})).json();
    import("", "safe", 1, json!({"ledger-ttl": "7d"})).refuses(400, "away from queue 'transfers'");
    assert_eq!(api.get("queues/%2F/transfers")["policy"], "letters");
    import("?force=true", "safe", 1, json!({"ledger-ttl": "7d"})).json();
    assert_eq!(api.get("queues/%2F/transfers")["policy"], "safe");
}

#[test]
fn an_import_skips_operator_policies_that_are_locked() {
    let broker = Broker::configured(&["management.restrictions.operator_policy_changes.disabled = true"]);
    let api = broker.api();
    let value = json!({"pattern": ".*", "definition": {"max-length": 1}});
    let parameter = json!({"vhost": "/", "component": "operator_policy", "name": "short", "value": value});
    let outcome = api.send("POST", "definitions", json!({"parameters": [parameter]})).json();
    assert!(outcome["skipped"][0].as_str().unwrap().contains("only the broker's owner"), "{outcome}");
    assert_eq!(api.get("operator-policies"), json!([]));
}

#[test]
fn no_policy_reaches_a_dead_queue_after_an_export_and_an_import() {
    let (first, second) = (Broker::start(), Broker::start());
    let api = first.api();
    crate::api::a_days_work(&api);
    api.send("PUT", "policies/%2F/short", json!({"pattern": ".*", "definition": {"message-ttl": 2000}}))
        .json();
    second.api().send("POST", "definitions", api.get("definitions")).json();
    second.api().send("PUT", "queues/%2F/x", json!({"ignores_policies": true})).json();
    let queues = second.api().get("queues");
    assert_eq!(column(&queues, "name"), json!(["work", "work.dead", "x"]));
    assert_eq!(column(&queues, "policy"), json!(["short", null, "short"]));
}

#[test]
fn the_dead_queue_of_an_expiring_queue_is_not_exported() {
    let broker = Broker::start();
    let api = broker.api();
    api.declare("work", json!({"x-expires": 600_000, "x-delayed-retry-intervals": ["1h"]}));
    api.publish("work", "m");
    api.take("work", 1, "reject_requeue_false");
    api.wait_for_messages("work.dead", 1);
    assert_eq!(column(&api.get("definitions")["queues"], "name"), json!(["work"]));
}

#[test]
fn an_import_refuses_other_json_and_remarks_on_all_that_does_not_hold() {
    let broker = Broker::start();
    let api = broker.api();
    let import = |document| api.send("POST", "definitions/%2F?remarks=true", document);
    import(json!({"error": "not_authorised", "reason": "x"}))
        .refuses(400, "no definitions, only keys such as 'error'");
    import(json!({"name": "shop", "files": ["a.js"]})).refuses(400, "no definitions");
    assert_eq!(import(json!({"rabbit_version": "4.2.0", "explanation": "empty"})).status, 204);

    api.declare("compared", json!({"x-max-length": 1}));
    api.declare("not-compared", json!({"x-consumer-timeout": 60_000}));
    api.declare("same", json!({"x-max-length": 1, "x-message-ttl": 2}));
    let outcome = import(json!({
        "queues": [
            {"name": "compared", "arguments": {"x-max-length": 2}},
            {"name": "not-compared", "arguments": {"x-consumer-timeout": 90_000}},
            {"name": "same", "arguments": {"x-message-ttl": 2, "x-max-length": 1, "x-queue-type": "classic"}},
        ],
        "policies": [{"name": "mirror", "pattern": "^$", "definition": {"ha-mode": "all"}}],
        "exchangs": [{"name": "shop", "type": "topic"}],
    }));
    let outcome = outcome.json();
    assert_eq!(outcome["skipped"], json!(["the list 'exchangs': definitions have no such key"]));
    let remarks = outcome["remarks"].as_array().unwrap();
    assert_eq!(remarks.len(), 3, "{outcome}");
    for (remark, subject) in
        remarks.iter().zip(["queue 'compared'", "queue 'not-compared'", "policy 'mirror'"])
    {
        assert!(remark.as_str().unwrap().contains(subject), "{remark}");
    }
}
