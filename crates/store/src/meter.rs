//! Tells the caller how far some long work has got.

/// Is given the bytes that are done, and the bytes in all.
pub type Progress<'a> = &'a mut dyn FnMut(u64, u64);

pub struct Meter<'a> {
    show: Progress<'a>,
    done_bytes: u64,
    total_bytes: u64,
}

impl<'a> Meter<'a> {
    pub fn new(show: Progress<'a>, total_bytes: u64) -> Self {
        show(0, total_bytes);
        Self { show, done_bytes: 0, total_bytes }
    }

    pub fn advance(&mut self, bytes: u64) {
        self.done_bytes += bytes;
        (self.show)(self.done_bytes.min(self.total_bytes), self.total_bytes);
    }
}
