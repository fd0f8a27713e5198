//! Answers a 32-bit agent's [questions](ledger::question) about frames, from the modules' PDBs.

use super::stacks::records;
use ledger::Ledger;
use ledger::question::Answer;
use recording::{FrameData, PeImage};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// Reads the frame data of the module with this path and build id, in the order of its addresses.
pub type ReadFrameData = fn(&str, &[u8], &PeImage) -> Vec<FrameData>;

/// How far back a record that encloses later ones is looked for.
const NESTING: usize = 64;

/// The frame data of the modules that were asked about, by their build ids.
pub struct Questions {
    read: ReadFrameData,
    tables: RefCell<FxHashMap<Vec<u8>, Vec<FrameData>>>,
}

fn look_up(table: &[FrameData], offset: u32) -> Answer {
    let before = &table[..table.partition_point(|data| data.code.start <= offset)];
    match before
        .iter()
        .rev()
        .take(NESTING)
        .find(|data| data.code.contains(&offset))
    {
        Some(&FrameData {
            body,
            has_frame_pointer,
            size,
            saved,
            ..
        }) if body <= offset => Answer::Frame {
            has_frame_pointer,
            size,
            saved,
            body: offset - body,
        },
        _ if table.is_empty() => Answer::NoData,
        _ => Answer::Unknown,
    }
}

impl Questions {
    pub fn new(read: ReadFrameData) -> Self {
        Questions {
            read,
            tables: RefCell::default(),
        }
    }

    /// Answers the question that is waiting, if one is.
    pub fn serve(&self, pid: u32, ledger: Ledger) {
        let word = &ledger.header().mailbox.question;
        if let Some(address) = Answer::wanted(word.load(Acquire)).map(u64::from) {
            let answer = self.answer(pid, ledger, address).unwrap_or(Answer::NoData);
            let _ = word.compare_exchange(address, answer.pack(), AcqRel, Acquire);
        }
    }

    fn answer(&self, pid: u32, ledger: Ledger, address: u64) -> Option<Answer> {
        let (_, module) = records(ledger)
            .filter(|(_, module)| module.span.get().contains(&address))
            .last()?;
        let read = |build_id: &Vec<u8>| {
            let process::Identified { path, pe_image, .. } = process::identify_module(
                pid,
                &ledger.header().layout,
                module,
                &mut process::Libraries::default(),
            );
            pe_image
                .map(|image| (self.read)(&String::from_utf8_lossy(&path), build_id, &image))
                .unwrap_or_default()
        };
        let mut tables = self.tables.borrow_mut();
        let table = tables
            .entry(module.build_id_bytes().collect())
            .or_insert_with_key(read);
        Some(look_up(
            table,
            address.wrapping_sub(module.bias.load(Relaxed)) as u32,
        ))
    }
}
