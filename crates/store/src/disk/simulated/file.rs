//! An open file of the simulated disk.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Mutex, MutexGuard};

use super::machine::{Inode, Machine};
use crate::buffer::BLOCK;
use crate::disk::{Access, DiskFile};

pub(super) struct SimulatedFile {
    pub machine: Arc<Mutex<Machine>>,
    pub inode: Inode,
    pub boot: u64,
    pub access: Access,
    pub has_pinned: AtomicBool,
}

impl SimulatedFile {
    fn machine(&self) -> io::Result<MutexGuard<'_, Machine>> {
        let machine = Machine::enter(&self.machine);
        if machine.boot != self.boot {
            return Err(io::Error::other("the file was opened before the simulated power cut"));
        }
        Ok(machine)
    }

    fn check_alignment(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let aligned = (bytes.as_ptr().addr() as u64 | bytes.len() as u64 | offset).is_multiple_of(BLOCK);
        if self.access == Access::Direct && !aligned {
            return Err(ErrorKind::InvalidInput.into());
        }
        Ok(())
    }
}

impl DiskFile for SimulatedFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.check_alignment(buffer, offset)?;
        let mut machine = self.machine()?;
        machine.operate()?;
        let rest = machine.contents(self.inode).visible.get(offset as usize..).unwrap_or_default();
        let count = rest.len().min(buffer.len());
        buffer[..count].copy_from_slice(&rest[..count]);
        machine.bytes_read += count as u64;
        Ok(count)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.check_alignment(bytes, offset)?;
        let offset = offset as usize;
        let mut machine = self.machine()?;
        let was_stopped = machine.is_stopped();
        let mut result = machine.operate();
        let mut count = machine.room_for(self.inode, offset + bytes.len()).saturating_sub(offset);
        if result.is_err() {
            count = if was_stopped { 0 } else { machine.random.u64(..=count as u64) as usize };
        } else if count < bytes.len() {
            result = Err(ErrorKind::StorageFull.into());
        }
        if count > 0 {
            machine.contents(self.inode).write(offset, &bytes[..count]);
            machine.written.iter_mut().for_each(|written| written.extend_from_slice(&bytes[..count]));
        }
        result
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        let mut machine = self.machine()?;
        machine.operate()?;
        let room = machine.room_for(self.inode, size as usize);
        machine.contents(self.inode).resize(room);
        if room < size as usize { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn size(&self) -> io::Result<u64> {
        let mut machine = self.machine()?;
        machine.operate()?;
        Ok(machine.contents(self.inode).visible.len() as u64)
    }

    fn sync(&self) -> io::Result<()> {
        let mut machine = self.machine()?;
        let result = machine.operate();
        let mut random = machine.random.fork();
        match result {
            Ok(()) if machine.ignores_file_syncs => {}
            Ok(()) => machine.contents(self.inode).sync(),
            Err(_) if machine.is_stopped() => {}
            Err(_) => machine.contents(self.inode).abandon_unsynced(&mut random),
        }
        result
    }

    fn forget_cache(&self) -> io::Result<()> {
        let mut machine = self.machine()?;
        machine.operate()?;
        machine.contents(self.inode).forget_cache();
        Ok(())
    }

    fn pin(&self) -> io::Result<()> {
        *self.machine.lock().pins.entry(self.inode).or_default() +=
            usize::from(!self.has_pinned.swap(true, Ordering::Relaxed));
        Ok(())
    }

    fn try_block_pins(&self) -> io::Result<bool> {
        Ok(!self.machine.lock().pins.contains_key(&self.inode))
    }
}

fn count_down(counts: &mut BTreeMap<Inode, usize>, inode: Inode) {
    if let Some(count @ 2..) = counts.remove(&inode) {
        counts.insert(inode, count - 1);
    }
}

impl Drop for SimulatedFile {
    fn drop(&mut self) {
        let mut machine = self.machine.lock();
        if machine.boot == self.boot {
            count_down(&mut machine.open, self.inode);
            if *self.has_pinned.get_mut() {
                count_down(&mut machine.pins, self.inode);
            }
        }
    }
}
