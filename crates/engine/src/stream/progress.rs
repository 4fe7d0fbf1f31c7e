//! How far a named consumer has got with its acks. The stream stores the first offset that is not done.

use roaring::RoaringTreemap;

use super::log::Log;
use super::scan::{Found, Place, Scan, Wanted};
use crate::runtime::Context;

/// It belongs to the name, so that a consumer goes on where the one before it stopped.
#[derive(Debug, Default)]
pub(crate) struct Progress {
    scan: Scan,
    unacked: RoaringTreemap,
    requeued: RoaringTreemap,
}

impl Progress {
    /// Starts at `place`. What lies between that and a delivery that is still held comes again.
    pub fn start_at(&mut self, place: Place) {
        let held_end = self.unacked.max().map(|last| last + 1).filter(|&end| end > place.offset);
        self.scan = Scan::new(held_end.map_or(place, Place::at));
        self.requeued.insert_range(place.offset..self.scan.place.offset);
        self.requeued -= &self.unacked;
    }

    pub fn scan(&self) -> &Scan {
        &self.scan
    }

    pub fn holds_any(&self) -> bool {
        !self.unacked.is_empty()
    }

    /// `None` while it looks for the chunk of a time.
    pub fn first_open(&self) -> Option<u64> {
        let open = self.unacked.min().into_iter().chain(self.requeued.min());
        self.scan.place.is_exact().then(|| open.fold(self.scan.place.offset, u64::min))
    }

    /// Also says whether the slice has been delivered before.
    pub fn next(&mut self, log: &Log, cx: &mut Context, wanted: Wanted<'_>) -> (Found, bool) {
        let Some(first) = self.requeued.min() else { return (self.scan.next(log, cx, wanted), false) };
        let in_a_row = self.requeued.iter().zip(first..).take_while(|(offset, next)| offset == next);
        let end_offset = first + in_a_row.take(wanted.max_count.unwrap_or(1) as usize).count() as u64;
        let mut again = Scan::new(Place::at(first));
        let found = again.next(log, cx, Wanted { end_offset, ..wanted });
        self.scan.missed += again.missed;
        // The scan has not looked at the requeued offsets beyond `end_offset`, unless they have left the stream.
        let kept_from = log.index().chunk_from(first).map_or(u64::MAX, |chunk| chunk.first_offset);
        self.requeued.remove_range(..again.place.offset.min(end_offset).max(kept_from));
        (if let Found::End = found { Found::Nothing } else { found }, true)
    }

    pub fn hold(&mut self, first_offset: u64, count: u32) {
        self.unacked.insert_range(first_offset..first_offset + u64::from(count));
    }

    pub fn settle(&mut self, offset: u64, is_requeued: bool) {
        if self.unacked.remove(offset) && is_requeued {
            self.requeued.insert(offset);
        }
    }
}
