//! The console's files, which a browser runs as they are. They know the broker only by its HTTP API.
//!
//! A release build has them in the binary. A debug build reads them from `web/`, so an edit needs no build.

use std::borrow::Cow;

use rust_embed::Embed;

/// No inline script or style, nothing from elsewhere, no frame around it, and no text parsed as HTML.
pub const SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const MEDIA_TYPES: [(&str, &str); 4] = [
    (".html", "text/html; charset=utf-8"),
    (".js", "text/javascript; charset=utf-8"),
    (".css", "text/css; charset=utf-8"),
    (".svg", "image/svg+xml"),
];

#[derive(Embed)]
#[folder = "web"]
struct Web;

pub struct File {
    pub media_type: &'static str,
    pub bytes: Cow<'static, [u8]>,
    /// SHA-256 of the bytes.
    pub digest: [u8; 32],
}

pub fn file(path: &str) -> Option<File> {
    let (_, media_type) = MEDIA_TYPES.into_iter().find(|(ending, _)| path.ends_with(ending))?;
    Web::get(path).map(|file| File { media_type, digest: file.metadata.sha256_hash(), bytes: file.data })
}
