//! Builds `tagged.cpp`, and makes recordings of the tagged places in it.

use object::{Object, ObjectSection};
use recording::{Frame, FrameId, Module, ModuleId, Origin, PeImage, Recording, Symbol};
use std::path::{Path, PathBuf};
use std::process::Command;
use unbury_symbols::{Effort, Resolver, Sources};

const SOURCE: &str = "tagged.cpp";

/// Microsoft's ABI, with a PDB.
pub const MSVC: &str = "clang++ --target=x86_64-pc-windows-msvc $COMPILE -g -gcodeview; $LINK_IT";
pub const MSVC_32: &str = "clang++ --target=i686-pc-windows-msvc $COMPILE -g -gcodeview; $LINK_IT";
/// MinGW's ABI and runtime, with a PDB.
pub const CLANG: &str = "clang++ --target=x86_64-w64-mingw32 -O2 -g -gcodeview -fuse-ld=lld -static \
    -L$(dirname $(x86_64-w64-mingw32-g++ -print-libgcc-file-name)) -Wl,--pdb=tagged.pdb $PWD/tagged.cpp -o tagged.exe";
pub const GCC: &str = "x86_64-w64-mingw32-g++ -O2 $PWD/tagged.cpp -o tagged.exe";

/// Says that a test is skipped, past the test runner's capture. CI on Linux must have every tool.
pub fn skip(needs: &str) {
    assert!(
        cfg!(windows) || std::env::var_os("CI").is_none(),
        "{needs} is not installed"
    );
    let line = format!("SKIPPED: a test needs {needs}\n");
    let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
}

pub fn have(tool: &str) -> bool {
    let found = cfg!(unix) && Command::new(tool).arg("--version").output().is_ok();
    if !found {
        skip(&format!("{tool} on Linux"));
    }
    found
}

/// A folder with `tagged.exe` in it.
pub struct Built {
    folder: tempfile::TempDir,
    binary: Vec<u8>,
}

impl Built {
    pub fn new(recipe: &str) -> Option<Built> {
        [
            "clang++",
            "lld-link",
            "llvm-pdbutil",
            "x86_64-w64-mingw32-g++",
        ]
        .into_iter()
        .all(have)
        .then_some(())?;
        let mut built = Built {
            folder: tempfile::tempdir().unwrap(),
            binary: Vec::new(),
        };
        built.shell(&format!(
            "cp '{}'/../../test-programs/symbols/tagged.cpp .; {recipe}",
            env!("CARGO_MANIFEST_DIR")
        ));
        built.binary = built.read("tagged.exe");
        Some(built)
    }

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

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn shell(&self, script: &str) -> String {
        let output = Command::new("sh")
            .args(["-ec", script])
            .current_dir(self.folder.path())
            .env("COMPILE", format!("-O2 -fno-rtti -c {} -o tagged.obj", self.path(SOURCE).display()))
            .env(
                "LINK_IT",
                "lld-link /debug /entry:main /subsystem:console /nodefaultlib /out:tagged.exe tagged.obj",
            )
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{script}\n{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// The files below a folder.
    pub fn files(&self, folder: &str) -> Vec<String> {
        let listing = self.shell(&format!(
            "if cd {folder} 2>/dev/null; then find * .[!.]* -type f | sort; fi"
        ));
        listing.lines().map(Into::into).collect()
    }

    pub fn line_of(&self, marker: &str) -> Option<u32> {
        let text = String::from_utf8(self.read(SOURCE)).unwrap();
        Some(text.lines().position(|line| line.contains(marker)).unwrap() as u32 + 1)
    }

    /// What a store files `tagged.pdb` under, by LLVM's reading of it.
    pub fn pdb_key(&self) -> String {
        let summary = self.shell("llvm-pdbutil dump --summary tagged.pdb");
        let field = |name| {
            summary
                .lines()
                .find_map(|line| line.trim().strip_prefix(name))
                .unwrap()
        };
        field("GUID: ").replace(['{', '}', '-'], "") + field("Age: ")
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

    /// A resolver that sees only these variables, and has its default store in `home/unbury/symbols`.
    /// `@` in them stands for this folder.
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

    /// The name of what is at the tag `inlined`, or else the note that says why it has none.
    pub fn outcome(&self, symbol_path: &str) -> String {
        outcome(
            &mut self.resolver(symbol_path),
            self.recording(&["inlined"]),
        )
    }
}

/// What [`outcome`] gives when all is well.
pub const FOUND: &str = "shop::Basket::forget(int)";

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

/// The innermost name at each frame, or `?`.
pub fn names(resolver: &mut Resolver, recording: &mut Recording, effort: Effort) -> Vec<String> {
    let name = |chain: Vec<Symbol>| {
        chain
            .first()
            .and_then(|symbol| symbol.name.clone())
            .unwrap_or("?".into())
    };
    resolve(resolver, recording, effort)
        .into_iter()
        .map(name)
        .collect()
}

pub fn outcome(resolver: &mut Resolver, mut recording: Recording) -> String {
    let name = names(resolver, &mut recording, Effort::Normal).remove(0);
    resolver
        .missing(&recording, frames(&recording))
        .pop()
        .map_or(name, |note| note.message)
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text:?}");
}
