//! Builds `tagged.cpp`, and asks what is at its tags.

use crate::support::{Built, frames, resolve};
use recording::{Recording, Symbol};
use std::process::Command;
use unbury_symbols::{Effort, Resolver};

const SOURCE: &str = "tagged.cpp";

/// Microsoft's ABI, with a PDB.
pub const MSVC: &str = "clang++ --target=x86_64-pc-windows-msvc $COMPILE -g -gcodeview; $LINK_IT";
pub const MSVC_32: &str = "clang++ --target=i686-pc-windows-msvc $COMPILE -g -gcodeview; $LINK_IT";
/// MinGW's ABI and runtime, with a PDB.
pub const CLANG: &str = "clang++ --target=x86_64-w64-mingw32 -O2 -g -gcodeview -fuse-ld=lld \
    -static -L$(dirname $(x86_64-w64-mingw32-g++ -print-libgcc-file-name)) \
    -Wl,--pdb=tagged.pdb $PWD/tagged.cpp -o tagged.exe";
pub const GCC: &str = "x86_64-w64-mingw32-g++ -O2 $PWD/tagged.cpp -o tagged.exe";

/// What [`outcome`] gives when all is well.
pub const FOUND: &str = "shop::Basket::forget(int)";

impl Built {
    pub fn new(recipe: &str) -> Built {
        let mut built = Built {
            folder: tempfile::tempdir().unwrap(),
            binary: Vec::new(),
        };
        let programs = concat!(env!("CARGO_MANIFEST_DIR"), "/../../test-programs/symbols");
        built.shell(&format!("cp '{programs}'/{SOURCE} .; {recipe}"));
        built.binary = built.read("tagged.exe");
        built
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn shell(&self, script: &str) -> String {
        let compile = format!(
            "-O2 -fno-rtti -c {} -o tagged.obj",
            self.path(SOURCE).display()
        );
        let link = "lld-link /debug /entry:main /subsystem:console /nodefaultlib /out:tagged.exe \
                    tagged.obj";
        let output = Command::new("sh")
            .args(["-ec", script])
            .current_dir(self.folder.path())
            .env("COMPILE", compile)
            .env("LINK_IT", link)
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{script}\n{}\nIf a tool is missing, .ci/test installs it.",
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

    /// The name of what is at the tag `inlined`, or else the note that says why it has none.
    pub fn outcome(&self, symbol_path: &str) -> String {
        outcome(
            &mut self.resolver(symbol_path),
            self.recording(&["inlined"]),
        )
    }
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
