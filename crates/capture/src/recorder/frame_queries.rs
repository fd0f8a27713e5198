//! Answers a 32-bit agent's [questions](ledger::question) about frames, from the modules' PDBs.

use super::ledger_stacks;
use crate::symbols::Symbols;
use ledger::question::Answer;
use ledger::{Layout, Ledger};
use process::Libraries;
use recording::FrameData;
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// How far back a record that encloses later ones is looked for.
const NESTING: usize = 64;

#[derive(Default)]
pub struct FrameQueries {
    /// The frame data of the modules that were asked about, by their build ids.
    tables: FxHashMap<Vec<u8>, Vec<FrameData>>,
}

impl FrameQueries {
    /// Answers the question that is waiting, if one is.
    pub fn serve(&mut self, pid: u32, ledger: Ledger, symbols: &dyn Symbols) {
        let word = &ledger.header().mailbox.question;
        let Some(address) = Answer::wanted(word.load(Acquire)).map(u64::from) else {
            return;
        };
        let answer = self.answer(pid, ledger, address, symbols);
        // The agent may have given up meanwhile, and asked something else.
        let _ = word.compare_exchange(address, answer.pack(), AcqRel, Acquire);
    }

    fn answer(&mut self, pid: u32, ledger: Ledger, address: u64, symbols: &dyn Symbols) -> Answer {
        let last_loaded = ledger_stacks::modules(ledger)
            .filter(|(_, module)| module.span.get().contains(&address))
            .last();
        let Some((_, module)) = last_loaded else {
            return Answer::NoData;
        };
        let layout = &ledger.header().layout;
        let table = self
            .tables
            .entry(module.build_id_bytes().collect())
            .or_insert_with_key(|build_id| read_table(pid, layout, module, build_id, symbols));
        let offset = address.wrapping_sub(module.bias.load(Relaxed));
        look_up(table, offset as u32)
    }
}

fn read_table(
    pid: u32,
    layout: &Layout,
    module: &ledger::Module,
    build_id: &[u8],
    symbols: &dyn Symbols,
) -> Vec<FrameData> {
    let file = process::identify_module(pid, layout, module, &mut Libraries::default());
    match file.pe_image {
        Some(image) => symbols.frame_data(&String::from_utf8_lossy(&file.path), build_id, &image),
        None => Vec::new(),
    }
}

fn look_up(table: &[FrameData], offset: u32) -> Answer {
    if table.is_empty() {
        return Answer::NoData;
    }
    let begun = table.partition_point(|data| data.code.start <= offset);
    let mut nearest = table[..begun].iter().rev().take(NESTING);
    match nearest.find(|data| data.code.contains(&offset)) {
        // Before its body, a function has not made all of its frame.
        Some(data) if data.body <= offset => Answer::Frame {
            has_frame_pointer: data.has_frame_pointer,
            size: data.size,
            saved: data.saved,
            body: offset - data.body,
        },
        _ => Answer::Unknown,
    }
}
