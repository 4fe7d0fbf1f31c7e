//! One simulated file: what reads show, what the disk holds, and the changes that lie between.

use fastrand::Rng;

const SECTOR: usize = 512;

#[derive(Clone, Default)]
pub(super) struct Contents {
    pub visible: Vec<u8>,
    pub durable: Vec<u8>,
    unsynced: Vec<Change>,
}

#[derive(Clone)]
enum Change {
    Write { offset: usize, bytes: Vec<u8> },
    Resize(usize),
}

impl Change {
    fn apply(&self, file: &mut Vec<u8>) {
        match self {
            Self::Write { offset, bytes } => overwrite(file, *offset, bytes),
            Self::Resize(size) => resize(file, *size),
        }
    }

    /// Applies some of the change's sectors, and garbles a few.
    fn tear(&self, file: &mut Vec<u8>, random: &mut Rng) {
        let Self::Write { offset, bytes } = self else {
            if random.bool() {
                self.apply(file);
            }
            return;
        };
        let reached = if random.bool() { bytes.len() } else { random.usize(..=bytes.len()) };
        let lost_in_sixteen = [0, 1, 8][random.usize(..3)];
        let mut done = 0;
        while done < reached {
            let start = offset + done;
            let mut sector = bytes[done..bytes.len().min(done + SECTOR - start % SECTOR)].to_vec();
            done += sector.len();
            if random.u8(..16) < lost_in_sixteen {
                if random.u8(..4) > 0 || file.get(start..start + sector.len()) == Some(&sector) {
                    continue;
                }
                random.fill(&mut sector);
            }
            overwrite(file, start, &sector);
        }
    }
}

fn resize(file: &mut Vec<u8>, size: usize) {
    // `Vec::resize` fills byte by byte in a debug build.
    file.truncate(size);
    file.extend_from_slice(&vec![0; size - file.len()]);
}

fn overwrite(file: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    resize(file, file.len().max(offset + bytes.len()));
    file[offset..offset + bytes.len()].copy_from_slice(bytes);
}

impl Contents {
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        self.change(Change::Write { offset, bytes: bytes.to_vec() });
    }

    pub fn resize(&mut self, size: usize) {
        self.change(Change::Resize(size));
    }

    fn change(&mut self, change: Change) {
        change.apply(&mut self.visible);
        self.unsynced.push(change);
    }

    pub fn sync(&mut self) {
        for change in self.unsynced.drain(..) {
            change.apply(&mut self.durable);
        }
    }

    /// Keeps, drops or tears each unsynced change. Reads still show them all, as Linux's do after a failed
    /// sync.
    pub fn abandon_unsynced(&mut self, random: &mut Rng) {
        let mut changes = std::mem::take(&mut self.unsynced);
        if changes.len() > 1 && random.bool() {
            random.shuffle(&mut changes);
        }
        for change in changes {
            match random.u8(..4) {
                0 => {}
                1 => change.apply(&mut self.durable),
                _ => change.tear(&mut self.durable, random),
            }
        }
    }

    pub fn forget_cache(&mut self) {
        self.visible.clone_from(&self.durable);
        for change in &self.unsynced {
            change.apply(&mut self.visible);
        }
    }
}
