//! A configuration file. Its encoding and its line ends must make no difference, and no message may show what
//! an environment variable holds.

use std::fs;
use std::sync::LazyLock;

use leveret_config::{Error, Loaded, load};
use tempfile::TempDir;

const SECRET: &str = "hunter2-is-secret";
const MANUAL: &str = include_str!("../../docs/configuration.md");

static DIRECTORY: LazyLock<TempDir> = LazyLock::new(|| {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("more.conf"), "heartbeat = 30\n").unwrap();
    directory
});

pub fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if may_leave_the_directory(input, &text) {
        return;
    }
    let loaded = read(input);
    let messages = match &loaded {
        Ok(loaded) => loaded.warnings.join("\n"),
        Err(error) => error.to_string(),
    };
    assert!(!messages.contains(SECRET) || text.contains(SECRET), "{messages}");
    if !text.contains(['\r', '\u{feff}']) {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(read(&windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), loaded);
    }
}

/// An include could otherwise read any file of this machine. UTF-16 would hide one from this test.
fn may_leave_the_directory(input: &[u8], text: &str) -> bool {
    let leaves =
        |line: &str| line.to_lowercase().contains("include") && (line.contains('/') || line.contains(".."));
    input.starts_with(b"\xff\xfe") || input.starts_with(b"\xfe\xff") || text.lines().any(leaves)
}

fn read(contents: &[u8]) -> Result<Loaded, Error> {
    let file = DIRECTORY.path().join("leveret.conf");
    // A file that is overwritten is flushed when it is closed, on ext4, and a new one is not.
    _ = fs::remove_file(&file);
    fs::write(&file, contents).unwrap();
    load(Some(&file), &|name| match name {
        "SECRET" => Some(SECRET.into()),
        "PORT" => Some("5673".into()),
        _ => None,
    })
}

/// Each key that the manual names, with a value of some kind.
pub fn seeds() -> Vec<Vec<u8>> {
    let is_key = |word: &&str| {
        word.contains(['.', '_'])
            && word.bytes().all(|byte| b"._*".contains(&byte) || byte.is_ascii_lowercase())
    };
    let values = ["$(PORT)", "true", "2GB", "'a # b'", "none", "0.5", "[::1]:5672", "verify_peer", "tlsv1.3"];
    let keys = MANUAL.split('`').filter(is_key).zip(values.into_iter().cycle());
    let lines = keys.map(|(key, value)| format!("{} = {value}\n", key.replace('*', "1")));
    let tls = "listeners.ssl.1 = 5671\nssl_options.certfile = a.pem\nssl_options.cacertfile = b.pem\n\
        ssl_options.verify = verify_peer\nssl_options.ciphers.1 = ECDHE-RSA-AES256-GCM-SHA384\n";
    let more = ["include m*.conf\ndefault_pass = $(SECRET) # why\n", tls];
    lines.map(Vec::from).chain(more.map(Vec::from)).collect()
}
