//! Tracked processes in Prometheus's text format. The number of series and each label's length are bounded.

use super::{culprit, has_totals, kind, verdict};
use crate::text::parts;
use crate::{Report, printable, shortened};
use analysis::{Finding, Kind, Verdict};
use std::collections::BTreeMap;
use std::io::{self, Write};

/// A process's worst findings get series of their own, and the rest are only added up.
const MOST_FINDINGS: usize = 10;
const MOST_BLIND_SPOTS: usize = 16;
/// In characters.
const LONGEST_LABEL: usize = 120;

/// The media type of what [`write`] writes.
pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// A gauge's name behind `unbury_`, and its help.
type Metric = (&'static str, &'static str);

const PROCESSES: Metric = ("processes", "Tracked processes that have series here.");
const OMITTED_PROCESSES: Metric = (
    "omitted_processes",
    "Tracked processes beyond the cap, which have no series.",
);
const TARGET: Metric = (
    "target_processes",
    "Tracked processes that a target of unbury serve stands for.",
);
const UP: Metric = (
    "process_up",
    "Whether the process's recorder gave its last answer.",
);
const AGE: Metric = (
    "process_age_seconds",
    "How old the figures of the process are, or how long the first have been awaited.",
);
const VERDICT: Metric = (
    "verdict",
    "1 for the verdict on the process, and 0 for the other two.",
);
const BLIND_SPOT: Metric = (
    "blind_spot",
    "1 for each thing that unbury cannot see in the process.",
);
const LIVE_BYTES: Metric = (
    "live_bytes",
    "Bytes allocated since tracking began and not freed.",
);
const LIVE_BLOCKS: Metric = (
    "live_blocks",
    "Blocks allocated since tracking began and not freed.",
);
const FINDINGS: Metric = ("findings", "Leaks in the process, omitted ones included.");
const SUSPECTS: Metric = ("suspects", "Possible leaks with too little evidence yet.");
const LEAKED: Metric = ("leaked_bytes", "Bytes in all findings of the process.");
const RATE: Metric = (
    "leak_rate_bytes_per_second",
    "How fast all findings of the process grow together.",
);
const LIMIT: Metric = (
    "time_to_limit_seconds",
    "How long until the findings together fill the memory limit.",
);
const OMITTED: Metric = (
    "omitted_findings",
    "Findings beyond the cap, which have no series of their own.",
);
const OMITTED_BYTES: Metric = (
    "omitted_findings_bytes",
    "Bytes in the findings beyond the cap.",
);
const FINDING_BYTES: Metric = ("finding_bytes", "Bytes that one finding has leaked.");
const FINDING_BLOCKS: Metric = (
    "finding_blocks",
    "Blocks, handles or threads that one finding has leaked.",
);
const FINDING_RATE: Metric = (
    "finding_rate_bytes_per_second",
    "How fast one finding grows.",
);
const FINDING_LIMIT: Metric = (
    "finding_time_to_limit_seconds",
    "How long until one finding fills the memory limit.",
);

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

/// The lines of each metric, which the format wants together.
#[derive(Default)]
struct Families(BTreeMap<Metric, String>);

type Labels<'a> = [(&'a str, &'a str)];

fn label_value(text: &str) -> String {
    let text = shortened(&printable(text), LONGEST_LABEL);
    text.replace('\\', "\\\\").replace('"', "\\\"")
}

impl Families {
    /// A value that is not known gets no series.
    fn set(&mut self, metric: Metric, labels: &Labels, value: impl Into<Option<f64>>) {
        let Some(value) = value.into().filter(|value| value.is_finite()) else {
            return;
        };
        let labels: Vec<_> = labels
            .iter()
            .map(|(name, text)| format!("{name}=\"{}\"", label_value(text)))
            .collect();
        let labels = if labels.is_empty() {
            String::new()
        } else {
            format!("{{{}}}", labels.join(","))
        };
        // An empty sum is a negative zero.
        *self.0.entry(metric).or_default() +=
            &format!("unbury_{}{labels} {}\n", metric.0, value + 0.0);
    }

    fn add_process(&mut self, own: &Labels, report: Report) {
        let analysis = report.analysis;
        for one in [Verdict::Leaks, Verdict::Clean, Verdict::Inconclusive] {
            self.set(
                VERDICT,
                &[own, &[("verdict", verdict(one))]].concat(),
                f64::from(one == analysis.verdict),
            );
        }
        let mut spots: BTreeMap<&str, bool> = BTreeMap::new();
        for spot in &analysis.blind_spots {
            if spots.len() < MOST_BLIND_SPOTS {
                *spots.entry(spot.code()).or_default() |= spot.is_severe();
            }
        }
        for (code, is_severe) in spots {
            self.set(
                BLIND_SPOT,
                &[own, &[("code", code), ("severe", &is_severe.to_string())]].concat(),
                1.0,
            );
        }
        if let Some((_, summary)) = report.processes().find(|(process, _)| has_totals(process)) {
            self.set(LIVE_BYTES, own, summary.totals.live().bytes as f64);
            self.set(LIVE_BLOCKS, own, summary.totals.live().blocks as f64);
        }
        self.set(SUSPECTS, own, analysis.suspects.len() as f64);
        self.add_sums(own, &analysis.findings);
        analysis
            .findings
            .iter()
            .take(MOST_FINDINGS)
            .for_each(|finding| self.add_finding(own, report, finding));
    }

    fn add_sums(&mut self, own: &Labels, findings: &[Finding]) {
        for one in [Kind::Lost, Kind::Growing] {
            let count = findings
                .iter()
                .filter(|finding| finding.kind == one)
                .count();
            self.set(
                FINDINGS,
                &[own, &[("kind", kind(one))]].concat(),
                count as f64,
            );
        }
        let size = |findings: &[Finding]| {
            findings
                .iter()
                .filter_map(Finding::bytes)
                .map(|bytes| bytes as f64)
                .sum::<f64>()
        };
        self.set(LEAKED, own, size(findings));
        self.set(
            RATE,
            own,
            findings
                .iter()
                .filter_map(|finding| finding.bytes_per_second)
                .sum::<f64>(),
        );
        // They fill the same room, so the shares of it that each takes in a second add up.
        let shares = findings
            .iter()
            .filter_map(|finding| finding.seconds_to_limit)
            .map(f64::recip);
        self.set(LIMIT, own, shares.sum::<f64>().recip());
        let omitted = findings.get(MOST_FINDINGS..).unwrap_or_default();
        self.set(OMITTED, own, omitted.len() as f64);
        self.set(OMITTED_BYTES, own, size(omitted));
    }

    /// The kind is no label: a scan may change it, which would end the series and reset an alert.
    fn add_finding(&mut self, own: &Labels, report: Report, finding: &Finding) {
        let (function, location) = (
            culprit(finding),
            finding
                .trace
                .blame()
                .map(parts::location)
                .unwrap_or_default(),
        );
        let more = [
            ("id", &*finding.id),
            ("resource", finding.resource_name()),
            ("function", &function),
            ("location", &location),
        ];
        let labels = &[own, &more].concat();
        self.set(
            FINDING_BYTES,
            labels,
            finding.bytes().map(|bytes| bytes as f64),
        );
        self.set(
            FINDING_BLOCKS,
            labels,
            report.blocks(finding).map(|blocks| blocks as f64),
        );
        self.set(FINDING_RATE, labels, finding.bytes_per_second);
        self.set(FINDING_LIMIT, labels, finding.seconds_to_limit);
    }
}

/// Writes the metrics.
pub fn write(scrape: &Scrape, mut out: impl Write) -> io::Result<()> {
    let mut families = Families::default();
    families.set(PROCESSES, &[], scrape.processes.len() as f64);
    families.set(OMITTED_PROCESSES, &[], scrape.omitted as f64);
    for (target, count) in scrape.targets {
        families.set(TARGET, &[("target", target)], *count as f64);
    }
    for Tracked {
        program,
        pid,
        report,
        age,
    } in &scrape.processes
    {
        let own = [("program", *program), ("pid", &pid.to_string())];
        families.set(UP, &own, f64::from(report.is_some()));
        families.set(AGE, &own, (age * 1e3).round() / 1e3);
        if let Some(report) = report {
            families.add_process(&own, *report);
        }
    }
    families.0.iter().try_for_each(|((name, help), lines)| {
        write!(
            out,
            "# HELP unbury_{name} {help}\n# TYPE unbury_{name} gauge\n{lines}"
        )
    })
}
