//! Searches each file once for the functions to hook, however many processes run it.

use super::options::Options;
use crate::functions::Functions;
use process::{Library, Program};
use rustc_hash::FxHashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

#[derive(Default)]
pub struct FunctionCache {
    /// By path and time of change, since a build may replace a program between two of its runs.
    in_programs: FxHashMap<(PathBuf, Option<SystemTime>), Arc<Functions>>,
    in_libraries: FxHashMap<process::Build, Arc<Functions>>,
}

impl FunctionCache {
    pub fn of_program(&mut self, program: &Program, options: &Options) -> Arc<Functions> {
        let binary = &program.binary;
        let modified = binary.metadata().and_then(|file| file.modified()).ok();
        let find = || Functions::of_executable(binary, options.pool.as_ref(), &*options.symbols);
        let entry = self.in_programs.entry((binary.clone(), modified));
        entry.or_insert_with(|| Arc::new(find())).clone()
    }

    /// Each library with the functions of its allocators.
    pub fn of_libraries(&mut self, libraries: Vec<Library>) -> Vec<(Library, Arc<Functions>)> {
        let mut found = Vec::new();
        for library in libraries {
            let entry = self.in_libraries.entry(library.build);
            let functions = entry.or_insert_with(|| Arc::new(Functions::of_library(&library)));
            found.push((library, functions.clone()));
        }
        found
    }
}
