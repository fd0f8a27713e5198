//! What a snapshot's comments say: the process, the time and the modules.

use crate::perfmon::midnight;
use crate::stacks::{self, Stacks};
use crate::{limits, text};
use recording::{Module, ModuleId, Origin, PeImage};
use std::collections::BTreeMap;

struct Loaded {
    module: Module,
    size: u64,
    image: PeImage,
}

#[derive(Default)]
pub struct Comments {
    pub pid: Option<u32>,
    /// The local time to the minute, in nanoseconds since 1970.
    pub time: Option<u64>,
    /// If unbury wrote the log, when its tracking began and how long it had lasted.
    pub tracking: Option<(u64, u64)>,
    /// The path of the first `.exe`, or on Linux, of the first module.
    pub program: Option<String>,
    pending: BTreeMap<u64, Loaded>,
    /// The size and the id of the module at each base.
    modules: BTreeMap<u64, (u64, ModuleId)>,
}

fn after<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.split_once(key).map(|(_, rest)| rest)
}

fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    after(text, key)?.split_whitespace().next()
}

fn logtime(text: &str) -> Option<u64> {
    let mut numbers = after(text, "Logtime ")?
        .split(['-', ' ', ':'])
        .map(|part| part.parse::<u16>().ok().map(i64::from));
    let mut next = || numbers.next().flatten();
    let milliseconds = midnight(next()?, next()?, next()?)? + (next()? * 60 + next()?) * 60_000;
    u64::try_from(milliseconds).ok()?.checked_mul(1_000_000)
}

fn module(text: &str) -> Option<(u64, u64, &str)> {
    let (base, rest) = text.split_once(char::is_whitespace)?;
    let (size, path) = rest.trim_start().split_once(char::is_whitespace)?;
    Some((
        text::hex(base.as_bytes())?,
        text::hex(size.as_bytes())?,
        path.trim(),
    ))
}

impl Comments {
    /// Reads a comment without its slashes.
    pub fn read(&mut self, comment: &[u8]) -> Result<(), String> {
        let text = text::decode(text::trim(comment));
        if text.starts_with("UMDH:") {
            (self.pid, self.time) = (
                field(&text, "PID=").and_then(|pid| pid.parse().ok()),
                logtime(&text),
            );
        } else if text.starts_with("unbury:") {
            let number = |key| field(&text, key)?.parse().ok();
            self.tracking = number("began=").zip(number("elapsed=")).or(self.tracking);
            self.describe(&text);
        } else if let Some((bias, size, path)) = module(&text) {
            let is_program = |path: &str| path.to_lowercase().ends_with(".exe");
            let is_first = self.program.is_none() && !stacks::is_windows_name(path);
            if is_first || is_program(path) && !self.program.as_deref().is_some_and(is_program) {
                self.program = Some(path.into());
            }
            let module = Module {
                path: path.into(),
                build_id: Vec::new(),
                bias,
                first_tick: 0,
                origin: stacks::origin(path),
            };
            let image = PeImage {
                size: size.try_into().unwrap_or(0),
                ..PeImage::default()
            };
            self.pending.insert(
                bias,
                Loaded {
                    module,
                    size,
                    image,
                },
            );
        }
        limits::MODULES.check(self.pending.len() + self.modules.len())
    }

    /// Takes what unbury's own logs add about a module, which finds its symbols.
    fn describe(&mut self, text: &str) -> Option<()> {
        let (text, pdb) = text
            .split_once(" pdb=")
            .map_or((text, None), |(text, pdb)| (text, Some(pdb.into())));
        let Loaded { module, image, .. } = self
            .pending
            .get_mut(&text::hex(field(text, "module=")?.as_bytes())?)?;
        module.origin = match field(text, "origin=")? {
            "runtime" => Origin::Runtime,
            "system" => Origin::System,
            _ => Origin::Program,
        };
        let pairs = field(text, "build=")
            .unwrap_or_default()
            .as_bytes()
            .chunks(2);
        module.build_id = pairs
            .map(|pair| text::number(pair, 16).map(|byte| byte as u8))
            .collect::<Option<_>>()?;
        image.timestamp =
            field(text, "timestamp=").and_then(|stamp| u32::from_str_radix(stamp, 16).ok());
        image.pdb = pdb;
        Some(())
    }

    pub fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Adds the modules that were listed so far.
    pub fn settle(&mut self, stacks: &mut Stacks) {
        while let Some((
            base,
            Loaded {
                module,
                size,
                image,
            },
        )) = self.pending.pop_first()
        {
            let image = Some(image).filter(|_| {
                module.path.contains(&b'\\') || stacks::is_windows_name(&module.name())
            });
            self.modules
                .insert(base, (size, stacks.module(module, image)));
        }
    }

    pub fn module_at(&self, address: u64) -> Option<ModuleId> {
        let (base, (size, id)) = self.modules.range(..address).next_back()?;
        (address - base <= *size).then_some(*id)
    }
}
