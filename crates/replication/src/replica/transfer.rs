//! A snapshot is a checkpoint, the index and the segments that they need: the files of a data directory.
//!
//! They arrive in a folder, whose name says how far they have come, so that a start can go on from there.

use std::path::PathBuf;
use std::sync::Arc;

use leveret_store::{Access, Chunk, DiskFile, EntryIndex, Image, Recovered, Store, cut_after, is_own_file};
use openraft::LogIdOptionExt;

use super::Replica;
use super::files::Directory;
use super::scrub::heal_snapshot;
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
        let image = Image::take(replica.machine.disk(), &replica.directory.path)?;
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
        incoming.finish(replica, meta)
    }
}

/// Removes its folder when it is dropped.
struct Folder(Directory);

impl Drop for Folder {
    fn drop(&mut self) {
        // If it stays, the next transfer or start removes it.
        drop(self.0.remove_all());
    }
}

pub struct IncomingSnapshot {
    folder: Folder,
    current: Option<(PathBuf, Box<dyn DiskFile>)>,
}

pub struct ReceivedSnapshot(Folder);

impl IncomingSnapshot {
    /// Only one snapshot may be arriving at a time.
    pub fn begin(replica: &Replica) -> Result<Self, Error> {
        let folder = replica.directory.folder(ARRIVING);
        folder.remove_all()?;
        folder.disk.create_directory(&folder.path).map_err(Error::file("create", &folder.path))?;
        Ok(Self { folder: Folder(folder), current: None })
    }

    pub fn write(&mut self, Chunk { name, file_bytes, offset, bytes }: &Chunk<'_>) -> Result<(), Error> {
        if !is_own_file(name) {
            return Err(Error::Raft(format!("a snapshot may not have the file {name:?}")));
        }
        let path = self.folder.0.path.join(name);
        if self.current.as_ref().is_none_or(|(current, _)| *current != path) {
            self.end_file()?;
            let file = self.folder.0.disk.create(&path, Access::Buffered);
            let file = file.and_then(|file| {
                (*file_bytes > 0).then(|| file.allocate(*file_bytes)).transpose().map(|_| file)
            });
            self.current = Some((path.clone(), file.map_err(Error::file("create", &path))?));
        }
        let (_, file) = self.current.as_ref().expect("it has just been set");
        let sync_if_due = |()| if offset % SYNC_BYTES == 0 && *offset > 0 { file.sync() } else { Ok(()) };
        file.write_at(bytes, *offset).and_then(sync_if_due).map_err(Error::file("write", &path))
    }

    fn end_file(&mut self) -> Result<(), Error> {
        self.current.take().map_or(Ok(()), |(path, file)| file.sync().map_err(Error::file("sync", &path)))
    }

    /// Drops the entries after the checkpoint, which may never be committed, and tries a start on the rest.
    pub fn finish(mut self, replica: &Replica, meta: &Applied) -> Result<ReceivedSnapshot, Error> {
        self.end_file()?;
        let (Directory { disk, path }, at) = (&self.folder.0, EntryIndex(meta.last_log_id.next_index()));
        self.folder.0.sync()?;
        cut_after(Arc::clone(disk), path, at)?;
        let mut checkpoint = Vec::new();
        let mut store = Store::open(Arc::clone(disk), path, replica.options.clone(), &mut |found| {
            if let Recovered::Checkpoint(state) = found {
                checkpoint = state.to_vec();
            }
            Ok(())
        })?;
        if store.recovery.checkpoint != Some(at)
            || store.journal.last_index() != at
            || !store.recovery.damage.is_empty()
        {
            return Err(Error::Raft(format!(
                "the snapshot at entry {at} is damaged: {:?}",
                store.recovery.damage
            )));
        }
        if replica.has_data() {
            heal_snapshot(replica, &mut store.maintenance, &checkpoint)?;
        }
        Ok(ReceivedSnapshot(self.folder))
    }
}

impl ReceivedSnapshot {
    /// From here on the snapshot counts, and not the files beside it. The store must be closed.
    pub(super) fn install(self, directory: &Directory) -> Result<(), Error> {
        directory.rename(&self.0.0.path, WHOLE)?;
        directory.sync()?;
        finish_installing(directory)
    }
}

/// Each step can be cut short and done again.
pub(super) fn finish_installing(directory: &Directory) -> Result<(), Error> {
    if directory.has(WHOLE)? {
        // The file `format` stays, or a start would refuse the directory as not Leveret's.
        own_files(directory)?.filter(|name| name != "format").try_for_each(|name| directory.remove(&name))?;
        directory.sync()?;
        directory.rename(&directory.path.join(WHOLE), MOVING)?;
        directory.sync()?;
    }
    if directory.has(MOVING)? {
        let moving = directory.folder(MOVING);
        own_files(&moving)?.try_for_each(|name| directory.rename(&moving.path.join(&name), &name))?;
        directory.sync()?;
        moving.remove_all()?;
        directory.sync()?;
    }
    directory.folder(ARRIVING).remove_all()
}

fn own_files(directory: &Directory) -> Result<impl Iterator<Item = String> + use<>, Error> {
    Ok(directory.names()?.into_iter().filter(|name| is_own_file(name)))
}
