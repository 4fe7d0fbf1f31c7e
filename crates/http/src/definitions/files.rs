//! The definitions that are imported at every start.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use leveret_server::Handle;
use tracing::info;

use super::{Document, import};
use crate::body::DEFINITIONS_BYTES;
use crate::{Error, json};

/// Imports a JSON file, or the `*.json` files of a directory in the order of their names, as one whole.
pub(crate) async fn load_definitions(handle: &Handle, path: &Path) -> Result<(), Error> {
    let blame = |error: Error, path: &Path| {
        error.within(format_args!("cannot import the definitions in {}", path.display()))
    };
    let files = files(path).map_err(|cause| blame(Error::bad_request(cause), path))?;
    let documents = files.iter().map(|file| read(file).map_err(|error| blame(error, file)));
    import(handle, documents.collect::<Result<_, _>>()?, None).await.map_err(|error| blame(error, path))?;
    info!(path = %path.display(), files = files.len(), "definitions imported");
    Ok(())
}

fn files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !fs::metadata(path)?.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| {
        // Editors and macOS leave hidden files with the same ending.
        let is_hidden = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        !is_hidden && file.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"))
    });
    files.sort();
    if files.is_empty() { Err(io::Error::other("it holds no .json file")) } else { Ok(files) }
}

fn read(path: &Path) -> Result<Document, Error> {
    let mut bytes = Vec::new();
    let file = File::open(path).map_err(Error::bad_request)?;
    if file.take(DEFINITIONS_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(Error::bad_request)?
        > DEFINITIONS_BYTES
    {
        return Err(Error::bad_request(format_args!("it is larger than {DEFINITIONS_BYTES} bytes")));
    }
    json::parse(&bytes)
}
