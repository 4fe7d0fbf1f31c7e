//! The figures of a run, as text and as JSON.

use std::fmt;

use anyhow::Result;
use serde_json::{Map, Value};

use crate::workloads::Workload;

struct Figure {
    key: String,
    /// The words after the number in the text.
    label: String,
    value: f64,
}

#[derive(Default)]
pub struct Report(Vec<Figure>);

impl Report {
    /// A figure that is not known is left out.
    pub fn with(mut self, key: &str, label: &str, value: impl Into<Option<f64>>) -> Self {
        let known = value.into().filter(|value| value.is_finite());
        self.0.extend(known.map(|value| Figure { key: key.into(), label: label.into(), value }));
        self
    }

    pub fn with_verified(self, messages: u64) -> Self {
        self.with(
            "verified",
            "deliveries checked: none lost, duplicated, corrupted or reordered",
            messages as f64,
        )
    }

    pub fn with_all(mut self, figures: Self) -> Self {
        self.0.extend(figures.0);
        self
    }

    pub fn only(mut self, key: &str) -> Self {
        self.0.retain(|figure| figure.key == key);
        self
    }

    /// Adds the figures of one phase of a run, under the phase's name.
    pub fn with_phase(self, phase: &str, figures: Self) -> Self {
        figures.0.into_iter().fold(self, |report, Figure { key, label, value }| {
            report.with(&format!("{phase}_{key}"), &format!("{label} ({phase})"), value)
        })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|figure| writeln!(out, "{:>13}  {}", readable(figure.value), figure.label))
    }
}

/// One line, with the figures or with an `error`.
pub fn json(workload: Workload, outcome: &Result<Report>) -> String {
    let number = |value: f64| if value.fract() == 0.0 { Value::from(value as i64) } else { value.into() };
    let mut object: Map<_, _> = match outcome {
        Ok(report) => report.0.iter().map(|figure| (figure.key.clone(), number(figure.value))).collect(),
        Err(error) => [("error".into(), format!("{error:#}").into())].into_iter().collect(),
    };
    object.insert("workload".into(), workload.to_string().into());
    format!("{}\n", Value::Object(object))
}

/// Whole and large numbers with their thousands marked, and the rest to two decimals.
pub fn readable(value: f64) -> String {
    if value < 0.0 || (value < 100.0 && value.fract() != 0.0) {
        return format!("{value:.2}");
    }
    let mut digits = format!("{value:.0}");
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_readable() {
        let texts = [0.0, 0.126, 42.0, 999.4, 1000.0, 123_456.7, 1_234_567.0].map(readable);
        assert_eq!(texts, ["0", "0.13", "42", "999", "1,000", "123,457", "1,234,567"]);
    }

    #[test]
    fn json_names_phases_and_leaves_out_what_is_unknown() {
        let fill = Report::default().with("rate", "", 2.5).with("a", "", None).with("b", "", f64::NAN);
        let report = Report::default().with_phase("fill", fill).with_verified(7);
        let parsed: Value = json(Workload::Backlog, &Ok(report)).parse().unwrap();
        assert_eq!(parsed, serde_json::json!({"fill_rate": 2.5, "verified": 7, "workload": "backlog"}));
    }
}
