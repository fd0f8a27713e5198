//! Tracked processes in Prometheus's text format. The number of series and each label's length are
//! bounded.

use super::culprit;
use crate::known;
use crate::report::Report;
use crate::safe::{printable, shortened};
use crate::wording::{kind, places, verdict};
use analysis::{Finding, Kind, Note, Verdict};
use prometheus::{TextEncoder, proto};
use std::collections::BTreeMap;
use std::io::{self, Write};

/// A process's worst findings get series of their own, and the rest are only added up.
const MOST_FINDINGS: usize = 10;
const MOST_BLIND_SPOTS: usize = 16;
/// In characters.
const LONGEST_LABEL: usize = 120;

/// The media type of what [`write()`] writes.
pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// A gauge.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Metric {
    /// Behind `unbury_`.
    name: &'static str,
    help: &'static str,
}

const PROCESSES: Metric = Metric {
    name: "processes",
    help: "Tracked processes that have series here.",
};
const OMITTED_PROCESSES: Metric = Metric {
    name: "omitted_processes",
    help: "Tracked processes beyond the cap, which have no series.",
};
const TARGET: Metric = Metric {
    name: "target_processes",
    help: "Tracked processes that a target of unbury serve stands for.",
};
const UP: Metric = Metric {
    name: "process_up",
    help: "Whether the process's recorder gave its last answer.",
};
const AGE: Metric = Metric {
    name: "process_age_seconds",
    help: "How old the figures of the process are, or how long the first have been awaited.",
};
const VERDICT: Metric = Metric {
    name: "verdict",
    help: "1 for the verdict on the process, and 0 for the other two.",
};
const BLIND_SPOT: Metric = Metric {
    name: "blind_spot",
    help: "1 for each thing that unbury cannot see in the process.",
};
const LIVE_BYTES: Metric = Metric {
    name: "live_bytes",
    help: "Bytes allocated since tracking began and not freed.",
};
const LIVE_BLOCKS: Metric = Metric {
    name: "live_blocks",
    help: "Blocks allocated since tracking began and not freed.",
};
const FINDINGS: Metric = Metric {
    name: "findings",
    help: "Leaks in the process, omitted ones included.",
};
const SUSPECTS: Metric = Metric {
    name: "suspects",
    help: "Possible leaks with too little evidence yet.",
};
const LEAKED: Metric = Metric {
    name: "leaked_bytes",
    help: "Bytes in all findings of the process.",
};
const RATE: Metric = Metric {
    name: "leak_rate_bytes_per_second",
    help: "How fast all findings of the process grow together.",
};
const LIMIT: Metric = Metric {
    name: "time_to_limit_seconds",
    help: "How long until the findings together fill the memory limit.",
};
const OMITTED: Metric = Metric {
    name: "omitted_findings",
    help: "Findings beyond the cap, which have no series of their own.",
};
const OMITTED_BYTES: Metric = Metric {
    name: "omitted_findings_bytes",
    help: "Bytes in the findings beyond the cap.",
};
const FINDING_BYTES: Metric = Metric {
    name: "finding_bytes",
    help: "Bytes that one finding has leaked.",
};
const FINDING_BLOCKS: Metric = Metric {
    name: "finding_blocks",
    help: "Blocks, handles or threads that one finding has leaked.",
};
const FINDING_RATE: Metric = Metric {
    name: "finding_rate_bytes_per_second",
    help: "How fast one finding grows.",
};
const FINDING_LIMIT: Metric = Metric {
    name: "finding_time_to_limit_seconds",
    help: "How long until one finding fills the memory limit.",
};

/// What is known of one tracked process.
pub struct Tracked<'a> {
    /// Its program's name.
    pub program: &'a str,
    /// Its id.
    pub pid: u32,
    /// The report on it alone, unless its recorder failed or has not answered yet.
    pub report: Option<Report<'a>>,
    /// How many seconds ago that was so.
    pub age: f64,
}

/// All that a scrape shows.
pub struct Scrape<'a> {
    /// The processes.
    pub processes: Vec<Tracked<'a>>,
    /// How many more there are.
    pub omitted: usize,
    /// The targets that were named, and how many processes each stands for.
    pub targets: &'a [(String, usize)],
}

/// Writes the metrics.
pub fn write(scrape: &Scrape, mut out: impl Write) -> io::Result<()> {
    let mut families = Families::default();
    families.set(PROCESSES, &[], scrape.processes.len() as f64);
    families.set(OMITTED_PROCESSES, &[], scrape.omitted as f64);
    for (target, count) in scrape.targets {
        families.set(TARGET, &[("target", target)], *count as f64);
    }
    for tracked in &scrape.processes {
        let own = [
            ("program", tracked.program),
            ("pid", &tracked.pid.to_string()),
        ];
        let to_a_millisecond = (tracked.age * 1e3).round() / 1e3;
        families.set(UP, &own, f64::from(tracked.report.is_some()));
        families.set(AGE, &own, to_a_millisecond);
        if let Some(report) = tracked.report {
            families.add_process(&own, report);
        }
    }
    let text = families.encode().map_err(io::Error::other)?;
    out.write_all(text.as_bytes())
}

type Labels<'a> = [(&'a str, &'a str)];

/// The series of each metric. A scrape makes them anew, so they need no registry.
#[derive(Default)]
struct Families(BTreeMap<Metric, Vec<proto::Metric>>);

impl Families {
    /// A value that is not known gets no series.
    fn set(&mut self, metric: Metric, labels: &Labels, value: impl Into<Option<f64>>) {
        let Some(value) = value.into().filter(|value| value.is_finite()) else {
            return;
        };
        let mut gauge = proto::Gauge::default();
        // An empty sum is a negative zero.
        gauge.set_value(value + 0.0);
        let mut series = proto::Metric::from_gauge(gauge);
        series.set_label(
            labels
                .iter()
                .map(|(name, text)| label(name, text))
                .collect(),
        );
        self.0.entry(metric).or_default().push(series);
    }

    fn encode(self) -> prometheus::Result<String> {
        let mut families = Vec::new();
        for (metric, series) in self.0 {
            let mut family = proto::MetricFamily::default();
            family.set_name(format!("unbury_{}", metric.name));
            family.set_help(metric.help.into());
            family.set_field_type(proto::MetricType::GAUGE);
            family.set_metric(series);
            families.push(family);
        }
        TextEncoder::new().encode_to_string(&families)
    }

    /// `own` are the labels of the process.
    fn add_process(&mut self, own: &Labels, report: Report) {
        let analysis = report.analysis;
        for one in [Verdict::Leaks, Verdict::Clean, Verdict::Inconclusive] {
            let labels = [own, &[("verdict", verdict(one))]].concat();
            self.set(VERDICT, &labels, f64::from(one == analysis.verdict));
        }
        self.add_blind_spots(own, &analysis.blind_spots);
        let with_totals = report
            .processes()
            .find(|(process, _)| known::has_totals(process));
        if let Some((_, summary)) = with_totals {
            self.set(LIVE_BYTES, own, summary.totals.live().bytes as f64);
            self.set(LIVE_BLOCKS, own, summary.totals.live().blocks as f64);
        }
        self.set(SUSPECTS, own, analysis.suspects.len() as f64);
        self.add_sums(own, &analysis.findings);
        for finding in analysis.findings.iter().take(MOST_FINDINGS) {
            self.add_finding(own, report, finding);
        }
    }

    fn add_blind_spots(&mut self, own: &Labels, notes: &[Note]) {
        let mut is_severe_by_code: BTreeMap<&str, bool> = BTreeMap::new();
        for note in notes {
            if is_severe_by_code.len() < MOST_BLIND_SPOTS {
                *is_severe_by_code.entry(note.code()).or_default() |= note.is_severe();
            }
        }
        for (code, is_severe) in is_severe_by_code {
            let more = [("code", code), ("severe", &is_severe.to_string())];
            self.set(BLIND_SPOT, &[own, &more].concat(), 1.0);
        }
    }

    fn add_sums(&mut self, own: &Labels, findings: &[Finding]) {
        for one in [Kind::Lost, Kind::Growing] {
            let labels = [own, &[("kind", kind(one))]].concat();
            let count = findings
                .iter()
                .filter(|finding| finding.kind == one)
                .count();
            self.set(FINDINGS, &labels, count as f64);
        }
        self.set(LEAKED, own, sum(findings, bytes));
        self.set(RATE, own, sum(findings, |finding| finding.bytes_per_second));
        // They fill the same room, so the shares of it that each takes in a second add up.
        let share = sum(findings, |finding| finding.seconds_to_limit.map(f64::recip));
        self.set(LIMIT, own, share.recip());
        let omitted = findings.get(MOST_FINDINGS..).unwrap_or_default();
        self.set(OMITTED, own, omitted.len() as f64);
        self.set(OMITTED_BYTES, own, sum(omitted, bytes));
    }

    /// The kind is no label: a scan may change it, which would end the series and reset an alert.
    fn add_finding(&mut self, own: &Labels, report: Report, finding: &Finding) {
        let function = culprit(finding);
        let location = finding
            .trace
            .blame()
            .and_then(places::location)
            .unwrap_or_default();
        let more = [
            ("id", &*finding.id),
            ("resource", finding.resource_name()),
            ("function", &function),
            ("location", &location),
        ];
        let labels = &[own, &more].concat();
        let blocks = report.blocks(finding).map(|blocks| blocks as f64);
        self.set(FINDING_BYTES, labels, bytes(finding));
        self.set(FINDING_BLOCKS, labels, blocks);
        self.set(FINDING_RATE, labels, finding.bytes_per_second);
        self.set(FINDING_LIMIT, labels, finding.seconds_to_limit);
    }
}

fn label(name: &str, text: &str) -> proto::LabelPair {
    let mut pair = proto::LabelPair::default();
    pair.set_name(name.into());
    pair.set_value(shortened(&printable(text), LONGEST_LABEL));
    pair
}

fn bytes(finding: &Finding) -> Option<f64> {
    finding.bytes().map(|bytes| bytes as f64)
}

fn sum(findings: &[Finding], figure: fn(&Finding) -> Option<f64>) -> f64 {
    findings.iter().filter_map(figure).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_family_has_its_help_and_type_and_its_labels_are_escaped() {
        let mut families = Families::default();
        families.set(SUSPECTS, &[("program", r#"a"b\c"#), ("pid", "7")], 2.0);
        families.set(SUSPECTS, &[], -0.0);
        families.set(LIMIT, &[], f64::INFINITY);
        let text = families.encode().unwrap();
        let lines = [
            "# HELP unbury_suspects Possible leaks with too little evidence yet.",
            "# TYPE unbury_suspects gauge",
            r#"unbury_suspects{program="a\"b\\c",pid="7"} 2"#,
            "unbury_suspects 0",
        ];
        assert_eq!(text.lines().collect::<Vec<_>>(), lines);
    }
}
