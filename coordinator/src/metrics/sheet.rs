//! Series are written afresh from plain data at each scrape, so none outlives what it describes.

use std::sync::{Arc, Mutex, MutexGuard};

use prometheus::core::{Collector, Desc};
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};

type Labels<'a> = &'a [(&'a str, &'a str)];

pub trait Publish {
    fn publish(&self, sheet: &mut Sheet);
}

#[derive(Default)]
pub struct Sheet {
    /// One for each series. The registry merges those of one name.
    families: Vec<MetricFamily>,
    prefix: &'static str,
    common: Vec<LabelPair>,
}

fn pairs(labels: Labels) -> Vec<LabelPair> {
    let pair = |&(name, value): &(&str, &str)| {
        let mut pair = LabelPair::default();
        pair.set_name(name.into());
        pair.set_value(value.into());
        pair
    };
    labels.iter().map(pair).collect()
}

/// The name by which JSON knows a variant.
pub fn label(variant: impl serde::Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().into()
}

impl Sheet {
    /// The series that follow have this prefix and these labels.
    pub fn begin(&mut self, prefix: &'static str, labels: Labels) {
        (self.prefix, self.common) = (prefix, pairs(labels));
    }

    pub fn gauge(&mut self, name: &str, labels: Labels, value: f64, help: &str) {
        let mut gauge = Gauge::default();
        gauge.set_value(value);
        self.add(name, labels, help, MetricType::GAUGE, Metric::from_gauge(gauge));
    }

    pub fn counter(&mut self, name: &str, labels: Labels, value: f64, help: &str) {
        let (mut metric, mut counter) = (Metric::default(), Counter::default());
        counter.set_value(value);
        metric.set_counter(counter);
        self.add(name, labels, help, MetricType::COUNTER, metric);
    }

    fn add(&mut self, name: &str, labels: Labels, help: &str, kind: MetricType, mut metric: Metric) {
        let mut labels = [self.common.clone(), pairs(labels)].concat();
        labels.sort_by(|a, b| a.name().cmp(b.name()));
        metric.set_label(labels);
        let mut family = MetricFamily::default();
        family.set_name(format!("{}_{name}", self.prefix));
        family.set_help(help.into());
        family.set_field_type(kind);
        family.set_metric(vec![metric]);
        self.families.push(family);
    }
}

/// Shared between whatever keeps it up to date and a registry.
#[derive(Default)]
pub struct Live<T>(Arc<Mutex<T>>);

impl<T> Clone for Live<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Live<T> {
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().expect("no holder panics")
    }
}

impl<T: Publish + Send> Collector for Live<T> {
    fn desc(&self) -> Vec<&Desc> {
        Vec::new()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let mut sheet = Sheet::default();
        self.lock().publish(&mut sheet);
        sheet.families
    }
}
