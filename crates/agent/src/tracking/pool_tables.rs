//! The tables for the blocks of a program's own pools. Those lie inside other blocks, so they
//! cannot share the heap's.

use crate::memory::Arena;
use crate::tables::{BlockTable, Lists};

#[derive(Clone)]
pub struct PoolTables {
    pub blocks: BlockTable,
    /// For pools that free in bulk, each one's blocks. A block that is freed singly stays in its
    /// list.
    pub lists: Option<Lists>,
}

impl PoolTables {
    pub fn new(arena: &Arena, frees_in_bulk: bool) -> Option<Self> {
        let mut lists = None;
        if frees_in_bulk {
            lists = Some(Lists::new(arena)?);
        }
        Some(PoolTables {
            blocks: BlockTable::new(arena, true)?,
            lists,
        })
    }
}
