//! Builds test programs for Windows, and starts them.

#[path = "../common/mod.rs"]
#[allow(dead_code, reason = "the Linux suite uses the rest")]
mod common;

pub use common::*;
use std::ffi::OsStr;
use std::io::Read;
use std::path::Path;
use std::process::{Command, Output};

/// Every sandbox has a copy, which is also how programs in it find it.
pub const UNBURY: &str = "unbury.exe";
pub const HAS_MSVC: bool = cfg!(windows);

/// The flag that makes a 32-bit program.
pub const NARROW: &str = "-m32";

const LIBRARIES: [&str; 2] = ["ole32", "ws2_32"];

#[cfg(windows)]
pub fn launch(folder: &Path, program: &OsStr) -> Command {
    // A relative name would count from this process's folder.
    Command::new(
        Some(folder.join(program))
            .filter(|path| path.is_file())
            .unwrap_or_else(|| program.into()),
    )
}

#[cfg(not(windows))]
pub fn launch(_folder: &Path, program: &OsStr) -> Command {
    let mut command = Command::new("wine");
    command.arg(program).env("LC_ALL", "C.UTF-8");
    command
}

#[cfg(windows)]
pub fn complete(command: &mut Command) -> Output {
    command.output().unwrap()
}

/// Wine leaves its own stderr open in every process that it starts, so a pipe there might never end.
#[cfg(not(windows))]
pub fn complete(command: &mut Command) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    let output = command.stderr(file.reopen().unwrap()).output().unwrap();
    Output {
        stderr: std::fs::read(file).unwrap(),
        ..output
    }
}

/// A sandbox with unbury in it.
pub fn sandbox() -> Sandbox {
    let built = if HAS_MSVC {
        let has_compiler = Command::new("cl").output().is_ok();
        assert!(
            has_compiler,
            "run these tests in a Developer Command Prompt"
        );
        env!("CARGO_BIN_EXE_unbury").into()
    } else {
        std::env::var_os("UNBURY_EXE").expect("run these tests with `.ci/wine`")
    };
    let sandbox = Sandbox::new();
    std::fs::hard_link(&built, sandbox.path(UNBURY))
        .or_else(|_| std::fs::copy(&built, sandbox.path(UNBURY)).map(drop))
        .unwrap();
    sandbox
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(String::from).collect()
}

/// The folder of MinGW's own libraries, for the variant with Windows threads or POSIX ones.
fn gcc_folder(mingw: &str, threads: &str) -> String {
    let file = Command::new(format!("{mingw}-gcc-{threads}"))
        .arg("-print-libgcc-file-name")
        .output()
        .unwrap();
    text(&file.stdout).rsplit_once('/').unwrap().0.into()
}

impl Sandbox {
    /// Runs a tool of this system, which must succeed.
    pub fn tool(&self, words: &[String]) {
        let output = Command::new(&words[0])
            .args(&words[1..])
            .current_dir(self.path(""))
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{words:?}\n{}{}",
            text(&output.stdout),
            text(&output.stderr)
        );
    }

    /// Builds `program.exe` and its PDB from a file of `test-programs`, optimised.
    pub fn build(&self, name: &str) -> &Self {
        self.build_as(name, "program.exe", "")
    }

    /// The same under another name, which may be a library's, and with more flags.
    pub fn build_as(&self, name: &str, output: &str, flags: &str) -> &Self {
        let (stem, kind) = output.rsplit_once('.').unwrap();
        let language = name.rsplit('.').next().unwrap();
        let (is_narrow, flags) = (flags.contains(NARROW), flags.replace(NARROW, ""));
        let mingw = if is_narrow {
            "i686-w64-mingw32"
        } else {
            "x86_64-w64-mingw32"
        };
        let mut line = if language == "rs" {
            let sysroot =
                std::env::var("CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUSTFLAGS").unwrap_or_default();
            let target = if HAS_MSVC {
                ""
            } else {
                "--target x86_64-pc-windows-gnu"
            };
            words(&format!(
                "rustc -O -g --edition 2021 {target} {sysroot} -o {output}"
            ))
        } else if HAS_MSVC {
            let standard = if language == "cpp" {
                "/std:c++17 /EHsc"
            } else {
                "/std:c17 /D_Thread_local=__declspec(thread)"
            };
            let libraries = LIBRARIES.map(|library| format!("{library}.lib")).join(" ");
            let library = if kind == "dll" { "/LD" } else { "" };
            words(&format!(
                "cl /nologo /O2 /Z7 {standard} {library} /Fe{output} /Fo{stem}.obj {libraries}"
            ))
        } else {
            let gcc = gcc_folder(
                mingw,
                if flags.contains("-pthread") {
                    "posix"
                } else {
                    "win32"
                },
            );
            let driver = match language {
                "cpp" => format!(
                    "clang++ -std=c++17 -isystem {gcc}/include/c++ -isystem {gcc}/include/c++/{mingw}"
                ),
                _ => "clang".into(),
            };
            let library = if kind == "dll" {
                format!("-shared -Wl,--out-implib={stem}.lib")
            } else {
                String::new()
            };
            let libraries = LIBRARIES.map(|library| format!("-l{library}")).join(" ");
            words(&format!(
                "{driver} --target={mingw} -O2 -fomit-frame-pointer -g -gcodeview -fuse-ld=lld -static -L{gcc} \
                 -Wl,--pdb={stem}.pdb {library} -o {output} {libraries}"
            ))
        };
        line.push(source(name).to_string_lossy().into_owned());
        line.extend(words(&flags));
        if HAS_MSVC && is_narrow {
            // The prompt's own compiler makes only 64-bit programs.
            let script =
                "@call \"%VCINSTALLDIR%Auxiliary\\Build\\vcvarsall.bat\" amd64_x86 >nul && %*";
            std::fs::write(self.path("x86.bat"), script).unwrap();
            line.insert(0, self.path("x86.bat").to_string_lossy().into_owned());
        }
        self.tool(&line);
        self
    }

    /// The same for 32 bits.
    pub fn build_32(&self, name: &str, output: &str, flags: &str) -> &Self {
        self.build_as(name, output, &format!("{NARROW} {flags}"))
    }

    /// Moves `program.pdb` to where only [`Sandbox::report_here`] looks.
    pub fn hide_pdb(&self) -> &Self {
        std::fs::create_dir(self.path("kept")).unwrap();
        std::fs::rename(self.path("program.pdb"), self.path("kept/program.pdb")).unwrap();
        self
    }

    /// What the unbury of the system that runs the tests reports of `recording`.
    pub fn report_here(&self, flags: &[&str]) -> String {
        let mut report = Command::new(env!("CARGO_BIN_EXE_unbury"));
        report
            .current_dir(self.path(""))
            .args(["report", "recording", "--symbols=kept"])
            .args(flags);
        text(&report.output().unwrap().stdout)
    }

    /// Starts a server of `test-programs/windows`, and returns it and its id once it is ready.
    pub fn serve(&self, line: &[&str]) -> (Background, String) {
        let mut server = Background::start(self.command(line[0]).args(&line[1..]));
        // Byte by byte, so that what follows stays in the pipe.
        #[allow(clippy::unbuffered_bytes)]
        let bytes = server
            .0
            .stdout
            .as_mut()
            .unwrap()
            .bytes()
            .map(Result::unwrap);
        let ready = text(&bytes.take_while(|byte| *byte != b'\n').collect::<Vec<_>>());
        (
            server,
            ready.trim_end().strip_prefix("ready ").unwrap().into(),
        )
    }

    /// Ends a process with `TerminateProcess`.
    pub fn terminate(&self, pid: &str) {
        if !self.path("tool.exe").exists() {
            self.build_as("windows/tool.c", "tool.exe", "");
        }
        assert!(
            self.command("tool.exe")
                .args(["terminate", pid])
                .status()
                .unwrap()
                .success()
        );
    }
}
