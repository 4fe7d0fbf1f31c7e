//! The producer's list. Each line that holds anything becomes an id, is named in a note, or is an error.

mod body;
mod cell;
mod decoration;
mod doubt;
mod error;
mod head;
mod layout;
mod names;
mod notes;
mod rows;
mod text;

use foldhash::{HashMap, HashMapExt};

pub use error::ListError;
use notes::Notes;

#[derive(Clone, Debug, Default)]
pub struct ListOptions {
    /// The name of the column of ids, or its number from 1.
    pub column: Option<String>,
    /// The list has no header or title, whatever its first lines look like.
    pub no_header: bool,
}

#[derive(Debug)]
pub struct List {
    /// Each id, with the line where it first stands.
    pub(crate) lines: HashMap<String, usize>,
    /// Lines that read like a title or a footer. They are ids only if the ledger knows them.
    pub(crate) doubts: Vec<(String, ListError)>,
    notes: Vec<String>,
}

impl List {
    pub fn read(bytes: &[u8], options: &ListOptions) -> Result<Self, ListError> {
        let decoded = text::decode(bytes)?;
        let layout = layout::find(&decoded.text, options)?;
        let mut notes = Notes::default();
        let ids = body::read(&decoded.text, &layout, options, &mut notes)?;
        decoded.check_ids(&ids)?;
        let doubts = if options.no_header { Vec::new() } else { doubt::find(&ids, layout.has_header) };
        let mut lines = HashMap::with_capacity(ids.len());
        for (id, line) in ids {
            match lines.get(&id) {
                Some(&first) => notes.repeat(&id, first, line),
                None => drop(lines.insert(id, line)),
            }
        }
        Ok(Self { lines, doubts, notes: notes.into_sentences() })
    }

    /// How the list was read: which column, which lines were passed over, and which ids are repeated.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }
}
