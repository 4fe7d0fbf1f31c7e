//! Reads several runs as one, in order, holding one page of each.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;

use super::row::{Codec, Row, RowId};
use super::run::Run;
use crate::encoding::Decoder;
use crate::error::Error;

/// Visits the rows of `runs`, or only those of `scope`, in the order of their ids. Returns false if `visit`
/// did.
pub fn walk<'a>(
    runs: impl Iterator<Item = &'a Run>,
    scope: Option<u64>,
    mut visit: impl FnMut(Row<'_>) -> Result<bool, Error>,
) -> Result<bool, Error> {
    let mut cursors: Vec<_> = runs.map(Cursor::new).collect();
    let mut heads = BinaryHeap::new();
    for (number, cursor) in cursors.iter_mut().enumerate() {
        heads.extend(cursor.advance(scope)?.map(|row_id| Reverse((row_id, number))));
    }
    while let Some(mut head) = heads.peek_mut() {
        let Reverse((row_id @ (key, row_scope, owner), number)) = *head;
        let cursor = &mut cursors[number];
        let value = &cursor.rows[cursor.value.clone()];
        if !visit(Row { key, scope: row_scope, owner, until: cursor.until, value })? {
            return Ok(false);
        }
        match cursor.advance(scope)? {
            Some(next) if next == row_id => {}
            Some(next) => *head = Reverse((next, number)),
            None => _ = PeekMut::pop(head),
        }
    }
    Ok(true)
}

struct Cursor<'a> {
    run: &'a Run,
    part: usize,
    next_page: usize,
    page_offset: u64,
    rows: Vec<u8>,
    codec: Codec,
    until: Option<u64>,
    /// Where the current row's value lies in `rows`. The next row follows it.
    value: Range<usize>,
}

impl<'a> Cursor<'a> {
    fn new(run: &'a Run) -> Self {
        let (rows, codec) = (Vec::new(), Codec::default());
        Self { run, part: 0, next_page: 0, page_offset: 0, rows, codec, until: None, value: 0..0 }
    }

    #[inline(always)]
    fn advance(&mut self, scope: Option<u64>) -> Result<Option<RowId>, Error> {
        loop {
            if self.value.end == self.rows.len() && !self.load_next_page()? {
                return Ok(None);
            }
            let mut decoder = Decoder(&self.rows[self.value.end..]);
            let row = self.codec.take(&mut decoder).ok_or_else(|| self.run.bad_page(self.page_offset))?;
            let end = self.rows.len() - decoder.0.len();
            (self.until, self.value) = (row.until, end - row.value.len()..end);
            if scope.is_none_or(|scope| scope == row.scope) {
                return Ok(Some(row.row_id()));
            }
        }
    }

    fn load_next_page(&mut self) -> Result<bool, Error> {
        while let Some(part) = self.run.parts.get(self.part) {
            if let Some(page) = part.page(self.next_page) {
                (self.page_offset, self.codec, self.value) = (page.start, Codec::default(), 0..0);
                self.next_page += 1;
                self.run.read_page(page, &mut self.rows)?;
                return Ok(true);
            }
            (self.part, self.next_page) = (self.part + 1, 0);
        }
        Ok(false)
    }
}
