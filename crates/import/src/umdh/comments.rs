//! What a snapshot's comments say: the process, the time and the modules.

use crate::limits::{self, Excess};
use crate::stacks::Stacks;
use crate::{origin, text};
use jiff::civil::DateTime;
use jiff::fmt::strtime::BrokenDownTime;
use recording::{Module, ModuleId, Origin, PeImage};
use std::collections::BTreeMap;

/// A module that the next comment may say more about.
struct Listed {
    module: Module,
    size: u64,
    image: PeImage,
}

/// What unbury's own logs say of their time, in nanoseconds.
#[derive(Clone, Copy)]
pub struct Tracking {
    /// Since 1970.
    pub began: u64,
    pub elapsed: u64,
}

#[derive(Default)]
pub struct Comments {
    pub pid: Option<u32>,
    /// The local time to the minute, in nanoseconds since 1970.
    logtime: Option<u64>,
    pub tracking: Option<Tracking>,
    /// The path of the first `.exe`, or on Linux, of the first module.
    pub program: Option<String>,
    /// By base address.
    pending: BTreeMap<u64, Listed>,
    /// The size and the id of the module at each base.
    modules: BTreeMap<u64, (u64, ModuleId)>,
}

impl Comments {
    /// Reads a comment without its slashes.
    pub fn read(&mut self, comment: &[u8]) -> Result<(), Excess> {
        let text = String::from_utf8_lossy(text::trim(comment));
        if text.starts_with("UMDH:") {
            self.pid = field(&text, "PID=").and_then(|pid| pid.parse().ok());
            self.logtime = logtime(&text);
        } else if text.starts_with("unbury:") {
            self.tracking = tracking(&text).or(self.tracking);
            self.describe_module(&text);
        } else {
            self.list_module(&text);
        }
        limits::MODULES.check(self.pending.len() + self.modules.len())
    }

    /// When the log was made, in nanoseconds since 1970.
    pub fn time(&self) -> Option<u64> {
        let exact = self
            .tracking
            .map(|own| own.began.saturating_add(own.elapsed));
        exact.or(self.logtime)
    }

    /// Takes `BASE SIZE PATH`.
    fn list_module(&mut self, text: &str) -> Option<()> {
        let (base, rest) = text.split_once(char::is_whitespace)?;
        let (size, path) = rest.trim_start().split_once(char::is_whitespace)?;
        let base = text::hex(base.as_bytes())?;
        let size = text::hex(size.as_bytes())?;
        let path = path.trim();

        let is_first_on_linux = self.program.is_none() && !origin::is_windows_name(path);
        let has_executable = self.program.as_deref().is_some_and(origin::is_executable);
        if is_first_on_linux || (origin::is_executable(path) && !has_executable) {
            self.program = Some(path.into());
        }
        let module = Module {
            path: path.into(),
            build_id: Vec::new(),
            bias: base,
            first_tick: 0,
            origin: origin::by_path(path),
        };
        let image = PeImage {
            size: size.try_into().unwrap_or(0),
            ..PeImage::default()
        };
        self.pending.insert(
            base,
            Listed {
                module,
                size,
                image,
            },
        );
        Some(())
    }

    /// Takes what unbury's own logs add about a module, which finds its symbols.
    fn describe_module(&mut self, text: &str) -> Option<()> {
        // The PDB's path comes last, since it may hold anything.
        let (text, pdb) = match text.split_once(" pdb=") {
            Some((text, pdb)) => (text, Some(pdb.into())),
            None => (text, None),
        };
        let base = text::hex(field(text, "module=")?.as_bytes())?;
        let Listed { module, image, .. } = self.pending.get_mut(&base)?;
        module.origin = match field(text, "origin=")? {
            "runtime" => Origin::Runtime,
            "system" => Origin::System,
            _ => Origin::Program,
        };
        module.build_id = hex::decode(field(text, "build=").unwrap_or_default()).ok()?;
        let timestamp = field(text, "timestamp=");
        image.timestamp = timestamp.and_then(|stamp| u32::from_str_radix(stamp, 16).ok());
        image.pdb = pdb;
        Some(())
    }

    pub fn has_pending_modules(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Adds the modules that were listed so far.
    pub fn add_modules(&mut self, stacks: &mut Stacks) {
        for (base, listed) in std::mem::take(&mut self.pending) {
            let Listed {
                module,
                size,
                image,
            } = listed;
            let is_windows =
                module.path.contains(&b'\\') || origin::is_windows_name(&module.name());
            let id = stacks.module(module, is_windows.then_some(image));
            self.modules.insert(base, (size, id));
        }
    }

    /// The module of a return address, which may lie just past its end.
    pub fn module_at(&self, address: u64) -> Option<ModuleId> {
        let (base, (size, id)) = self.modules.range(..address).next_back()?;
        (address - base <= *size).then_some(*id)
    }
}

/// The word after `key`.
fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(key)?;
    rest.split_whitespace().next()
}

fn logtime(text: &str) -> Option<u64> {
    let (_, rest) = text.split_once("Logtime ")?;
    let (fields, _) = BrokenDownTime::parse_prefix("%Y-%m-%d %H:%M", rest).ok()?;
    let epoch = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
    let since_1970 = fields.to_datetime().ok()?.duration_since(epoch);
    since_1970.as_nanos().try_into().ok()
}

fn tracking(text: &str) -> Option<Tracking> {
    Some(Tracking {
        began: field(text, "began=")?.parse().ok()?,
        elapsed: field(text, "elapsed=")?.parse().ok()?,
    })
}
