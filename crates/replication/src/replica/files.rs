//! Writing the files that a cluster keeps beside the store's.

use std::fs::{self, OpenOptions, Permissions};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use leveret_store::is_own_file;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::formats::to_json;
use crate::Error;

const OWNER_ONLY: u32 = 0o600;

/// Opens a file for writing, and creates it for its owner alone.
pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).create(true).mode(OWNER_ONLY);
    options
}

/// Takes other users' access from files that were written without `private_file`.
pub fn make_private(directory: &Path) -> Result<(), Error> {
    let is_ours = |name: &str| {
        is_own_file(name.trim_start_matches("damaged-")) || ["cluster", "cluster.partial"].contains(&name)
    };
    for entry in fs::read_dir(directory).map_err(Error::file("list", directory))?.flatten() {
        let is_open = || entry.metadata().is_ok_and(|it| it.permissions().mode() & 0o044 != 0);
        if entry.file_name().to_str().is_some_and(is_ours) && is_open() {
            // A file that belongs to another user, or a file system without modes, must not stop the start.
            _ = fs::set_permissions(entry.path(), Permissions::from_mode(OWNER_ONLY));
        }
    }
    Ok(())
}

/// A line of JSON, and a line with its CRC-32.
pub fn encode_checksummed(value: &impl Serialize) -> Vec<u8> {
    let mut line = Vec::new();
    to_json(value, &mut line);
    with_checksum(line)
}

pub fn decode_checksummed<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let line =
        bytes.split(|&byte| byte == b'\n').next().filter(|line| with_checksum(line.to_vec()) == bytes)?;
    serde_json::from_slice(line).ok()
}

fn with_checksum(mut line: Vec<u8>) -> Vec<u8> {
    line.extend_from_slice(format!("\n{:08x}\n", crc32fast::hash(&line)).as_bytes());
    line
}
