//! The test program's own symbols: a PDB from Microsoft's linker, or else MinGW's DWARF.

use crate::server::{Server, reply};
use crate::support::*;
use recording::{Entry, FrameId, ModuleId, Recording};
use std::hint::black_box;
use unbury_symbols::{Available, Effort, available_in};

static ANCHOR: [u8; 8] = *b"<anchor>";

#[inline(never)]
fn landmark(count: u32) -> u32 {
    count.rotate_left(7) ^ 0x5eed
}

const LANDMARK: &str = "pe::itself::landmark";

/// A recording whose only frame is the start of `landmark`.
fn recording_of(built: &Built, path: &str) -> Recording {
    let mut recording = built.recording(&["anchor"]);
    recording.modules[0].path = path.into();
    let base = black_box(&ANCHOR).as_ptr() as u64 - recording.frames[0].offset;
    recording.frames[0].offset = black_box(landmark as fn(u32) -> u32) as usize as u64 - base;
    recording
}

#[test]
fn a_rust_program_has_names_lines_and_source() {
    let built = Built::itself();
    let program = std::env::current_exe().unwrap();
    let mut recording = recording_of(&built, program.to_str().unwrap());
    let mut resolver = built.resolver("");
    let symbol = resolve(&mut resolver, &mut recording, Effort::Normal)
        .remove(0)
        .pop()
        .unwrap();
    assert_eq!(symbol.name.as_deref(), Some(LANDMARK));
    let text = resolver.source_line(
        &recording,
        FrameId(0),
        &symbol.file.unwrap(),
        symbol.line.unwrap(),
    );
    assert!(
        matches!(&text, Some(Entry::SourceLine(_, _, text)) if text.contains("count")),
        "{text:?}"
    );
    assert_ne!(available_in(|_| None, &program), Available::Exports);
}

#[test]
fn a_download_replaces_a_bad_file_in_a_cache() {
    let built = Built::itself();
    let binary = built.binary.clone();
    let mut recording = recording_of(&built, r"C:\Absent\app.exe");
    recording.modules[0].build_id.clear();
    recording.pe_images.get_mut(&ModuleId(0)).unwrap().pdb = None;
    let home = built.path(&format!("cache/app.exe/{}", built.binary_key()));
    std::fs::create_dir_all(&home).unwrap();
    std::fs::write(home.join("app.exe"), b"MZ").unwrap();

    let server = Server::new(move |_, stream| reply(stream, "200 OK", binary.len(), &binary));
    let pdbs = std::env::current_exe()
        .unwrap()
        .parent()
        .unwrap()
        .display()
        .to_string();
    for _ in 0..2 {
        let mut resolver = built.resolver(&format!("{pdbs};SRV*@/cache*{};", server.url));
        let symbol = resolve(&mut resolver, &mut recording.clone(), Effort::Normal)
            .remove(0)
            .pop()
            .unwrap();
        assert_eq!(symbol.name.as_deref(), Some(LANDMARK));
    }
    assert_eq!(
        server.requests(),
        [format!("/app.exe/{}/app.exe", built.binary_key())]
    );
}
