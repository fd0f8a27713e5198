//! The modules of a snapshot, and the addresses at which it has them.

use super::line;
use recording::{Frame, Module, ModuleId, Origin, Process, Recording, SiteId};
use std::collections::BTreeMap;
use std::io::{self, Write};

const PAGE: u64 = 0x1000;
/// No process has addresses from here on. A module that must move gets 4 GiB of them.
const SPARE_ADDRESSES: u64 = 1 << 48;

#[derive(Clone, Copy)]
struct Extent {
    base: u64,
    size: u64,
}

impl Extent {
    fn overlaps(self, other: Extent) -> bool {
        self.base < other.base + other.size && other.base < self.base + self.size
    }
}

pub struct Modules(BTreeMap<ModuleId, Extent>);

impl Modules {
    /// The program, and each module that these sites use.
    pub fn new(recording: &Recording, process: &Process, sites: &[SiteId]) -> Self {
        let mut extents: BTreeMap<ModuleId, Extent> = BTreeMap::new();
        for (id, used) in used_sizes(recording, process, sites) {
            let image_size = recording
                .pe_images
                .get(&id)
                .map_or(0, |image| image.size.into());
            let base = recording.modules[id.index()].bias;
            let mut extent = Extent {
                base,
                size: used.max(image_size),
            };
            // A library may have been loaded where an unloaded one was, and addresses must tell
            // them apart.
            if extents.values().any(|other| extent.overlaps(*other)) {
                extent.base = SPARE_ADDRESSES + (u64::from(id.0) << 32);
            }
            extents.insert(id, extent);
        }
        Modules(extents)
    }

    /// A frame is the last byte of its call, and UMDH has the next one.
    pub fn return_address(&self, frame: Frame) -> u64 {
        let base = frame.module.map_or(0, |module| self.0[&module].base);
        base.wrapping_add(frame.offset).wrapping_add(1)
    }

    pub fn write(
        &self,
        out: &mut impl Write,
        recording: &Recording,
        process: &Process,
    ) -> io::Result<()> {
        let mut modules: Vec<_> = self.0.iter().collect();
        // A reader takes the first for the program.
        modules.sort_by_key(|(id, _)| !is_program(&recording.modules[id.index()], process));
        line(out, "// Loaded modules: ")?;
        line(out, "//     Base Size Module")?;
        for (id, Extent { base, size }) in &modules {
            let path = String::from_utf8_lossy(&recording.modules[id.index()].path);
            line(out, &format!("//    {base:16X} {size:8X} {path}"))?;
        }
        line(out, "//")?;
        line(out, "// Process modules enumerated.")?;
        for (id, extent) in modules {
            line(out, &identity(recording, *id, extent.base))?;
        }
        Ok(())
    }
}

fn is_program(module: &Module, process: &Process) -> bool {
    module.name().eq_ignore_ascii_case(process.name())
}

/// The pages of each module up to its last return address. A recording has no sizes of ELF modules.
fn used_sizes(
    recording: &Recording,
    process: &Process,
    sites: &[SiteId],
) -> BTreeMap<ModuleId, u64> {
    let mut sizes = BTreeMap::new();
    if let Some(index) = recording
        .modules
        .iter()
        .rposition(|module| is_program(module, process))
    {
        sizes.insert(ModuleId(index as u32), PAGE);
    }
    for site in sites {
        for frame in recording.frames_of(process.heap.stack(*site)) {
            let frame = recording.frames[frame.index()];
            if let Some(module) = frame.module {
                let past_return_address = frame.offset + 2;
                let size = sizes.entry(module).or_default();
                *size = past_return_address.next_multiple_of(PAGE).max(*size);
            }
        }
    }
    sizes
}

/// A comment of unbury's own, by which it finds the module's symbols when it reads the log.
fn identity(recording: &Recording, id: ModuleId, base: u64) -> String {
    let module = &recording.modules[id.index()];
    let image = recording.pe_images.get(&id);
    let origin = match module.origin {
        Origin::Runtime => "runtime",
        Origin::System => "system",
        Origin::Program => "program",
    };
    let mut comment = format!("// unbury: module={base:X} origin={origin}");
    if !module.build_id.is_empty() {
        comment += &format!(" build={}", hex::encode(&module.build_id));
    }
    if let Some(timestamp) = image.and_then(|image| image.timestamp) {
        comment += &format!(" timestamp={timestamp:X}");
    }
    if let Some(pdb) = image.and_then(|image| image.pdb.as_ref()) {
        comment += &format!(" pdb={pdb}");
    }
    comment
}
