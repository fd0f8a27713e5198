//! Ids that survive a rebuild.

use crate::Finding;
use recording::Recording;
use std::collections::HashMap;

/// An id comes from the blamed function and its file's name, so it holds when lines move. Several
/// findings in one function are told apart by their order in it. A counter's comes from the program's
/// name.
pub fn assign(recording: &Recording, findings: &mut [Finding]) {
    findings.sort_by_key(|finding| finding.trace.blame().map(|place| (place.line, place.offset)));
    let mut seen: HashMap<String, u32> = HashMap::new();
    for finding in findings {
        let name = finding
            .trace
            .blame()
            .map(|place| format!("{}\0{}", place.label(), place.file_name().unwrap_or_default()));
        let program = recording.processes[finding.process].name();
        let name = name.or(finding.counter.map(|counter| format!("{program}\0{}", counter.name())));
        let name = name.unwrap_or_default() + finding.resource.map_or("", |_| finding.resource_name());
        let ordinal = seen.entry(name.clone()).and_modify(|count| *count += 1).or_default();
        finding.id = format!("{:08x}", crc32fast::hash(format!("{name}\0{ordinal}").as_bytes()));
    }
}
