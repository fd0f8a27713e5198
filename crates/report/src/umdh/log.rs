//! A snapshot. UMDH lists single blocks, and a recording has the totals of each stack. So a stack's
//! bytes are spread evenly over its blocks, and each has address and overhead zero.

use super::{END, line};
use recording::{Amount, ModuleId, Origin, Process, Recording, SiteId};
use std::collections::BTreeMap;
use std::io::{self, Write};

const PAGE: u64 = 0x1000;
const DASHES: &str = "- - - - - - - - - -";

/// The blocks of each site that a scan found nothing pointing to.
fn lost(process: &Process) -> Vec<Amount> {
    let mut lost = vec![Amount::default(); process.sites.len()];
    for loss in process.scan.iter().flat_map(|scan| &scan.losses) {
        lost[loss.site.index()] += loss.direct;
        loss.held
            .iter()
            .for_each(|(site, amount)| lost[site.index()] += *amount);
    }
    lost
}

/// The base and the size of the program and of each module that these sites use.
fn layout(
    recording: &Recording,
    process: &Process,
    sites: &[SiteId],
) -> BTreeMap<ModuleId, (u64, u64)> {
    let program = recording
        .modules
        .iter()
        .rposition(|module| module.name().eq_ignore_ascii_case(process.name()));
    let mut sizes: BTreeMap<ModuleId, u64> = program
        .iter()
        .map(|index| (ModuleId(*index as u32), PAGE))
        .collect();
    for frame in sites
        .iter()
        .flat_map(|site| recording.frames_of(process.stack(*site)))
    {
        let frame = recording.frames[frame.index()];
        if let Some(size) = frame.module.map(|module| sizes.entry(module).or_default()) {
            *size = (frame.offset + 2).next_multiple_of(PAGE).max(*size);
        }
    }
    let mut layout: BTreeMap<ModuleId, (u64, u64)> = BTreeMap::new();
    for (id, size) in sizes {
        let size = recording
            .pe_images
            .get(&id)
            .map_or(size, |image| size.max(image.size.into()));
        let bias = recording.modules[id.index()].bias;
        // A library may have been loaded where an unloaded one was, and addresses must tell them apart.
        let is_taken = layout
            .values()
            .any(|(base, len)| bias < base + len && *base < bias + size);
        layout.insert(
            id,
            (
                if is_taken {
                    (1 << 48) + (u64::from(id.0) << 32)
                } else {
                    bias
                },
                size,
            ),
        );
    }
    layout
}

fn header(
    out: &mut impl Write,
    process: &Process,
    machine: &str,
    only_lost: bool,
) -> io::Result<()> {
    let (began, elapsed, pid) = (
        process.identity.began,
        process.timeline.duration(),
        process.identity.pid,
    );
    let now =
        jiff::SignedDuration::from_secs((began.saturating_add(elapsed) / 1_000_000_000) as i64);
    let now = jiff::civil::DateTime::constant(1970, 1, 1, 0, 0, 0, 0)
        .saturating_add(now)
        .strftime("%Y-%m-%d %H:%M");
    let which = if only_lost {
        "that nothing points to"
    } else {
        "allocated since tracking began"
    };
    [
        "// ",
        &format!(
            "// UMDH: version {}: Logtime {now} - Machine={machine} - PID={pid}",
            env!("CARGO_PKG_VERSION")
        ),
        "// ",
        &format!("// unbury: began={began} elapsed={elapsed}"),
        &format!("// These are the live blocks {which}. The time is UTC."),
        "// The bytes and the number of blocks of each stack are exact. Single sizes are their mean.",
        "// ",
    ]
    .iter()
    .try_for_each(|text| line(out, &[text]))
}

fn modules(
    out: &mut impl Write,
    recording: &Recording,
    process: &Process,
    layout: &BTreeMap<ModuleId, (u64, u64)>,
) -> io::Result<()> {
    let mut modules: Vec<_> = layout
        .iter()
        .map(|(id, place)| (id, &recording.modules[id.index()], place))
        .collect();
    modules.sort_by_key(|(_, module, _)| !module.name().eq_ignore_ascii_case(process.name()));
    line(out, &["// Loaded modules: "])?;
    line(out, &["//     Base Size Module"])?;
    for (_, module, (base, size)) in &modules {
        line(
            out,
            &[&format!(
                "//    {base:16X} {size:8X} {}",
                String::from_utf8_lossy(&module.path)
            )],
        )?;
    }
    line(out, &["//"])?;
    line(out, &["// Process modules enumerated."])?;
    modules.iter().try_for_each(|(id, module, (base, _))| {
        let origin = match module.origin {
            Origin::Runtime => "runtime",
            Origin::System => "system",
            Origin::Program => "program",
        };
        let (build, image) = (
            String::from_iter(module.build_id.iter().map(|byte| format!("{byte:02x}"))),
            recording.pe_images.get(id),
        );
        let facts = [
            (!build.is_empty()).then(|| format!(" build={build}")),
            image
                .and_then(|image| image.timestamp)
                .map(|stamp| format!(" timestamp={stamp:X}")),
            image
                .and_then(|image| image.pdb.as_ref())
                .map(|pdb| format!(" pdb={pdb}")),
        ];
        line(
            out,
            &[&format!(
                "// unbury: module={base:X} origin={origin}{}",
                String::from_iter(facts.into_iter().flatten())
            )],
        )
    })
}

/// Writes a process's live blocks, or those that its scan found lost. A stack's id is its site's.
pub fn write(
    recording: &Recording,
    process: &Process,
    machine: &str,
    only_lost: bool,
    mut out: impl Write,
) -> io::Result<()> {
    let out = &mut out;
    let live = if only_lost {
        lost(process)
    } else {
        process.totals().iter().map(|site| site.live()).collect()
    };
    let sites: Vec<_> = process
        .site_ids()
        .filter(|site| live[site.index()].blocks > 0)
        .collect();
    let layout = layout(recording, process, &sites);
    header(out, process, machine, only_lost)?;
    modules(out, recording, process, &layout)?;
    for heap in 0..process.heaps.len().max(1) {
        // A heap's name has its handle, if it has one.
        let digits = process.heaps.get(heap).and_then(|name| {
            name.split_once("0x")?
                .1
                .split(|c: char| !c.is_ascii_hexdigit())
                .next()
        });
        let handle = digits.map_or(format!("{heap:X}"), str::to_uppercase);
        write!(
            out,
            "{END}*{DASHES} Start of data for heap @ {handle} {DASHES}{END}{END}"
        )?;
        write!(
            out,
            "REQUESTED bytes + OVERHEAD at ADDRESS by BackTraceID{END}     STACK if not already dumped.{END}"
        )?;
        write!(out, "{END}*{DASHES} Heap {handle} Hogs {DASHES}{END}{END}")?;
        for site in sites
            .iter()
            .filter(|site| process.sites[site.index()].heap as usize == heap)
        {
            let Amount { bytes, blocks } = live[site.index()];
            let [small, large] = [0, 1].map(|more| {
                format!(
                    "{:X} bytes + 0 at 0 by BackTrace{:X}{END}",
                    bytes / blocks + more,
                    site.0
                )
            });
            out.write_all(small.as_bytes())?;
            for frame in recording
                .frames_of(process.stack(*site))
                .map(|frame| recording.frames[frame.index()])
            {
                let base = frame.module.map_or(0, |module| layout[&module].0);
                write!(
                    out,
                    "\t{:X}{END}",
                    base.wrapping_add(frame.offset).wrapping_add(1)
                )?;
            }
            out.write_all(END.as_bytes())?;
            (1..blocks).try_for_each(|block| {
                out.write_all(
                    if block <= bytes % blocks {
                        &large
                    } else {
                        &small
                    }
                    .as_bytes(),
                )
            })?;
        }
        write!(
            out,
            "{END}*{DASHES} End of data for heap @ {handle} {DASHES}{END}"
        )?;
    }
    Ok(())
}
