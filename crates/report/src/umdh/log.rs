//! A snapshot. UMDH lists single blocks, and a recording has the totals of each stack. So a stack's
//! bytes are spread evenly over its blocks, and each has address and overhead zero.

use super::modules::Modules;
use super::{END, line};
use jiff::Timestamp;
use recording::{Amount, Process, Recording, SiteId};
use std::io::{self, Write};

const DASHES: &str = "- - - - - - - - - -";

/// Writes a process's live blocks, or those that its scan found lost. A stack's id is its site's.
pub fn write(
    recording: &Recording,
    process: &Process,
    machine: &str,
    only_lost: bool,
    mut out: impl Write,
) -> io::Result<()> {
    let out = &mut out;
    let amounts = if only_lost {
        lost(process)
    } else {
        live(process)
    };
    let has_blocks = |site: &SiteId| amounts[site.index()].blocks > 0;
    let sites: Vec<_> = process.heap.site_ids().filter(has_blocks).collect();
    let modules = Modules::new(recording, process, &sites);
    header(out, process, machine, only_lost)?;
    modules.write(out, recording, process)?;

    for heap in 0..process.heaps.len().max(1) {
        let handle = handle(process, heap);
        marker(out, &format!("Start of data for heap @ {handle}"))?;
        line(out, "")?;
        line(out, "REQUESTED bytes + OVERHEAD at ADDRESS by BackTraceID")?;
        line(out, "     STACK if not already dumped.")?;
        marker(out, &format!("Heap {handle} Hogs"))?;
        line(out, "")?;
        for id in &sites {
            let site = process.heap.sites[id.index()];
            if site.heap as usize == heap {
                let frames = recording.frames_of(site.stack);
                let stack = frames.map(|id| modules.return_address(recording.frames[id.index()]));
                records(out, *id, amounts[id.index()], stack)?;
            }
        }
        marker(out, &format!("End of data for heap @ {handle}"))?;
    }
    Ok(())
}

/// The live blocks of each site.
pub fn live(process: &Process) -> Vec<Amount> {
    process
        .heap
        .totals()
        .iter()
        .map(|site| site.live())
        .collect()
}

/// The blocks of each site that a scan found nothing pointing to.
fn lost(process: &Process) -> Vec<Amount> {
    let mut lost = vec![Amount::default(); process.heap.sites.len()];
    for loss in process.heap.scan.iter().flat_map(|scan| &scan.losses) {
        lost[loss.site.index()] += loss.direct;
        for (site, amount) in &loss.held {
            lost[site.index()] += *amount;
        }
    }
    lost
}

fn header(
    out: &mut impl Write,
    process: &Process,
    machine: &str,
    only_lost: bool,
) -> io::Result<()> {
    let version = env!("CARGO_PKG_VERSION");
    let pid = process.identity.pid;
    let began = process.identity.began;
    let elapsed = process.heap.timeline.duration();
    let now = Timestamp::from_nanosecond(began.saturating_add(elapsed).into());
    let now = now.map_err(io::Error::other)?.strftime("%Y-%m-%d %H:%M");
    let which = if only_lost {
        "that nothing points to"
    } else {
        "allocated since tracking began"
    };
    let comments = [
        "",
        &format!("UMDH: version {version}: Logtime {now} - Machine={machine} - PID={pid}"),
        "",
        &format!("unbury: began={began} elapsed={elapsed}"),
        &format!("These are the live blocks {which}. The time is UTC."),
        "The bytes and the number of blocks of each stack are exact. Single sizes are their mean.",
        "",
    ];
    for comment in comments {
        line(out, &format!("// {comment}"))?;
    }
    Ok(())
}

/// A heap's name has its handle, if it has one. Its index stands in otherwise.
fn handle(process: &Process, heap: usize) -> String {
    let Some((_, rest)) = process
        .heaps
        .get(heap)
        .and_then(|name| name.split_once("0x"))
    else {
        return format!("{heap:X}");
    };
    let digits = rest.bytes().take_while(u8::is_ascii_hexdigit).count();
    rest[..digits].to_uppercase()
}

fn marker(out: &mut impl Write, text: &str) -> io::Result<()> {
    write!(out, "{END}*{DASHES} {text} {DASHES}{END}")
}

/// A record for each of a site's blocks, and its stack after the first.
fn records(
    out: &mut impl Write,
    site: SiteId,
    amount: Amount,
    stack: impl Iterator<Item = u64>,
) -> io::Result<()> {
    let record = |size: u64| format!("{size:X} bytes + 0 at 0 by BackTrace{:X}{END}", site.0);
    let mean = amount.bytes / amount.blocks;
    let usual = record(mean);
    // So many blocks get a byte more, which makes the sum exact.
    let remainder = amount.bytes % amount.blocks;
    let larger = record(mean.saturating_add(1));

    out.write_all(usual.as_bytes())?;
    for address in stack {
        write!(out, "\t{address:X}{END}")?;
    }
    out.write_all(END.as_bytes())?;
    for block in 1..amount.blocks {
        let record = if block <= remainder { &larger } else { &usual };
        out.write_all(record.as_bytes())?;
    }
    Ok(())
}
