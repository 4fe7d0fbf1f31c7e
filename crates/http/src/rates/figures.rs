//! Numbers with their rates and samples, as RabbitMQ shows them: `publish` beside `publish_details`.

use std::borrow::Cow;

use leveret_model::Time;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Map, json};

use super::history::History;
use super::{Measure, Subject};
use crate::query::{Parameter, Query};
use crate::{Api, Error};

/// For one figure of all the objects in an answer together.
const MOST_SAMPLES: usize = 20_000;
const AGE: &str = "Adds samples that go back this many seconds.";
const STEP: &str = "The seconds between those samples.";
const DISABLE_STATS: Parameter = Parameter::flag("disable_stats", "Leaves out rates and `message_stats`.");

/// Each family of figures has two query parameters that ask for samples.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Family {
    Lengths,
    Messages,
    Data,
    Node,
}

/// In the order of `Family`.
pub(crate) const PARAMETERS: [Parameter; 9] = [
    Parameter::number("lengths_age", AGE),
    Parameter::number("lengths_incr", STEP),
    Parameter::number("msg_rates_age", AGE),
    Parameter::number("msg_rates_incr", STEP),
    Parameter::number("data_rates_age", AGE),
    Parameter::number("data_rates_incr", STEP),
    Parameter::number("node_stats_age", AGE),
    Parameter::number("node_stats_incr", STEP),
    DISABLE_STATS,
];

#[derive(Clone, Copy, Debug)]
struct Range {
    count: usize,
    step_ms: u64,
}

impl Range {
    fn asked(query: &Query, [age, step]: [Parameter; 2], objects: usize) -> Result<Option<Self>, Error> {
        let Some(age_seconds) = query.number(age)? else { return Ok(None) };
        let step_seconds = query.number(step)?.unwrap_or(super::INTERVAL_SECONDS);
        let steps = age_seconds.checked_div(step_seconds);
        let count = steps.ok_or_else(|| Error::bad_request(format_args!("{} is 0", step.name)))? as usize + 1;
        if count.saturating_mul(objects) > MOST_SAMPLES {
            return Err(Error::bad_request(format_args!(
                "{} asks for more than {MOST_SAMPLES} samples",
                age.name
            )));
        }
        Ok(Some(Self { count, step_ms: u64::from(step_seconds) * 1000 }))
    }
}

#[derive(Clone, Debug, Default, serde::Serialize, JsonSchema)]
pub(crate) struct Details {
    /// For each second, between the two newest samples.
    pub rate: f64,
    #[serde(flatten)]
    pub past: Option<Box<Past>>,
}

#[derive(Clone, Debug, serde::Serialize, JsonSchema)]
pub(crate) struct Past {
    /// Newest first.
    pub samples: Vec<Sample>,
    pub avg: f64,
    pub avg_rate: f64,
}

#[derive(Clone, Copy, Debug, serde::Serialize, JsonSchema)]
pub(crate) struct Sample {
    pub sample: u64,
    /// In milliseconds since the Unix epoch.
    pub timestamp: u64,
}

/// Exact numbers, and what the history says of each.
#[derive(Clone, Debug)]
pub(crate) struct Figures<M> {
    pub now: M,
    /// In the order of the measure's names. Empty if statistics are not wanted.
    pub details: Vec<Details>,
}

/// Adds the history to numbers, as far as one request asks for it.
pub(crate) struct Rates {
    api: Api,
    ranges: Vec<Option<Range>>,
    disabled: bool,
}

impl Rates {
    /// For an answer about this many objects.
    pub fn new(api: &Api, query: &Query, objects: usize) -> Result<Self, Error> {
        let ranges = PARAMETERS.as_chunks().0.iter().map(|&pair| Range::asked(query, pair, objects));
        Ok(Self {
            api: api.clone(),
            ranges: ranges.collect::<Result<_, _>>()?,
            disabled: query.flag(DISABLE_STATS)?,
        })
    }

    /// For a sum, `subjects` are its parts.
    pub fn of<M: Measure>(&self, subjects: &[Subject], now: impl Into<M>) -> Figures<M> {
        let range = self.ranges[M::FAMILY as usize];
        Figures {
            now: now.into(),
            details: if self.disabled {
                Vec::new()
            } else {
                details::<M>(&self.api.history(), subjects, range)
            },
        }
    }

    pub fn are_wanted(&self) -> bool {
        !self.disabled
    }
}

fn details<M: Measure>(history: &History, subjects: &[Subject], range: Option<Range>) -> Vec<Details> {
    let parts: Vec<_> = subjects.iter().filter_map(|&subject| history.series::<M>(subject)).collect();
    let rate = |old: Sample, new: Sample| {
        (new.sample as f64 - old.sample as f64) * 1000.0 / (new.timestamp - old.timestamp).max(1) as f64
    };
    let of_figure = |index| {
        let at = |time: Time| Sample {
            sample: parts.iter().map(|part| part.at(time, index)).sum(),
            timestamp: time.0,
        };
        let past = range.map(|range| {
            let times =
                (0..range.count as u64).map_while(|back| history.latest.0.checked_sub(back * range.step_ms));
            let samples: Vec<_> = times.map(Time).take_while(|&time| time >= history.first).map(at).collect();
            let avg = samples.iter().map(|each| each.sample as f64).sum::<f64>() / samples.len() as f64;
            let avg_rate = samples.last().zip(samples.first()).map_or(0.0, |(&old, &new)| rate(old, new));
            Box::new(Past { samples, avg, avg_rate })
        });
        Details { rate: rate(at(history.previous), at(history.latest)), past }
    };
    (0..M::NAMES.len()).map(of_figure).collect()
}

impl<M: Measure> Serialize for Figures<M> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut map = out.serialize_map(None)?;
        for (index, (&(name, details_name), value)) in M::NAMES.iter().zip(self.now.values()).enumerate() {
            map.serialize_entry(name, &value)?;
            if let Some(details) = self.details.get(index) {
                map.serialize_entry(details_name, details)?;
            }
        }
        map.end()
    }
}

impl<M: Measure> JsonSchema for Figures<M> {
    fn schema_name() -> Cow<'static, str> {
        M::TITLE.into()
    }

    fn json_schema(schemas: &mut SchemaGenerator) -> Schema {
        let (count, details) =
            (json!(schemas.subschema_for::<u64>()), json!(schemas.subschema_for::<Details>()));
        let pair = |&(name, details_name): &(&str, &str)| {
            [(name.into(), count.clone()), (details_name.into(), details.clone())]
        };
        let properties: Map<_, _> = M::NAMES.iter().flat_map(pair).collect();
        let required: Vec<_> = M::NAMES.iter().map(|&(name, _)| name).collect();
        json_schema!({"type": "object", "properties": properties, "required": required})
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rates::Lengths;

    #[test]
    fn rate_and_samples_follow_the_rounds() {
        let mut history = History::default();
        for (seconds, messages) in [(100, 40), (105, 40), (110, 50), (115, 20)] {
            history.record(Time(seconds * 1000), Subject::Broker, Lengths { messages, ..Lengths::default() });
            history.end_round(Time(seconds * 1000));
        }
        let details =
            details::<Lengths>(&history, &[Subject::Broker], Some(Range { count: 9, step_ms: 10_000 }));
        let samples = json!([{"sample": 20, "timestamp": 115_000}, {"sample": 40, "timestamp": 105_000}]);
        assert_eq!(
            json!(details[0]),
            json!({"rate": -6.0, "samples": samples, "avg": 30.0, "avg_rate": -2.0})
        );
    }
}
