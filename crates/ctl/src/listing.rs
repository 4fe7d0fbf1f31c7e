//! A `list_` command: one request, and the columns that the user chose from its answer.

use clap::Arg;
use clap::builder::{PossibleValue, PossibleValuesParser};
use serde_json::Value;

use crate::Error;
use crate::call::Call;
use crate::cell::Shape;
use crate::failure::{Failure, IfMissing, Outcome};

pub(crate) struct Listing {
    pub route: &'static str,
    /// The columns that are shown if none is asked for, with spaces between.
    pub usual: &'static str,
    /// The same for columns that show the API's field of the same name as it is.
    pub plain: &'static str,
    /// Other columns: the name, a JSON pointer to the field, and its shape.
    pub shaped: &'static [(&'static str, &'static str, Shape)],
}

impl Listing {
    pub fn parser(&self) -> Arg {
        let mut names: Vec<_> =
            self.plain.split_whitespace().chain(self.shaped.iter().map(|column| column.0)).collect();
        names.sort_unstable();
        // People write "name, messages", which leaves an empty word after the comma.
        let values = names.into_iter().map(PossibleValue::new).chain([PossibleValue::new("").hide(true)]);
        Arg::new("column")
            .num_args(0..)
            .value_delimiter(',')
            .value_parser(PossibleValuesParser::new(values))
            .default_values(self.usual.split_whitespace())
    }

    pub fn run(&self, call: &Call) -> Outcome {
        // Scripts skip the banner by counting its lines, and only this one has two.
        if self.route == "queues/{vhost}" {
            call.printer.remark(&format!(
                "Timeout: {:.1} seconds ...",
                call.timeout.unwrap_or_default().as_secs_f64()
            ))?;
        }
        call.announce()?;
        let columns: Vec<_> = call.words("column").filter(|name| !name.is_empty()).collect();
        let sources: Vec<_> = columns.iter().map(|name| self.source(name)).collect();
        let row = |item: &Value| {
            sources
                .iter()
                .map(|(pointer, shape)| shape.cell(item.pointer(pointer).unwrap_or_default()))
                .collect()
        };
        call.printer.table(&columns, &items(call, self.route)?.iter().map(row).collect::<Vec<_>>())
    }

    fn source(&self, name: &str) -> (String, Shape) {
        let shaped = self.shaped.iter().find(|column| column.0 == name);
        shaped.map_or_else(
            || (format!("/{name}"), Shape::Plain),
            |&(_, pointer, shape)| (pointer.into(), shape),
        )
    }
}

pub(crate) fn items(call: &Call, route: &str) -> Result<Vec<Value>, Failure> {
    match call.get(route).allow_missing()? {
        Some(Value::Array(items)) => Ok(items),
        Some(_) => Err(Error::Answer("expected a list".into()).into()),
        None => Err(call.name_the_missing(route)),
    }
}
