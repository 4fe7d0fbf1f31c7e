//! Exporting and importing definitions.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};

use super::policies::FORCE;
use crate::call::Call;
use crate::client::parse_answer;
use crate::command::Action::Run;
use crate::command::Argument::{self, Optional, Required, Setting};
use crate::command::Command;
use crate::failure::{Exit, Failure, Outcome};
use crate::text::plain;
use crate::{Method, printable};

const FORMAT: Argument = Setting("format", "json", "Only json");
const MAX_FILE_BYTES: u64 = 64 << 20;

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "export_definitions",
        about: "Write accounts, policies and topology to a JSON file, or to standard output for `-`",
        takes: &[Required("file"), FORMAT],
        banner: "",
        action: Run(export),
    },
    Command {
        name: "import_definitions",
        about: "Apply a JSON file of definitions, or standard input, wholly or not at all",
        takes: &[Optional("file"), FORMAT, FORCE],
        banner: "",
        action: Run(import),
    },
];

/// `None` stands for standard input or output.
fn path<'a>(call: &Call<'a>) -> Result<Option<&'a str>, Failure> {
    if !call.word("format").eq_ignore_ascii_case("json") {
        return Err(Failure::usage("the only format of definitions is json"));
    }
    Ok(call.optional("file").filter(|path| *path != "-"))
}

fn export(call: &Call) -> Outcome {
    let fetch = || call.client.send_bytes(Method::GET, &call.route("definitions"), &[]);
    let Some(path) = path(call)? else {
        return io::stdout().write_all(&[&fetch()?[..], b"\n"].concat()).map_err(Failure::of_output);
    };
    call.printer.remark(&format!("Exporting definitions in JSON to a file at \"{path}\" ..."))?;
    save(path, &fetch()?).map_err(|cause| Failure::new(Exit::Io, format!("cannot write {path}: {cause}")))
}

/// The definitions hold password hashes, so the file is for its owner alone.
fn save(path: &str, definitions: &[u8]) -> io::Result<()> {
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    let is_regular = file.metadata()?.is_file();
    if is_regular {
        // A file that exists keeps its mode. Only its owner can change that, and has then chosen it.
        _ = file.set_permissions(PermissionsExt::from_mode(0o600));
    }
    file.write_all(definitions)?;
    if is_regular { file.sync_all() } else { Ok(()) }
}

fn import(call: &Call) -> Outcome {
    let (source, definitions) = match path(call)? {
        Some(path) => (format!("a file at \"{path}\""), File::open(path).and_then(read)),
        None => ("standard input".to_owned(), read(io::stdin())),
    };
    let definitions =
        definitions.map_err(|cause| Failure::new(Exit::Data, format!("cannot read {source}: {cause}")))?;
    call.printer.remark(&format!("Importing definitions in JSON from {source} ..."))?;
    let route =
        call.route("definitions").query("remarks", "true").query("force", &call.switch("force").to_string());
    let answer = parse_answer(&call.client.send_bytes(Method::POST, &route, &definitions)?)?;
    for (field, label) in [("skipped", "Not imported"), ("remarks", "Note")] {
        for sentence in answer[field].as_array().into_iter().flatten() {
            let _ = writeln!(io::stderr(), "{label}: {}", printable(&plain(sentence)));
        }
    }
    call.printer.remark("Successfully imported the definitions")
}

fn read(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is over {} MiB", MAX_FILE_BYTES >> 20)));
    }
    Ok(bytes)
}
