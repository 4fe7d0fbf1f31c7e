//! `leveret backup` and `leveret check`.

use std::fs;
use std::path::Path;
use std::process::Command;

use lapin::types::AMQPValue;

use crate::support::*;

/// The exit code, and both outputs.
fn outcome(command: &mut Command) -> (i32, String) {
    let ended = command.output().unwrap();
    (ended.status.code().unwrap(), String::from_utf8([ended.stdout, ended.stderr].concat()).unwrap())
}

#[track_caller]
fn expect(command: &mut Command, code: i32, phrases: &[&str]) {
    let (found, text) = outcome(command);
    assert!(
        found == code && phrases.iter().all(|phrase| text.contains(phrase)),
        "exit code {found}:\n{text}"
    );
}

fn leveret_in(directory: &Path, words: &[&str]) -> Command {
    let mut command = leveret();
    command.args(words).arg("--data-dir").arg(directory);
    command
}

fn flip_a_bit_of(directory: &Path, needle: &str) {
    let flip = |path: &Path| {
        let mut bytes = fs::read(path).ok()?;
        let offset = bytes.windows(needle.len()).position(|window| window == needle.as_bytes())?;
        bytes[offset] ^= 1;
        fs::write(path, bytes).ok()
    };
    let mut paths: Vec<_> = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    assert!(paths.iter().find_map(|path| flip(path)).is_some());
}

#[tokio::test]
async fn a_refused_start_leads_to_a_repair_that_says_what_is_lost() {
    let mut broker = Broker::start();
    let (client, data) = (broker.connect().await, broker.data_directory());
    client.declare("orders", &[]).await;
    for body in ["early", "unlucky", "late"] {
        client.publish("orders", persistent(), [body]).await;
    }
    expect(&mut leveret_in(&data, &["check"]), 2, &["another process is using it"]);
    broker.kill();
    expect(&mut leveret_in(&data, &["check"]), 0, &["No damage", "3 messages in 1 queue"]);

    flip_a_bit_of(&data, "unlucky");
    expect(&mut broker.command(), 1, &["leveret check --data-dir data --repair"]);
    let loss = "1 message of queue 'orders' in vhost '/', which came between";
    expect(&mut leveret_in(&data, &["check"]), 1, &["journal-", loss, "Nothing was changed"]);
    expect(&mut leveret_in(&data, &["check", "--repair"]), 0, &[loss, "damaged-journal-"]);
    assert!(fs::read_to_string(data.join("repair-report")).unwrap().contains(loss));
    expect(&mut leveret_in(&data, &["check"]), 0, &["2 messages"]);
    broker.start_again();
    assert_eq!(broker.connect().await.drain("orders").await, ["early", "late"]);
}

#[test]
fn a_wrong_directory_is_named_and_not_created() {
    let parent = tempfile::TempDir::new().unwrap();
    let (absent, target) = (parent.path().join("absent"), parent.path().join("target"));
    expect(&mut leveret_in(&absent, &["check", "--repair"]), 2, &["absent does not exist"]);
    expect(&mut leveret_in(parent.path(), &["check", "--repair"]), 2, &["not a Leveret data directory"]);
    expect(leveret_in(parent.path(), &["backup"]).arg(target), 1, &["not a Leveret data directory"]);
    assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_amid_publishes_restores_all_that_was_confirmed_before_it() {
    const AT_ONCE: usize = 20;
    let mut broker = Broker::start();
    let (client, data) = (broker.connect().await, broker.data_directory());
    let bodies = |first| (first..first + AT_ONCE).map(|number| format!("{number:<8000}"));
    broker.api().add_user("ann", "management", ".*");
    client.declare("orders", &[]).await;
    client.publish("orders", persistent(), bodies(0)).await;

    let copy = data.with_file_name("copy");
    let mut command = leveret_in(&data, &["backup"]);
    command.arg(&copy);
    let backup =
        std::thread::spawn(move || expect(&mut command, 0, &["  0%  copied", "100%  copied", "Backed up"]));
    for first in (AT_ONCE..).step_by(AT_ONCE).take_while(|_| !backup.is_finished()) {
        client.publish("orders", persistent(), bodies(first)).await;
    }
    backup.join().unwrap();
    client.publish("orders", persistent(), ["too late"]).await;
    expect(leveret_in(&data, &["backup"]).arg(&copy), 1, &["choose a new or empty directory"]);
    expect(&mut leveret_in(&copy, &["check"]), 0, &["2 users"]);

    broker.kill();
    fs::remove_dir_all(&data).and_then(|()| fs::rename(&copy, &data)).unwrap();
    broker.start_again();
    let restored = broker.connect().await.drain("orders").await;
    assert!(restored.len() >= AT_ONCE);
    assert_eq!(restored, (0..restored.len()).map(|number| number.to_string()).collect::<Vec<_>>());
}

#[tokio::test]
async fn all_that_a_restore_brings_back_is_redelivered_and_nothing_later() {
    let broker = Broker::start();
    let client = broker.connect().await;
    client.declare("plain", &[]).await;
    client.declare("grouped", &[("x-group-by", AMQPValue::LongString("routing-key".into()))]).await;
    client.declare("ranked", &[("x-max-priority", AMQPValue::LongInt(5))]).await;
    let queues = ["plain", "grouped", "ranked"];
    for queue in queues {
        client.publish(queue, persistent().with_priority(3), ["one"]).await;
        client.publish(queue, persistent(), ["two"]).await;
    }
    let mut restored = Broker::prepared(&[], |target| {
        expect(leveret_in(&broker.data_directory(), &["backup"]).arg(target), 0, &["Backed up"]);
    });
    for queue in queues {
        restored.connect().await.publish(queue, persistent(), ["new"]).await;
    }
    restored.kill();
    restored.start_again();
    for queue in queues {
        assert_eq!(restored.connect().await.drain_flags(queue).await, [true, true, false], "{queue}");
    }
}

#[tokio::test]
async fn a_last_segment_that_is_cut_short_is_refused_until_it_is_repaired() {
    let mut broker = Broker::start();
    let (client, data) = (broker.connect().await, broker.data_directory());
    client.declare("orders", &[]).await;
    for body in ["early", "cut off"] {
        client.publish("orders", persistent(), [body]).await;
    }
    broker.kill();
    for path in fs::read_dir(&data).unwrap().map(|entry| entry.unwrap().path()) {
        let bytes = fs::read(&path).unwrap_or_default();
        if let Some(offset) = bytes.windows(7).position(|window| window == b"cut off") {
            fs::write(path, &bytes[..offset / 4096 * 4096]).unwrap();
        }
    }
    expect(&mut broker.command(), 1, &["cut short", "--repair"]);
    expect(&mut leveret_in(&data, &["check", "--repair"]), 0, &["cut short"]);
    broker.start_again();
    assert_eq!(broker.connect().await.drain_flags("orders").await, [true]);
}
