//! What a PDB says of the frames of 32-bit code, in its FPO and frame data streams.

use crate::search::{Reach, Search, Sources};
use crate::{guarded, os};
use pdb_addr2line::pdb::{self, FallibleIterator, PDB};
use recording::{FrameData, PeImage};
use std::collections::HashMap;
use std::fs::File;
use std::path::Path;

/// A value of a frame's program.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Value {
    Number(i64),
    /// An offset from the frame pointer if true, and else from the stack pointer.
    Address(bool, i64),
    /// The word at such an address.
    Word(bool, i64),
}

/// The place of the return address, as for [`Value::Address`], and of the caller's frame pointer.
type Places = (bool, i64, Option<i64>);

/// Runs a program such as `$T0 $ebp = $eip $T0 4 + ^ =` on symbols. `size` is that of the locals and
/// the saved registers.
fn run(program: &str, size: i64) -> Option<Places> {
    use Value::*;
    let start = [("$ebp", Address(true, 0)), ("$esp", Address(false, 0))];
    let searches = [".raSearch", ".raSearchStart"].map(|name| (name, Address(false, size)));
    let mut variables: HashMap<_, _> = start
        .into_iter()
        .chain(searches)
        .map(|(name, value)| (name, Some(value)))
        .collect();
    let mut stack: Vec<(&str, Option<Value>)> = Vec::new();
    for word in program.split_whitespace() {
        let value = match word {
            "=" => {
                let ((_, value), (name, _)) = (stack.pop()?, stack.pop()?);
                variables.insert(name, value);
                continue;
            }
            "^" => {
                if let Some(Address(base, offset)) = stack.pop()?.1 {
                    Some(Word(base, offset))
                } else {
                    None
                }
            }
            "+" | "-" | "*" | "/" | "%" | "@" => match (word, stack.pop()?.1, stack.pop()?.1) {
                ("+", Some(Number(step)), Some(Address(base, offset))) => {
                    Some(Address(base, offset + step))
                }
                ("-", Some(Number(step)), Some(Address(base, offset))) => {
                    Some(Address(base, offset - step))
                }
                _ => None,
            },
            _ => word.parse::<i32>().map_or_else(
                |_| variables.get(word).copied().flatten(),
                |number| Some(Number(number.into())),
            ),
        };
        stack.push((word, value));
    }
    match ((*variables.get("$eip")?)?, variables["$ebp"]?) {
        (Word(base, offset), Address(true, 0)) => Some((base, offset, None)),
        (Word(base, offset), Word(same, saved)) if same == base => {
            Some((base, offset, Some(saved)))
        }
        _ => None,
    }
}

fn read(path: &Path) -> pdb::Result<Vec<FrameData>> {
    let mut file = PDB::open(File::open(path)?)?;
    let (table, addresses, strings) = (
        file.frame_table()?,
        file.address_map()?,
        file.string_table().ok(),
    );
    let (mut records, mut found) = (table.iter(), Vec::new());
    while let Some(record) = records.next()? {
        // The reader gives the registers of both kinds of record in bytes.
        let size = i64::from(record.locals_size) + i64::from(record.saved_regs_size);
        let places = match (record.program, record.ty) {
            (Some(program), _) => strings
                .as_ref()
                .and_then(|strings| run(&program.to_string_lossy(strings).ok()?, size)),
            (None, pdb::FrameType::Standard) => Some((true, 4, Some(0))),
            // The older kind does not say where a function keeps the frame pointer, if it uses that for data.
            (None, _) => Some((false, size, None)),
        };
        let convert = |(has_frame_pointer, offset, saved): Places| {
            let start = record.code_start.to_rva(&addresses)?.0;
            Some(FrameData {
                code: start..start.checked_add(record.code_size)?,
                body: start.checked_add(record.prolog_size.into())?,
                has_frame_pointer,
                size: (offset + 4).try_into().ok()?,
                saved: saved
                    .map_or(0, |saved| offset + 4 - saved)
                    .try_into()
                    .ok()?,
            })
        };
        found.extend(places.and_then(convert));
    }
    found.sort_by_key(|data| data.code.start);
    Ok(found)
}

/// The frame data of the module that runs as `path`, in the order of its addresses. A program is waiting
/// for it, so no server is asked.
pub fn frame_data(path: &str, build_id: &[u8], image: &PeImage) -> Vec<FrameData> {
    let sources = Sources::default();
    let files = super::find(
        &mut Search::new(&sources, Reach::Local),
        path,
        os::recorded(path).as_deref(),
        build_id,
        image,
    );
    guarded(|| read(&files.pdb?).ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::run;

    #[test]
    fn programs_say_where_the_return_address_and_the_frame_pointer_are() {
        for (program, places) in [
            (
                "$T0 $ebp = $eip $T0 4 + ^ = $ebp $T0 ^ = $esp $T0 8 + = $L $T0 .cbSavedRegs - =",
                Some((true, 4, Some(0))),
            ),
            (
                "$T0 .raSearch = $eip $T0 ^ = $esp $T0 4 + = $ebx $T0 4 - ^ = $ebp $T0 8 - ^ =",
                Some((false, 40, Some(32))),
            ),
            (
                "$T2 $esp = $T0 .raSearchStart = $eip $T0 ^ = $esp $T0 4 + =",
                Some((false, 40, None)),
            ),
            (
                "$T1 $ebp 4 + = $T0 $T1 8 - 16 @ = $eip $T1 ^ = $ebp $T1 4 - ^ =",
                Some((true, 4, Some(0))),
            ),
            ("$T0 $ebx = $eip $T0 4 + ^ =", None),
            ("= ^ +", None),
        ] {
            assert_eq!(run(program, 40), places, "{program}");
        }
    }
}
