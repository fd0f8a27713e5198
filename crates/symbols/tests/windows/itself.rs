//! The test program's own symbols: a PDB from Microsoft's linker, or else MinGW's DWARF.

use crate::support::*;
use recording::{Entry, FrameId};
use std::hint::black_box;
use unbury_symbols::{Available, Effort, available};

static ANCHOR: [u8; 8] = *b"<anchor>";

#[inline(never)]
fn landmark(count: u32) -> u32 {
    count.rotate_left(7) ^ 0x5eed
}

#[test]
fn a_rust_program_has_names_lines_and_source() {
    let (built, program) = (Built::itself(), std::env::current_exe().unwrap());
    let mut recording = built.recording(&["anchor"]);
    recording.modules[0].path = program.to_str().unwrap().into();
    let base = black_box(&ANCHOR).as_ptr() as u64 - recording.frames[0].offset;
    recording.frames[0].offset = black_box(landmark as fn(u32) -> u32) as usize as u64 - base;

    let mut resolver = built.resolver("");
    let symbol = resolve(&mut resolver, &mut recording, Effort::Normal).remove(0).pop().unwrap();
    assert_eq!(symbol.name.as_deref(), Some("windows::itself::landmark"));
    let text = resolver.source_line(&recording, FrameId(0), &symbol.file.unwrap(), symbol.line.unwrap());
    assert!(matches!(&text, Some(Entry::SourceLine(_, _, text)) if text.contains("count")), "{text:?}");
    assert_ne!(available(&program), Available::Exports);
}
