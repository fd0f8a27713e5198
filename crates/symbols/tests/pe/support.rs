//! Makes recordings of the tagged places in a program.

use object::{Object, ObjectSection};
use recording::{Frame, FrameId, Module, ModuleId, Origin, PeImage, Recording, Symbol};
use std::path::{Path, PathBuf};
use unbury_symbols::{Effort, Resolver, Sources};

/// A folder with `tagged.exe` in it.
pub struct Built {
    pub folder: tempfile::TempDir,
    pub binary: Vec<u8>,
}

impl Built {
    /// The running test program.
    #[cfg(windows)]
    pub fn itself() -> Built {
        let binary = std::fs::read(std::env::current_exe().unwrap()).unwrap();
        Built {
            folder: tempfile::tempdir().unwrap(),
            binary,
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn header(&self, offset: usize) -> u32 {
        let word = |at: usize| u32::from_le_bytes(*self.binary[at..].first_chunk().unwrap());
        word(word(0x3c) as usize + offset)
    }

    pub fn binary_key(&self) -> String {
        format!("{:08X}{:x}", self.header(8), self.header(80))
    }

    /// The address of a tag. `vtable` is what the object with the tag `order` points to.
    fn address(&self, tag: &str) -> u64 {
        let file = object::File::parse(&*self.binary).unwrap();
        let needle = format!("<{}>", tag.replace("vtable", "order"));
        let found = file.sections().find_map(|section| {
            let data = section.data().unwrap();
            let at = data
                .windows(needle.len())
                .position(|bytes| bytes == needle.as_bytes())?;
            let pointer = || data[at - if file.is_64() { 8 } else { 4 }..at].iter().rev();
            Some(match tag {
                "vtable" => pointer().fold(0, |sum, byte| sum << 8 | u64::from(*byte)),
                _ => section.address() + at as u64,
            })
        });
        found.unwrap() - file.relative_address_base()
    }

    /// A recording made under Wine, with a frame for each tag.
    pub fn recording(&self, tags: &[&str]) -> Recording {
        let file = object::File::parse(&*self.binary).unwrap();
        let record = file.pdb_info().unwrap();
        let module = Module {
            path: wine_path(&self.path("tagged.exe")).into(),
            build_id: record
                .map(|id| [&id.guid()[..], &id.age().to_le_bytes()].concat())
                .unwrap_or_default(),
            bias: 0x7ff6_0000_0000,
            first_tick: 0,
            origin: Origin::Program,
        };
        let pdb = record.map(|record| String::from_utf8_lossy(record.path()).into());
        Recording {
            modules: vec![module],
            pe_images: [(
                ModuleId(0),
                PeImage {
                    size: self.header(80),
                    timestamp: Some(self.header(8)),
                    pdb,
                },
            )]
            .into(),
            frames: tags
                .iter()
                .map(|tag| Frame {
                    module: Some(ModuleId(0)),
                    offset: self.address(tag),
                })
                .collect(),
            ..Recording::default()
        }
    }

    /// A resolver that sees only these variables, and has its default store in
    /// `home/unbury/symbols`. `@` in them stands for this folder.
    pub fn resolver_with(&self, given: &[&str], variables: &[(&str, &str)]) -> Resolver {
        let expand = |text: &str| text.replace("@/", &format!("{}/", self.folder.path().display()));
        let variables = [variables, &[("XDG_CACHE_HOME", "@/home")]].concat();
        let variable = |name: &str| {
            variables
                .iter()
                .find(|(key, _)| *key == name)
                .map(|(_, value)| expand(value).into())
        };
        Resolver::new(
            Sources::new(
                &Vec::from_iter(given.iter().map(|text| expand(text).into())),
                variable,
            )
            .unwrap(),
        )
    }

    pub fn resolver(&self, symbol_path: &str) -> Resolver {
        self.resolver_with(
            &[],
            &[
                ("_NT_SYMBOL_PATH", symbol_path),
                ("UNBURY_SYMBOL_TIMEOUT", "20"),
            ],
        )
    }
}

pub fn wine_path(path: &Path) -> String {
    format!("Z:{}", path.display()).replace('/', "\\")
}

pub fn frames(recording: &Recording) -> Vec<FrameId> {
    (0..recording.frames.len() as u32).map(FrameId).collect()
}

pub fn resolve(
    resolver: &mut Resolver,
    recording: &mut Recording,
    effort: Effort,
) -> Vec<Vec<Symbol>> {
    for entry in resolver.resolve(recording, frames(recording), effort) {
        recording.apply(entry).unwrap();
    }
    recording.symbols.values().cloned().collect()
}
