//! Ids that survive a rebuild.

use crate::Finding;
use std::collections::HashMap;

/// An id comes from the blamed function and its file's name, so it holds when lines move. Several
/// findings in one function are told apart by their order in it.
pub fn assign(findings: &mut [Finding]) {
    findings.sort_by_key(|finding| finding.trace.blame().map(|place| (place.line, place.offset)));
    let mut seen: HashMap<String, u32> = HashMap::new();
    for finding in findings {
        let name = finding
            .trace
            .blame()
            .map(|place| format!("{}\0{}", place.label(), place.file_name().unwrap_or_default()));
        let name = name.unwrap_or_default();
        let ordinal = seen.entry(name.clone()).and_modify(|count| *count += 1).or_default();
        finding.id = format!("{:08x}", crc32fast::hash(format!("{name}\0{ordinal}").as_bytes()));
    }
}
