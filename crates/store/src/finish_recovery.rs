//! Makes the disk agree with what replay found, before anything new is written. Each step can be cut short
//! and done again.

use std::ops::Range;

use crate::buffer::{AlignedBuffer, BLOCK, round_down, round_up};
use crate::directory::{Directory, File};
use crate::disk::Access;
use crate::error::Error;
use crate::recovery::Recovery;
use crate::replay::{Tail, Torn};
use crate::spares::write_zeros;
use crate::window::Window;

const COPY_BYTES: u64 = 1 << 20;

pub fn finish_recovery(directory: &Directory, tail: &Tail, recovery: &mut Recovery) -> Result<(), Error> {
    // The last run may have died between a write and its sync, and the next header will call that synced.
    if let Some(segment) = &tail.end.segment {
        // Linux marks pages clean when their sync fails; only a new write sends them to the disk.
        if directory.access == Access::Buffered {
            copy(&segment.file, tail.last_write.clone(), &segment.file, tail.last_write.start)?;
        }
        segment.file.sync()?;
    }
    for torn in &tail.torn {
        let file = directory.open(torn.segment, directory.access)?;
        set_aside(directory, &file, torn, recovery)?;
        erase(&file, torn.first_header..torn.bytes.end)?;
    }
    Ok(())
}

fn set_aside(
    directory: &Directory,
    segment: &File,
    torn: &Torn,
    recovery: &mut Recovery,
) -> Result<(), Error> {
    let name = format!("torn-{}-{}", torn.segment, torn.bytes.start);
    let written = directory.write(&name, Access::Buffered, |file| {
        copy(segment, torn.bytes.clone(), &file, 0)?;
        file.sync()
    });
    recovery.torn_bytes += torn.bytes.end - torn.bytes.start;
    match written {
        Ok(()) => recovery.torn_files.push(directory.path_of(&name)),
        // A full disk is a likely cause of the torn write, and must not also stop the start.
        Err(error) if error.is_disk_full() => {
            recovery.damage.push(format!("a torn tail was not kept: {error}"))
        }
        Err(error) => return Err(error),
    }
    directory.sync()
}

/// An entry that was left whole behind a torn one would otherwise come back once the gap is filled.
fn erase(file: &File, bytes: Range<u64>) -> Result<(), Error> {
    let (start, end) = (round_down(bytes.start), round_up(bytes.end));
    let mut block = AlignedBuffer::zeroed(BLOCK as usize);
    file.read_at(&mut block, start)?;
    block[(bytes.start - start) as usize..].fill(0);
    file.write_at(&block, start)?;
    write_zeros(file, start + BLOCK, end)?;
    file.sync()
}

pub fn copy(from: &File, bytes: Range<u64>, to: &File, target: u64) -> Result<(), Error> {
    let mut window = Window::default();
    for start in bytes.clone().step_by(COPY_BYTES as usize) {
        let chunk = start..bytes.end.min(start + COPY_BYTES);
        window.load(from, chunk.clone())?;
        to.write_at(window.get(chunk), target + (start - bytes.start))?;
    }
    Ok(())
}
