//! The query string, and the parameters that the API knows in it.

use std::str::FromStr;

use crate::Error;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Parameter {
    pub name: &'static str,
    /// A JSON Schema type.
    pub kind: &'static str,
    pub description: &'static str,
}

impl Parameter {
    pub const fn flag(name: &'static str, description: &'static str) -> Self {
        Self { name, kind: "boolean", description }
    }

    pub const fn number(name: &'static str, description: &'static str) -> Self {
        Self { name, kind: "integer", description }
    }

    pub const fn text(name: &'static str, description: &'static str) -> Self {
        Self { name, kind: "string", description }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Query(Vec<(String, String)>);

impl Query {
    pub fn parse(query: &str) -> Self {
        Self(form_urlencoded::parse(query.as_bytes()).into_owned().collect())
    }

    /// An empty value, as a form sends for a field left blank, counts as absent.
    pub fn text(&self, parameter: Parameter) -> Option<&str> {
        let (_, value) = self.0.iter().find(|(name, value)| name == parameter.name && !value.is_empty())?;
        Some(value)
    }

    /// The parameters whose names begin so, in any case.
    pub fn beginning_with(&self, prefix: &str) -> Self {
        Self(
            self.0
                .iter()
                .filter(|(name, _)| name.to_ascii_lowercase().starts_with(prefix))
                .cloned()
                .collect(),
        )
    }

    /// For where a parameter that is mistyped, blank or given twice would widen what a request removes.
    pub fn allow_only(&self, known: &[Parameter]) -> Result<(), Error> {
        self.0.iter().enumerate().try_for_each(|(index, (name, value))| {
            let fault = if known.iter().all(|parameter| parameter.name != name) {
                "is not known here"
            } else if value.is_empty() {
                "is empty"
            } else if self.0[..index].iter().any(|(earlier, _)| earlier == name) {
                "is given twice"
            } else {
                return Ok(());
            };
            Err(Error::bad_request(format_args!("the query parameter '{name}' {fault}")))
        })
    }

    /// A mistyped `if-empty` must not delete a queue, so only `true` and `false` will do.
    pub fn flag(&self, parameter: Parameter) -> Result<bool, Error> {
        Ok(self.parsed(parameter, "true or false")?.unwrap_or(false))
    }

    pub fn number(&self, parameter: Parameter) -> Result<Option<u32>, Error> {
        self.parsed(parameter, "a whole number")
    }

    pub fn parsed<T: FromStr>(&self, parameter: Parameter, expected: &str) -> Result<Option<T>, Error> {
        let parse = |text: &str| {
            let refusal = |_| Error::bad_request(format_args!("{} must be {expected}", parameter.name));
            text.to_ascii_lowercase().parse().map_err(refusal)
        };
        self.text(parameter).map(parse).transpose()
    }
}
