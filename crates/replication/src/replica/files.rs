//! The files that a cluster keeps beside the store's.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leveret_store::{Access, Disk, RealDisk, is_own_file};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::formats::to_json;
use crate::Error;

const OWNER_ONLY: u32 = 0o600;

/// A data directory, or a folder in it.
#[derive(Clone)]
pub struct Directory {
    pub disk: Arc<dyn Disk>,
    pub path: PathBuf,
}

impl Directory {
    pub fn real(path: &Path) -> Self {
        Self { disk: Arc::new(RealDisk), path: path.into() }
    }

    pub fn folder(&self, name: &str) -> Self {
        Self { disk: Arc::clone(&self.disk), path: self.path.join(name) }
    }

    /// A directory that does not exist has none.
    pub fn names(&self) -> Result<Vec<String>, Error> {
        match self.disk.list(&self.path) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                Ok(Vec::new())
            }
            listed => listed.map_err(Error::file("list", &self.path)),
        }
    }

    pub fn has(&self, name: &str) -> Result<bool, Error> {
        Ok(self.names()?.iter().any(|found| found == name))
    }

    pub fn read(&self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        let path = self.path.join(name);
        let read = self.disk.open_to_read(&path, Access::Buffered).and_then(|file| {
            let mut bytes = vec![0; file.size()? as usize];
            file.read_at(&mut bytes, 0).map(|_| bytes)
        });
        match read {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(Error::file("read", &path)),
        }
    }

    /// Replaces the file's contents. With `syncs`, those are durable, though a new name is not yet.
    pub fn write(&self, name: &str, bytes: &[u8], syncs: bool) -> Result<(), Error> {
        let path = self.path.join(name);
        let write = || -> io::Result<()> {
            let file = self.disk.create(&path, Access::Buffered)?;
            file.write_at(bytes, 0)?;
            if syncs { file.sync() } else { Ok(()) }
        };
        write().map_err(Error::file("write", &path))
    }

    pub fn rename(&self, from: &Path, name: &str) -> Result<(), Error> {
        self.disk.rename(from, &self.path.join(name)).map_err(Error::file("rename", from))
    }

    /// It is no error if there is no such file.
    pub fn remove(&self, name: &str) -> Result<(), Error> {
        let path = self.path.join(name);
        unless_missing(self.disk.remove(&path)).map_err(Error::file("remove", &path))
    }

    /// Removes this folder with its files, if it exists.
    pub fn remove_all(&self) -> Result<(), Error> {
        unless_missing(self.disk.remove_directory(&self.path)).map_err(Error::file("remove", &self.path))
    }

    pub fn sync(&self) -> Result<(), Error> {
        self.disk.sync_directory(&self.path).map_err(Error::file("sync", &self.path))
    }

    /// Holds off another process while files are moved, as the store's own lock does while it is open.
    pub fn locked<T>(&self, work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        let lock = self.disk.lock_directory(&self.path).map_err(Error::file("lock", &self.path))?;
        let _lock = lock.ok_or_else(|| leveret_store::Error::Locked { path: self.path.clone() })?;
        work()
    }

    /// 53 bits, which any reader of JSON keeps whole.
    pub fn random_id(&self) -> Result<u64, Error> {
        self.disk.random().map(|bits| bits >> 11).map_err(Error::system("get random bytes"))
    }
}

fn unless_missing(removed: io::Result<()>) -> io::Result<()> {
    removed.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Takes other users' access from the files that format 1 wrote for all to read.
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
