// The programs that the tests and the examples in doc comments run. Those examples include this
// file, so it has no inner attributes.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use tempfile::TempDir;

/// A new folder with a program that is built from a file in `test-programs`.
pub fn folder_with(program: &str, source: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let programs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../test-programs");
    let mut compiler = Command::new("gcc");
    compiler.args(["-O2", "-g"]).arg(programs.join(source));
    compiler.arg("-o").arg(folder.path().join(program));
    assert!(compiler.status().unwrap().success());
    folder
}

/// A new folder with `leaky`, which loses ten ints in `AllocSmallAmount`.
pub fn folder_with_leaky() -> TempDir {
    folder_with("leaky", "page/ten_steps.c")
}

#[allow(dead_code, reason = "only examples have a process to themselves")]
pub fn enter_folder_with_leaky() -> TempDir {
    let folder = folder_with_leaky();
    std::env::set_current_dir(folder.path()).unwrap();
    folder
}

/// A program that piles up memory until this is dropped.
pub struct Server {
    child: Child,
    _folder: TempDir,
}

impl Server {
    pub fn start() -> Self {
        let folder = folder_with("server", "servers/piles.c");
        let mut child = Command::new(folder.path().join("server"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut line = String::new();
        let stdout = child.stdout.as_mut().unwrap();
        BufReader::new(stdout).read_line(&mut line).unwrap();
        assert_eq!(line, "ready\n");
        Server {
            child,
            _folder: folder,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
