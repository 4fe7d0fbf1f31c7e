//! Whether clients' certificates are checked against revocation lists, and where the lists come from.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::value::Value;
use crate::{Error, InvalidValue};

const DEFAULT_HTTP_TIMEOUT_MS: u64 = 5000;
const MAX_HTTP_TIMEOUT_MS: u64 = 60_000;

/// It has at least one source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Revocation {
    pub check: RevocationCheck,
    pub directories: Vec<PathBuf>,
    /// Set if lists are fetched from the addresses that certificates name.
    pub http_timeout_ms: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RevocationCheck {
    /// Each certificate of the chain needs a current list.
    WholeChain,
    /// The client's own certificate needs one.
    Peer,
    /// A certificate is refused only if a list names it.
    BestEffort,
}

#[derive(Default)]
pub(crate) struct RevocationDraft {
    /// The inner `None` is `crl_check = false`.
    check: Option<Option<RevocationCheck>>,
    sources: BTreeMap<String, SourceDraft>,
}

#[derive(Default)]
struct SourceDraft {
    place: String,
    kind: Option<Kind>,
    path: Option<PathBuf>,
    timeout_ms: Option<u64>,
}

#[derive(Clone, Copy)]
enum Kind {
    Directory,
    Http,
}

impl RevocationDraft {
    pub fn set_check(&mut self, value: &Value) -> Result<(), InvalidValue> {
        self.check = Some(match value.boolean() {
            Ok(on) => on.then_some(RevocationCheck::WholeChain),
            Err(_) => value.choice(&[
                ("true", Some(RevocationCheck::WholeChain)),
                ("false", None),
                ("peer", Some(RevocationCheck::Peer)),
                ("best_effort", Some(RevocationCheck::BestEffort)),
            ])?,
        });
        Ok(())
    }

    pub fn set_source(&mut self, value: &Value) -> Result<(), InvalidValue> {
        let source = self.sources.entry(value.name.into()).or_default();
        source.place = value.place.into();
        match value.last_word() {
            "path" => source.path = Some(value.existing_path()?),
            "timeout" => source.timeout_ms = Some(value.integer(1..=MAX_HTTP_TIMEOUT_MS)?),
            _ => source.kind = Some(value.choice(&[("dir", Kind::Directory), ("http", Kind::Http)])?),
        }
        Ok(())
    }

    /// `needs` makes the error for an option that is missing.
    pub fn finish(self, needs: impl Fn(&str) -> Error) -> Result<Option<Revocation>, Error> {
        let check = match (self.check, self.sources.is_empty()) {
            (Some(None), _) | (None, true) => return Ok(None),
            (None, false) => return Err(needs("crl_check, as crl_sources is set")),
            (Some(Some(_)), true) => return Err(needs("crl_sources, as crl_check is set")),
            (Some(Some(check)), false) => check,
        };
        let mut revocation = Revocation { check, directories: Vec::new(), http_timeout_ms: None };
        for SourceDraft { place, kind, path, timeout_ms } in self.sources.into_values() {
            match (kind, path, timeout_ms) {
                (Some(Kind::Directory), Some(path), None) => revocation.directories.push(path),
                (Some(Kind::Http), None, timeout_ms) => {
                    revocation.http_timeout_ms = Some(timeout_ms.unwrap_or(DEFAULT_HTTP_TIMEOUT_MS));
                }
                _ => {
                    let expected = "a source is `dir` with a `.path`, or `http` with an optional `.timeout`";
                    return Err(Error::new(place, expected));
                }
            }
        }
        Ok(Some(revocation))
    }
}
