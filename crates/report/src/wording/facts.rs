//! What else is known of a finding. Each is `None` where it would say nothing new.

use super::places;
use crate::report::Report;
use crate::units::number;
use analysis::Finding;

/// Which processes have a finding, if there are several to choose from.
pub fn processes(report: Report, finding: &Finding) -> Option<String> {
    // The title of a counter's finding names its process.
    if !report.has_several_processes() || finding.counter.is_some() {
        return None;
    }
    let process = report.process_of(finding);
    let first = format!("{} ({})", process.name(), process.identity.pid);
    Some(match finding.by_process().len() as u64 - 1 {
        0 => first,
        others => format!("{first}, and {} more with the same leak", number(others)),
    })
}

/// A finding's heap, unless that is the usual one.
pub fn heap(finding: &Finding) -> Option<String> {
    let heap = finding.heap.as_ref().filter(|heap| !heap.is_usual)?;
    let name = &heap.name;
    Some(match (&heap.creator, &heap.variable) {
        (Some(creator), _) => format!("{name}, created by {}", places::name_and_location(creator)),
        (None, Some(variable)) => format!("{name}, whose handle is in {variable}"),
        (None, None) => name.clone(),
    })
}

/// A finding's threads, if any was given a name. The others have the program's, cut short.
pub fn threads(report: Report, finding: &Finding) -> Option<String> {
    let program = report.process_of(finding).name();
    let has_a_name = finding
        .threads
        .iter()
        .any(|thread| !program.starts_with(thread));
    has_a_name.then(|| finding.threads.join(", "))
}
