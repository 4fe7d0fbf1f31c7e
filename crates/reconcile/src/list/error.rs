//! Why a list cannot be read with certainty. Each message gives the cause and what to do.
//! It names options without dashes, as they are also parameters of the HTTP API.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ListError {
    #[error("this is a workbook (xlsx, xls, ods) or a zip archive, not text. Save the sheet as CSV")]
    Workbook,
    #[error("line {line} is not valid {encoding} text. Save the list as CSV in UTF-8")]
    Encoding { line: usize, encoding: &'static str },
    #[error(
        "line {0} holds a zero byte: the file is binary, or UTF-16 without a byte-order mark. Save the \
         list as CSV in UTF-8"
    )]
    Binary(usize),
    #[error("line {line}: this is {what}. Give one id a line, or CSV")]
    OtherFormat { line: usize, what: &'static str },
    #[error("the list is empty: it holds no ids")]
    Empty,
    #[error("the list holds no ids: it is empty below the header on line {0}")]
    OnlyHeader(usize),
    #[error("line {0}: a quote opens and is not closed where its field ends, which would hide later rows")]
    OpenQuote(usize),
    #[error(
        "line {line} has several columns, and it is not clear which holds the message ids: {columns}. Give \
         its name or number in the option `column`"
    )]
    WhichColumn { line: usize, columns: String },
    #[error("there is no column \"{wanted}\". Line {line} has: {columns}")]
    NoSuchColumn { wanted: String, line: usize, columns: String },
    #[error(
        "line {line} has {found} column(s) where line {model} has {expected}: \"{text}\". Complete or \
         remove the row, or put quotes round a value that holds the separator"
    )]
    Ragged { line: usize, found: usize, model: usize, expected: usize, text: String },
    #[error("line {line} has an empty id: \"{text}\". Fill it in or remove the row")]
    EmptyId { line: usize, text: String },
    #[error("line {line}: \"{text}\" {cause}")]
    NotAnId { line: usize, text: String, cause: &'static str },
    #[error(
        "line {line}, \"{text}\", looks like a header, but has ids above it. Move it to the top, or set \
         the option `no-header` if it is an id"
    )]
    LateHeader { line: usize, text: String },
    #[error("line {line} says that there are {stated} rows, but {found} with an id stand above it")]
    RowCount { line: usize, stated: usize, found: usize },
    #[error(
        "line {line}, \"{text}\", is unlike the ids below it and is not in the ledger, so it may be a header \
         or a title. Name a header in the option `column`, remove a title, or set `no-header` if it is an id"
    )]
    MaybeHeader { line: usize, text: String },
    #[error(
        "line {line}, \"{text}\", is unlike the ids above it and is not in the ledger, so it may be a footer. \
         Remove it, or move it up among the others if it is an id"
    )]
    MaybeFooter { line: usize, text: String },
}

/// Enough of a line to recognise it.
pub(super) fn excerpt(text: &str) -> String {
    let text = text.trim();
    text.char_indices().nth(60).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
