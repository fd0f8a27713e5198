//! A finding in a few words, such as "40 B lost in 10 blocks".

use super::names;
use crate::report::Report;
use crate::units::{count, size};
use analysis::{Finding, Kind};
use recording::{Counter, Resource, Source};

pub fn title(report: Report, finding: &Finding) -> String {
    if let Some(counter) = finding.counter {
        return of_counter(report, finding, counter);
    }
    let mut bytes = size(finding.amount.bytes);
    let mut things = count(finding.amount.blocks, names::noun(report, finding));
    if let Some(margin @ 1..) = finding.margin {
        bytes = format!("{bytes} ± {}", size(margin));
        things = format!("about {things}");
    }
    let is_from_a_trace = report.process_of(finding).source == Source::Trace;
    let has_no_rate = finding.bytes_per_second.is_none();
    let has_no_blocks = report.blocks(finding).is_none_or(|blocks| blocks == 0);
    match (finding.kind, finding.resource) {
        (_, Some(Resource::Handle)) if finding.per_second.is_none() => {
            format!("{things} left open")
        }
        (_, Some(Resource::Handle)) => format!("{things} piled up"),
        (_, Some(Resource::Thread)) => format!("{bytes} of stacks in {things} never joined"),
        (Kind::Growing, None) if is_from_a_trace && has_no_rate => {
            format!("{bytes} never freed in {things}")
        }
        (Kind::Growing, _) if has_no_blocks => format!("{bytes} piled up"),
        (Kind::Growing, _) => format!("{bytes} piled up in {things}"),
        (Kind::Lost, _) => format!("{bytes} lost in {things}"),
    }
}

fn of_counter(report: Report, finding: &Finding, counter: Counter) -> String {
    let gain = match counter {
        Counter::Handles => count(finding.amount.blocks, "handle"),
        Counter::Threads => count(finding.amount.blocks, "thread"),
        _ => format!(
            "{} of {}",
            size(finding.amount.bytes),
            names::counter(counter)
        ),
    };
    format!("{} gained {gain}", names::who(report.process_of(finding)))
}
