//! `leveret export` and `import`. Neither holds more than a little of the file in memory.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};
use std::os::unix::fs::OpenOptionsExt;

use super::progress::Progress;
use super::selection::{Conditions, Source};
use super::tally::{Action, Tally};
use super::wording::counted;
use super::{Options, Verdict, note};
use crate::Route;
use crate::failure::{Exit, Failure, IfMissing};

const STANDARD_STREAM: &str = "-";

#[derive(clap::Args)]
pub struct Export {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    conditions: Conditions,
    /// The file to write, which must not exist [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub struct Import {
    /// The queue that is to get the messages
    queue: String,
    /// JSON Lines, as `leveret export` writes them. `-` is standard input
    file: String,
    /// Check the file, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    options: Options,
}

pub(super) fn unreadable(path: &str, cause: &io::Error) -> Failure {
    Failure::new(Exit::Data, format!("cannot read {path}: {cause}"))
}

pub(super) fn open(path: &str) -> Result<Box<dyn Read>, Failure> {
    match path {
        STANDARD_STREAM => Ok(Box::new(io::stdin())),
        _ => Ok(Box::new(File::open(path).map_err(|cause| unreadable(path, &cause))?)),
    }
}

/// Returns how many lines the download had. A file is on disk by then, since its messages may be deleted next. One
/// that is not whole is removed.
pub(super) fn save<R: Read>(
    path: Option<&str>,
    download: impl FnOnce() -> Result<R, Failure>,
) -> Result<u64, Failure> {
    let cut_short =
        |cause: io::Error| Failure::new(Exit::Data, format!("the export is not complete: {cause}"));
    let Some(path) = path.filter(|path| *path != STANDARD_STREAM) else {
        return copy_lines(download()?, io::stdout().lock(), None).map_err(|cause| match cause.kind() {
            ErrorKind::BrokenPipe => {
                Failure::new(Exit::OutputClosed, "the export is not complete: its reader has gone")
            }
            _ => cut_short(cause),
        });
    };
    let file = File::options().write(true).create_new(true).mode(0o600).open(path);
    let file = file.map_err(|cause| Failure::new(Exit::Data, format!("cannot create {path}: {cause}")))?;
    let write = |download| {
        let count = copy_lines(download, &file, Some(Progress::new("writing")))?;
        file.sync_all().map(|()| count)
    };
    download()
        .and_then(|download| write(download).map_err(cut_short))
        .inspect_err(|_| _ = fs::remove_file(path))
}

fn copy_lines(from: impl Read, to: impl Write, mut progress: Option<Progress>) -> io::Result<u64> {
    let (mut from, mut to, mut line, mut count) = (BufReader::new(from), BufWriter::new(to), Vec::new(), 0);
    while from.read_until(b'\n', &mut line)? > 0 {
        to.write_all(&line)?;
        line.clear();
        count += 1;
        progress.iter_mut().for_each(|progress| progress.show(count, None));
    }
    to.flush().map(|()| count)
}

pub(super) fn export(Export { source, conditions, output, options }: &Export) -> Result<Verdict, Failure> {
    let (route, request) = (source.route(options, &["messages", "export"]), conditions.fields()?.into());
    let count = save(output.as_deref(), || {
        let download = options.client(None)?.download(&route, &request);
        download.if_missing(Exit::Data, options.no_such(source.kind(), source.name()))
    })?;
    note(&format!("exported {} from \"{}\"", counted(count, "message"), source.name()));
    Ok(if count == 0 && !(conditions.id.is_empty() && conditions.cursor.is_empty()) {
        Verdict::No
    } else {
        Verdict::Yes
    })
}

/// Counts what is read of a file, and keeps an error of the file apart from those of the network.
struct Upload {
    file: Box<dyn Read>,
    progress: Progress,
    sent_bytes: u64,
    total_bytes: Option<u64>,
    error: Option<io::Error>,
}

impl Read for Upload {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length =
            self.file.read(buffer).map_err(|cause| io::Error::from(self.error.insert(cause).kind()))?;
        self.sent_bytes += length as u64;
        self.progress.show(self.sent_bytes, self.total_bytes);
        Ok(length)
    }
}

pub(super) fn import(Import { queue, file, dry_run, options }: &Import) -> Result<Verdict, Failure> {
    let route = Route::new(["queues", &options.vhost, queue, "messages", "import"])
        .query("dry_run", &dry_run.to_string());
    let (progress, total_bytes) =
        (Progress::new("sending bytes"), fs::metadata(file).ok().map(|it| it.len()));
    let mut upload = Upload { file: open(file)?, progress, sent_bytes: 0, total_bytes, error: None };
    let answer = options.client(None)?.upload(&route, &mut upload);
    upload.error.take().map_or(Ok(()), |cause| Err(unreadable(file, &cause)))?;
    drop(upload);
    let answer = answer.if_missing(Exit::Data, options.no_such("queue", queue))?;
    Ok(Tally::report(&answer, Action::Import, queue, options)?.verdict())
}
