//! A snapshot is a checkpoint, the index and the segments that they need: the files of a data directory.
//!
//! They arrive in a folder, whose name says how far they have come, so that a start can go on from there.

use std::fs::{self, DirBuilder, File};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leveret_store::{Chunk, EntryIndex, Image, Options, RealDisk, Store, cut_after, is_own_file};
use openraft::LogIdOptionExt;

use super::Replica;
use super::files::private_file;
use super::identity::sync_directory;
use crate::Error;
use crate::types::Applied;

const ARRIVING: &str = "snapshot-arriving";
/// The old files are being removed.
const WHOLE: &str = "snapshot-whole";
const MOVING: &str = "snapshot-moving";
/// A file is synced this often, since a sync of the journal may have to wait for all that is unsynced on its
/// file system.
const SYNC_BYTES: u64 = 16 << 20;

pub enum SnapshotFiles {
    /// A replica's own files, which are not opened until they are sent.
    Local(Arc<Replica>),
    Received(ReceivedSnapshot),
}

impl SnapshotFiles {
    /// Pins the files of the checkpoint `meta`. `None` if the node has written a newer one since.
    pub fn image(replica: &Replica, meta: &Applied) -> Result<Option<Image>, Error> {
        let image = Image::take(Arc::new(RealDisk), &replica.path)?;
        Ok((image.checkpoint() == Some(EntryIndex(meta.last_log_id.next_index()))).then_some(image))
    }

    pub(super) fn here(self, replica: &Replica, meta: &Applied) -> Result<ReceivedSnapshot, Error> {
        let source = match self {
            Self::Received(arrived) => return Ok(arrived),
            Self::Local(source) => source,
        };
        let mut image =
            Self::image(&source, meta)?.ok_or_else(|| Error::raft("the snapshot is out of date"))?;
        let mut incoming = IncomingSnapshot::begin(replica)?;
        while let Some(chunk) = image.next_chunk()? {
            incoming.write(&chunk)?;
        }
        incoming.finish(meta)
    }
}

/// Removes its folder when it is dropped.
struct Folder(PathBuf);

impl Drop for Folder {
    fn drop(&mut self) {
        // If it stays, the next transfer or start removes it.
        drop(fs::remove_dir_all(&self.0));
    }
}

pub struct IncomingSnapshot {
    folder: Folder,
    current: Option<(PathBuf, File)>,
}

pub struct ReceivedSnapshot(Folder);

impl IncomingSnapshot {
    /// Only one snapshot may be arriving at a time.
    pub fn begin(replica: &Replica) -> Result<Self, Error> {
        let path = replica.path.join(ARRIVING);
        drop(Folder(path.clone()));
        DirBuilder::new().mode(0o700).create(&path).map_err(Error::file("create", &path))?;
        Ok(Self { folder: Folder(path), current: None })
    }

    pub fn write(&mut self, Chunk { name, file_bytes, offset, bytes }: &Chunk<'_>) -> Result<(), Error> {
        if !is_own_file(name) {
            return Err(Error::Raft(format!("a snapshot may not have the file {name:?}")));
        }
        let path = self.folder.0.join(name);
        if self.current.as_ref().is_none_or(|(current, _)| *current != path) {
            self.end_file()?;
            let file = private_file().create_new(true).open(&path);
            let file = file.and_then(|file| file.set_len(*file_bytes).map(|()| file));
            self.current = Some((path.clone(), file.map_err(Error::file("create", &path))?));
        }
        let (_, file) = self.current.as_ref().expect("it has just been set");
        let sync_if_due =
            |()| if offset % SYNC_BYTES == 0 && *offset > 0 { file.sync_data() } else { Ok(()) };
        file.write_all_at(bytes, *offset).and_then(sync_if_due).map_err(Error::file("write", &path))
    }

    fn end_file(&mut self) -> Result<(), Error> {
        self.current.take().map_or(Ok(()), |(path, file)| file.sync_all().map_err(Error::file("sync", &path)))
    }

    /// Drops the entries after the checkpoint, which may never be committed, and tries a start on the rest.
    pub fn finish(mut self, meta: &Applied) -> Result<ReceivedSnapshot, Error> {
        self.end_file()?;
        let (path, at) = (&self.folder.0, EntryIndex(meta.last_log_id.next_index()));
        sync_directory(path)?;
        cut_after(Arc::new(RealDisk), path, at)?;
        let store = Store::open(Arc::new(RealDisk), path, Options::default(), &mut |_| Ok(()))?;
        if store.recovery.checkpoint != Some(at)
            || store.journal.last_index() != at
            || !store.recovery.damage.is_empty()
        {
            return Err(Error::Raft(format!(
                "the snapshot at entry {at} is damaged: {:?}",
                store.recovery.damage
            )));
        }
        Ok(ReceivedSnapshot(self.folder))
    }
}

impl ReceivedSnapshot {
    /// From here on the snapshot counts, and not the files beside it. The store must be closed.
    pub(super) fn install(self, directory: &Path) -> Result<(), Error> {
        rename(&self.0.0, &directory.join(WHOLE))?;
        sync_directory(directory)?;
        finish_installing(directory)
    }
}

/// Each step can be cut short and done again.
pub(super) fn finish_installing(directory: &Path) -> Result<(), Error> {
    let (whole, moving) = (directory.join(WHOLE), directory.join(MOVING));
    if whole.exists() {
        // The file `format` stays, or a start would refuse the directory as not Leveret's.
        for name in own_files(directory)?.into_iter().filter(|name| name != "format") {
            let path = directory.join(name);
            fs::remove_file(&path).map_err(Error::file("remove", &path))?;
        }
        sync_directory(directory)?;
        rename(&whole, &moving)?;
        sync_directory(directory)?;
    }
    if moving.exists() {
        own_files(&moving)?.iter().try_for_each(|name| rename(&moving.join(name), &directory.join(name)))?;
        sync_directory(directory)?;
        fs::remove_dir_all(&moving).map_err(Error::file("remove", &moving))?;
        sync_directory(directory)?;
    }
    match fs::remove_dir_all(directory.join(ARRIVING)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.map_err(Error::file("remove a snapshot from", directory)),
    }
}

fn rename(from: &Path, to: &Path) -> Result<(), Error> {
    fs::rename(from, to).map_err(Error::file("rename", from))
}

fn own_files(directory: &Path) -> Result<Vec<String>, Error> {
    let listing = fs::read_dir(directory).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let names = listing.map_err(Error::file("list", directory))?.into_iter().map(|entry| entry.file_name());
    Ok(names.filter_map(|name| name.into_string().ok()).filter(|name| is_own_file(name)).collect())
}
