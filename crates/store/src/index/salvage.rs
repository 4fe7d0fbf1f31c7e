//! Reads what is left of a run, and writes that as a new one.

use super::chain::RunSlot;
use super::row::{Codec, Row, RowId};
use super::writer::Writer;
use crate::directory::{Directory, File};
use crate::disk::Access;
use crate::encoding::Decoder;
use crate::error::{Corruption, Error};
use crate::name::{Name, RunName};
use crate::window::Window;

/// Far above the size of any page, which ends with the row that takes it to about 4 KiB.
const SEARCH_BYTES: u64 = 256 << 10;
/// The size of the flags and the key, which the first row of each key has at least.
const MIN_BYTES_PER_KEY: u64 = 9;

/// The rows of one page, and its size in the file.
type Visit<'a> = dyn FnMut(&[Row<'_>], u64) -> Result<(), Error> + 'a;

impl RunSlot {
    /// Visits each undamaged page in order, and returns what is wrong with the rest.
    pub fn read_pages(self, directory: &Directory, visit: &mut Visit<'_>) -> Result<Vec<Corruption>, Error> {
        let run = match self.load(directory) {
            Ok(run) => run,
            Err(error) => {
                let corruption = error.into_corruption()?;
                if let Some(name) = self.file {
                    search(&directory.open_to_read(Name::Run(name), Access::Buffered)?, visit)?;
                }
                return Ok(vec![corruption]);
            }
        };
        run.file.forget_cache()?;
        let (mut corruptions, mut bytes) = (Vec::new(), Vec::new());
        for page in run.parts.iter().flat_map(|part| (0..).map_while(|number| part.page(number))) {
            let rows = run
                .read_page(page.clone(), &mut bytes)
                .and_then(|()| rows_in(&bytes).ok_or_else(|| run.bad_page(page.start)));
            match rows {
                Ok(rows) => visit(&rows, page.end - page.start)?,
                Err(error) => corruptions.push(error.into_corruption()?),
            }
        }
        Ok(corruptions)
    }

    /// Writes the rows that can be read as a run that takes this one's place in the chain.
    pub fn rewrite(self, directory: &Directory) -> Result<(), Error> {
        let size = self.file.map_or(Ok(0), |name| directory.size_of(Name::Run(name)))?;
        let name = RunName { sequence: directory.next_sequence(), first: self.first, last: self.last };
        let partial = Name::Partial(name.sequence);
        directory.write(partial, Access::Buffered, |file| {
            let mut writer = Writer::new(file, size / MIN_BYTES_PER_KEY);
            self.read_pages(directory, &mut |rows, _| rows.iter().try_for_each(|row| writer.push(*row)))?;
            writer.finish(name)?;
            directory.rename(partial, Name::Run(name))
        })?;
        directory.sync()
    }
}

fn rows_in(page: &[u8]) -> Option<Vec<Row<'_>>> {
    let (mut codec, mut decoder, mut rows) = (Codec::default(), Decoder(page), Vec::new());
    while !decoder.0.is_empty() {
        rows.push(codec.take(&mut decoder)?);
    }
    Some(rows)
}

/// Finds pages without the summaries that list them: a page is rows that rise, and then their checksum.
fn search(file: &File, visit: &mut Visit<'_>) -> Result<(), Error> {
    let (size, mut window) = (file.size()?, Window::default());
    let (mut offset, mut last) = (0, RowId::default());
    while offset < size {
        if window.end() < size.min(offset + SEARCH_BYTES) {
            window.advance(file, offset..offset + 2 * SEARCH_BYTES)?;
        }
        offset += match page_at(window.get(offset..u64::MAX), last) {
            Some((rows, bytes)) => {
                last = rows.last().map_or(last, Row::row_id);
                visit(&rows, bytes)?;
                bytes
            }
            None => 1,
        };
    }
    Ok(())
}

fn page_at(bytes: &[u8], mut last: RowId) -> Option<(Vec<Row<'_>>, u64)> {
    let (mut codec, mut decoder, mut rows) = (Codec::default(), Decoder(bytes), Vec::new());
    let mut checksum = crc32fast::Hasher::new();
    loop {
        let before = decoder.0;
        let row = codec.take_plausible(&mut decoder).filter(|row| row.row_id() >= last)?;
        last = row.row_id();
        rows.push(row);
        checksum.update(&before[..before.len() - decoder.0.len()]);
        if Decoder(decoder.0).u32()? == checksum.clone().finalize() {
            return Some((rows, (bytes.len() - decoder.0.len() + 4) as u64));
        }
    }
}
