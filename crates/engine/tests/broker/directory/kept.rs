//! The directories in `tests/kept` were written by earlier versions. They never change, and must open whole.

use std::path::Path;

use super::files::{Files, check, kept_directories};
use super::{story, story_of_format_2};

fn opens_whole(files: &Files) {
    assert!(check(&files.disk()).is_sound());
    let node = files.start();
    assert_eq!(story::found_holdings(&node), story::expected_holdings());
    if files.0["format"] != b"Leveret data format 1\n" {
        story_of_format_2::expect(&node);
    }
    story::expect_definitions(&node);
    story::expect_keys_and_ledger(&node);
    story::expect_sequel(&node);
    assert!(
        node.notices().iter().all(|notice| !matches!(notice, leveret_engine::Notice::MessageLost { .. }))
    );
}

#[test]
fn each_kept_directory_opens_whole() {
    for directory in kept_directories() {
        let mut files = Files::read(&directory);
        opens_whole(&files);
        // The first versions wrote no marks.
        files.0.retain(|name, _| !name.starts_with("reached-") && !name.starts_with("added-"));
        opens_whole(&files);
    }
}

/// With `LEVERET_KEEP=NAME` this adds the directory to those that are kept.
#[test]
fn so_does_the_one_that_this_version_writes() {
    let files = story::tell_and(story_of_format_2::tell_in);
    for kind in ["format", "journal-", "packed-", "table-", "checkpoint-", "index-", "reached-", "added-"] {
        assert!(files.0.keys().any(|name| name.starts_with(kind)), "{kind}");
    }
    opens_whole(&files);
    if let Ok(name) = std::env::var("LEVERET_KEEP") {
        let directory = Path::new("tests/kept").join(name);
        std::fs::create_dir(&directory).unwrap();
        files.0.iter().for_each(|(name, bytes)| std::fs::write(directory.join(name), bytes).unwrap());
    }
}
