//! The directories in `crates/engine/tests/kept` were written by earlier versions. They never change, and must
//! open whole.

use std::path::Path;

use super::files::{Files, KEPT, check, kept_directories};
use super::{
    scenario, scenario_of_format_2, scenario_of_links, scenario_of_migration, scenario_of_mqtt,
    scenario_of_streams,
};
use crate::harness::*;
use crate::jobs;

/// `name` is that of a kept directory, which says what the scenario had by then.
fn opens_whole(files: &Files, name: &str) {
    assert!(check(&files.disk()).is_sound());
    let node = files.start();
    if name >= "format-2g" {
        scenario_of_links::expect(&node);
        scenario_of_migration::expect(&node);
    }
    if name >= "format-2f" {
        scenario_of_mqtt::expect(&node);
    }
    assert_eq!(scenario::found_contents(&node), scenario::expected_contents());
    if files.0["format"] != b"Leveret data format 1\n" {
        scenario_of_format_2::expect(&node);
    }
    if name >= "format-2e" {
        scenario_of_streams::expect(&node);
    }
    scenario::expect_definitions(&node);
    scenario::expect_keys_and_ledger(&node);
    scenario::expect_sequel(&node);
    let dead_letter = scenario::connect(&node, "before").get("dead").unwrap();
    assert_eq!(dead_letter.header("x-first-death-queue"), Some(Value::text("full")));
    assert!(
        node.log_events().iter().all(|event| !matches!(event, leveret_engine::LogEvent::MessageLost { .. }))
    );
}

#[test]
fn each_kept_directory_opens_whole() {
    for directory in kept_directories("format-") {
        let (mut files, name) = (Files::read(&directory), directory.file_name().unwrap().to_string_lossy());
        opens_whole(&files, &name);
        // The first versions wrote no marks.
        files.0.retain(|name, _| !name.starts_with("reached-") && !name.starts_with("added-"));
        opens_whole(&files, &name);
    }
}

/// With `LEVERET_KEEP=format-NAME` this adds the directory to those that are kept.
#[test]
fn so_does_the_one_that_this_version_writes() {
    let files = scenario::tell_and(|node, vhost| {
        scenario_of_format_2::tell_in(node, vhost);
        scenario_of_streams::tell_in(node, vhost);
        scenario_of_mqtt::tell_in(node, vhost);
        scenario_of_links::tell_in(node, vhost);
        scenario_of_migration::tell_in(node, vhost);
    });
    for kind in
        ["format", "journal-", "packed-", "stream-", "table-", "checkpoint-", "index-", "reached-", "added-"]
    {
        assert!(files.0.keys().any(|name| name.starts_with(kind)), "{kind}");
    }
    opens_whole(&files, "format-latest");
    keep_if_asked(&files, "format-");
}

/// The directory is kept if `LEVERET_KEEP` names it, with this prefix.
fn keep_if_asked(files: &Files, prefix: &str) {
    if let Some(name) = std::env::var("LEVERET_KEEP").ok().filter(|name| name.starts_with(prefix)) {
        let directory = Path::new(KEPT).join(name);
        std::fs::create_dir(&directory).unwrap();
        files.0.iter().for_each(|(name, bytes)| std::fs::write(directory.join(name), bytes).unwrap());
    }
}

/// Beside the import, it has a dead letter whose history is an annotation.
fn is_finished_by_a_start(files: &Files) {
    assert!(check(&files.disk()).is_sound());
    let node = files.start();
    jobs::expect_imported(&node);
    let dead_letter = node.connect().get("dead").unwrap();
    assert_eq!(dead_letter.header("x-last-death-reason"), Some(Value::text("rejected")));
}

#[test]
fn each_kept_import_is_finished_by_a_start() {
    kept_directories("import-").iter().for_each(|it| is_finished_by_a_start(&Files::read(it)));
}

#[test]
fn so_is_the_import_that_this_version_writes() {
    let node = Node::start();
    let client = node.connect();
    client.declare("dead");
    client.declare_with("work", &dead_letters_to("dead", &[]));
    client.publish("work", "rejected");
    client.reject(client.get("work").unwrap().tag());
    node.begin(jobs::import());
    while jobs::delivery_limits(&node).is_empty() {
        node.step();
    }
    node.rest();
    let mut files = Files::on(&node.disk);
    files.0.retain(|name, _| !name.starts_with("spare-"));
    is_finished_by_a_start(&files);
    keep_if_asked(&files, "import-");
}
