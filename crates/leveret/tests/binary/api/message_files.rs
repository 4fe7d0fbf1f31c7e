//! Exporting messages as JSON Lines, and importing them.

use lapin::options::BasicGetOptions;
use lapin::types::{AMQPValue, DecimalValue, FieldTable};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::REJECT;
use crate::support::{Broker, assert_has, persistent};

#[tokio::test]
async fn a_message_comes_back_with_every_type_and_byte() {
    let broker = Broker::start();
    let (api, client) = (broker.api(), broker.connect().await);
    ["from", "to"].into_iter().for_each(|queue| api.declare(queue, json!({})));
    let mut headers = FieldTable::default();
    for (name, value) in [
        ("int", AMQPValue::LongInt(7)),
        ("long", AMQPValue::LongLongInt(i64::MAX)),
        ("at", AMQPValue::Timestamp(1_800_000_000)),
        ("price", AMQPValue::DecimalValue(DecimalValue { scale: 2, value: 1999 })),
        ("ratio", AMQPValue::Float(0.1)),
        ("raw", AMQPValue::ByteArray(vec![0xff, 0].into())),
        ("none", AMQPValue::Void),
    ] {
        headers.insert(name.into(), value);
    }
    let properties = persistent().with_headers(headers).with_priority(3).with_message_id("m-1".into());
    client.publish("from", properties.clone(), [[0xff_u8, 0, b'\n']]).await;

    let file = broker.run("export from", "").succeeds();
    assert_eq!(broker.run("import to -", &file).succeeds(), "Imported 1 message into \"to\"\n");
    let got = client.channel.basic_get("to".into(), BasicGetOptions::default()).await.unwrap().unwrap();
    assert_eq!(
        (&got.properties, &got.data[..], got.routing_key.as_str()),
        (&properties, &[0xff, 0, b'\n'][..], "from")
    );
    assert_eq!(client.count("from").await, 1);
}

#[tokio::test]
async fn a_long_file_is_imported_in_order_or_with_a_bad_line_not_at_all() {
    let broker = Broker::start();
    let (api, client, folder) = (broker.api(), broker.connect().await, TempDir::new().unwrap());
    ["from", "to"].into_iter().for_each(|queue| api.declare(queue, json!({})));
    let bodies: Vec<_> = (0..3000).map(|number| format!("{number:1000}")).collect();
    client.publish("from", persistent(), &bodies).await;
    let path = folder.path().join("from.jsonl").display().to_string();
    broker.run(&format!("export from -o {path}"), "").succeeds();
    broker.run(&format!("export from -o {path}"), "").fails(2, "exists");

    let whole = std::fs::read_to_string(&path).unwrap();
    for (file, cause) in [
        (whole[..whole.len() - 50].to_owned(), "line 3000: not valid JSON"),
        (
            format!("{{\"payload\": \"\", \"properties\": {{\"expiration\": \"x\"}}}}\n{whole}"),
            "line 1: invalid expiration",
        ),
    ] {
        std::fs::write(format!("{path}.bad"), file).unwrap();
        broker.run(&format!("import to {path}.bad"), "").fails(2, cause);
    }
    assert!(
        broker.run(&format!("import to {path} --dry-run"), "").succeeds().starts_with("Would import 3,000")
    );
    assert_eq!(client.count("to").await, 0);
    broker.run(&format!("import to {path}"), "").succeeds();
    assert_eq!(client.take("to", 3000).await, bodies);

    let entries = &api.get("audit?limit=3")["entries"];
    assert_has(&entries[0], json!({"action": "messages.imported", "name": "to", "messages": 3000}));
    assert_has(&entries[1], json!({"action": "messages.exported", "name": "from", "messages": 3000}));
    assert_has(&entries[2], json!({"action": "export.started", "name": "from"}));
}

#[test]
fn a_dead_letter_can_be_replayed_after_its_way_through_a_file_and_no_user_id_forged() {
    let broker = Broker::start();
    let api = broker.api();
    ["dead", "restored"].into_iter().for_each(|queue| api.declare(queue, json!({})));
    api.declare("work", json!({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}));
    api.route("amq.default", "work", "body", json!({"user_id": "guest"}));
    api.take("work", 1, REJECT);
    api.wait_for_messages("dead", 1);
    let file = api.send("POST", "queues/%2F/dead/messages/export", Value::Null).text;
    let import = "queues/%2F/restored/messages/import";
    api.add_user("app", "management", ".*")
        .send_bytes("POST", import, &[], file.as_bytes())
        .refuses(400, "line 1: user_id");
    api.send_bytes("POST", import, &[], file.as_bytes()).json();
    assert_eq!(api.ask("POST", "queues/%2F/restored/replay").json()["by_queue"], json!({"work": 1}));
}
