//! Writing metrics, and leaving out those that a detailed scrape did not ask for.

use std::borrow::Cow;
use std::fmt;

use prometheus_client::encoding::{DescriptorEncoder, EncodeLabelSet, NoLabelSet};
use prometheus_client::metrics::MetricType;

pub(super) type Labels<'a, const N: usize> = [(&'static str, &'a str); N];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// Its name gets the ending `_total`.
    Counter,
    /// A counter of seconds, whose values are given in millionths.
    Microseconds,
    Gauge,
    /// A gauge whose values are given in thousandths.
    Fraction,
    /// A gauge of seconds, whose values are given in millionths.
    Seconds,
}

pub(super) struct Page<'a> {
    encoder: DescriptorEncoder<'a>,
    chosen: Option<Vec<String>>,
    is_wanted: bool,
}

impl<'a> Page<'a> {
    pub fn new(encoder: DescriptorEncoder<'a>) -> Self {
        Self { encoder, chosen: None, is_wanted: true }
    }

    /// From here on only these families are written, under their detailed names.
    pub fn choose(&mut self, families: &[String]) {
        self.chosen = Some(families.to_vec());
    }

    /// What follows belongs to these families.
    pub fn begin(&mut self, families: &[&str]) {
        self.is_wanted =
            self.chosen.as_ref().is_none_or(|chosen| chosen.iter().any(|name| families.contains(&&**name)));
    }

    fn full_name<'n>(&self, name: &'n str) -> Cow<'n, str> {
        if self.chosen.is_some() { name.replacen('_', "_detailed_", 1).into() } else { name.into() }
    }

    pub fn single(&mut self, kind: Kind, name: &str, help: &str, value: u64) -> fmt::Result {
        self.series(kind, name, help, [(Labels::<0>::default(), value)])
    }

    pub fn series(
        &mut self,
        kind: Kind,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (impl EncodeLabelSet, u64)>,
    ) -> fmt::Result {
        if !self.is_wanted {
            return Ok(());
        }
        let name = self.full_name(name);
        let metric_type = match kind {
            Kind::Counter | Kind::Microseconds => MetricType::Counter,
            Kind::Gauge | Kind::Fraction | Kind::Seconds => MetricType::Gauge,
        };
        let mut metric = self.encoder.encode_descriptor(&name, help, None, metric_type)?;
        series.into_iter().try_for_each(|(labels, value)| {
            let mut line = metric.encode_family(&labels)?;
            match kind {
                Kind::Counter => line.encode_counter::<NoLabelSet, _, u64>(&value, None),
                // The encoder takes whole gauges only as far as the signed range.
                Kind::Gauge => line.encode_gauge(&i64::try_from(value).unwrap_or(i64::MAX)),
                Kind::Microseconds => line.encode_counter::<NoLabelSet, _, f64>(&(value as f64 / 1e6), None),
                Kind::Seconds => line.encode_gauge(&(value as f64 / 1e6)),
                Kind::Fraction => line.encode_gauge(&(value as f64 / 1000.0)),
            }
        })
    }

    pub fn histogram<const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        labels: Labels<'_, N>,
        buckets: Buckets<'_>,
    ) -> fmt::Result {
        if !self.is_wanted {
            return Ok(());
        }
        let (name, Buckets { bounds, counts, sum, per_unit }) = (self.full_name(name), buckets);
        let bounds = bounds.iter().map(|&bound| bound as f64 / per_unit);
        let buckets: Vec<_> = bounds.zip(counts.iter().copied()).collect();
        let mut metric = self.encoder.encode_descriptor(&name, help, None, MetricType::Histogram)?;
        let (sum, count) = (sum as f64 / per_unit, counts.iter().sum());
        metric.encode_family(&labels)?.encode_histogram::<NoLabelSet>(sum, count, &buckets, None)
    }
}

pub(super) struct Buckets<'a> {
    pub bounds: &'a [u64],
    /// Of each bucket alone, and last of all that is above the bounds.
    pub counts: &'a [u64],
    pub sum: u64,
    /// How many of the above make the metric's unit.
    pub per_unit: f64,
}
