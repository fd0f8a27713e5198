//! What a PDB says of the frames of 32-bit code, in its FPO and frame data streams.

use crate::guard::guarded;
use crate::search::{Reach, Search, Sources};
use pdb_addr2line::pdb::{self, FallibleIterator, PDB};
use recording::{FrameData, PeImage};
use std::collections::HashMap;
use std::fs::File;
use std::path::Path;

/// The size of a return address.
const WORD: i64 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Register {
    FramePointer,
    StackPointer,
}

/// A value of a frame's program.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Value {
    Number(i64),
    /// An offset from a register.
    Address(Register, i64),
    /// The word at such an address.
    Word(Register, i64),
    Unknown,
}

/// Where a frame has what its caller needs, as offsets from `base`.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Layout {
    base: Register,
    return_address: i64,
    /// `None` if the caller's frame pointer is still in its register.
    frame_pointer: Option<i64>,
}

impl Layout {
    /// The frame of `push ebp; mov ebp, esp`.
    const STANDARD: Layout = Layout {
        base: Register::FramePointer,
        return_address: WORD,
        frame_pointer: Some(0),
    };
}

/// Runs a program such as `$T0 $ebp = $eip $T0 4 + ^ =` on symbols. It is in postfix notation,
/// where `^` reads memory. `size` is that of the locals and the saved registers.
fn run(program: &str, size: i64) -> Option<Layout> {
    use Register::{FramePointer, StackPointer};
    use Value::{Address, Number, Unknown, Word};
    let mut variables = HashMap::from([
        ("$ebp", Address(FramePointer, 0)),
        ("$esp", Address(StackPointer, 0)),
        (".raSearch", Address(StackPointer, size)),
        (".raSearchStart", Address(StackPointer, size)),
    ]);
    // Each value with the token that gave it, which is the name to assign to.
    let mut stack: Vec<(&str, Value)> = Vec::new();
    for token in program.split_whitespace() {
        let value = match token {
            "=" => {
                let (_, value) = stack.pop()?;
                let (name, _) = stack.pop()?;
                variables.insert(name, value);
                continue;
            }
            "^" => match stack.pop()? {
                (_, Address(base, offset)) => Word(base, offset),
                _ => Unknown,
            },
            "+" | "-" | "*" | "/" | "%" | "@" => {
                let (_, right) = stack.pop()?;
                let (_, left) = stack.pop()?;
                match (left, token, right) {
                    (Address(base, offset), "+", Number(step)) => Address(base, offset + step),
                    (Address(base, offset), "-", Number(step)) => Address(base, offset - step),
                    _ => Unknown,
                }
            }
            _ => match token.parse::<i32>() {
                Ok(number) => Number(number.into()),
                Err(_) => variables.get(token).copied().unwrap_or(Unknown),
            },
        };
        stack.push((token, value));
    }
    let Word(base, return_address) = *variables.get("$eip")? else {
        return None;
    };
    let frame_pointer = match variables["$ebp"] {
        Address(FramePointer, 0) => None,
        Word(same, offset) if same == base => Some(offset),
        _ => return None,
    };
    Some(Layout {
        base,
        return_address,
        frame_pointer,
    })
}

fn layout(record: &pdb::FrameData, strings: Option<&pdb::StringTable>) -> Option<Layout> {
    // The reader gives the registers of both kinds of record in bytes.
    let size = i64::from(record.locals_size) + i64::from(record.saved_regs_size);
    match (record.program, record.ty) {
        (Some(program), _) => run(&program.to_string_lossy(strings?).ok()?, size),
        (None, pdb::FrameType::Standard) => Some(Layout::STANDARD),
        // The older kind does not say where a function keeps the frame pointer, if it uses that
        // for data.
        (None, _) => Some(Layout {
            base: Register::StackPointer,
            return_address: size,
            frame_pointer: None,
        }),
    }
}

fn convert(record: &pdb::FrameData, layout: Layout, map: &pdb::AddressMap) -> Option<FrameData> {
    let start = record.code_start.to_rva(map)?.0;
    let frame_end = layout.return_address + WORD;
    let saved = layout.frame_pointer.map_or(0, |offset| frame_end - offset);
    Some(FrameData {
        code: start..start.checked_add(record.code_size)?,
        body: start.checked_add(record.prolog_size.into())?,
        has_frame_pointer: layout.base == Register::FramePointer,
        size: frame_end.try_into().ok()?,
        saved: saved.try_into().ok()?,
    })
}

fn read(path: &Path) -> pdb::Result<Vec<FrameData>> {
    let mut file = PDB::open(File::open(path)?)?;
    let table = file.frame_table()?;
    let addresses = file.address_map()?;
    let strings = file.string_table().ok();
    let mut records = table.iter();
    let mut found = Vec::new();
    while let Some(record) = records.next()? {
        if let Some(layout) = layout(&record, strings.as_ref()) {
            found.extend(convert(&record, layout, &addresses));
        }
    }
    found.sort_by_key(|data| data.code.start);
    Ok(found)
}

/// The frame data of the module that runs as `path`, in the order of its addresses. A program is
/// waiting for it, so no server is asked.
pub fn frame_data(path: &str, build_id: &[u8], image: &PeImage) -> Vec<FrameData> {
    let sources = Sources::default();
    let search = &mut Search::new(&sources, Reach::Local);
    let files = super::find_recorded(search, path, build_id, image);
    guarded(|| read(&files.pdb?).ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::Register::{FramePointer, StackPointer};
    use super::run;

    #[test]
    fn programs_say_where_the_return_address_and_the_frame_pointer_are() {
        for (program, places) in [
            (
                "$T0 $ebp = $eip $T0 4 + ^ = $ebp $T0 ^ = $esp $T0 8 + = $L $T0 .cbSavedRegs - =",
                Some((FramePointer, 4, Some(0))),
            ),
            (
                "$T0 .raSearch = $eip $T0 ^ = $esp $T0 4 + = $ebx $T0 4 - ^ = $ebp $T0 8 - ^ =",
                Some((StackPointer, 40, Some(32))),
            ),
            (
                "$T2 $esp = $T0 .raSearchStart = $eip $T0 ^ = $esp $T0 4 + =",
                Some((StackPointer, 40, None)),
            ),
            (
                "$T1 $ebp 4 + = $T0 $T1 8 - 16 @ = $eip $T1 ^ = $ebp $T1 4 - ^ =",
                Some((FramePointer, 4, Some(0))),
            ),
            ("$T0 $ebx = $eip $T0 4 + ^ =", None),
            ("= ^ +", None),
        ] {
            let layout = run(program, 40);
            let found = layout.map(|own| (own.base, own.return_address, own.frame_pointer));
            assert_eq!(found, places, "{program}");
        }
    }
}
