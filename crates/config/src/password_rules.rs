//! `credential_validator`: what a new password must be like.

use crate::value::Value;
use crate::{Error, InvalidValue};

const USUAL_MIN_BYTES: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PasswordRules {
    pub min_bytes: usize,
    /// A regular expression, not yet compiled.
    pub pattern: Option<String>,
}

#[derive(Clone, Copy)]
enum Backend {
    AcceptEverything,
    MinLength,
    Pattern,
}

#[derive(Default)]
pub(crate) struct PasswordRulesDraft {
    /// With the place of its line.
    backend: Option<(Backend, String)>,
    pub min_bytes: Option<usize>,
    pub pattern: Option<String>,
}

impl PasswordRulesDraft {
    pub fn set_backend(&mut self, value: &Value) -> Result<(), InvalidValue> {
        let backend = value.choice(&[
            ("rabbit_credential_validator_accept_everything", Backend::AcceptEverything),
            ("rabbit_credential_validator_min_password_length", Backend::MinLength),
            ("rabbit_credential_validator_password_regexp", Backend::Pattern),
        ])?;
        self.backend = Some((backend, value.place.into()));
        Ok(())
    }

    /// Without a backend, every rule that is given holds.
    pub fn finish(self) -> Result<PasswordRules, Error> {
        let (min_bytes, pattern) = match self.backend {
            None => (self.min_bytes.unwrap_or(0), self.pattern),
            Some((Backend::AcceptEverything, _)) => (0, None),
            Some((Backend::MinLength, _)) => (self.min_bytes.unwrap_or(USUAL_MIN_BYTES), None),
            Some((Backend::Pattern, place)) if self.pattern.is_none() => {
                return Err(Error::new(place, "this backend needs credential_validator.regexp"));
            }
            Some((Backend::Pattern, _)) => (0, self.pattern),
        };
        Ok(PasswordRules { min_bytes, pattern })
    }
}
