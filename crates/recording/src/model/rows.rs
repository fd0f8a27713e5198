//! The rows of a tick. They are most of a recording, so they stay packed in memory too.

use super::{Amount, SiteId};

/// What happened in one tick to the blocks of one site and birth tick.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Row {
    /// The site.
    pub site: SiteId,
    /// The number of the tick in which the blocks were allocated.
    pub born: u32,
    /// The blocks that were added to that tick's. Almost always zero if it is an earlier tick.
    pub allocated: Amount,
    /// The blocks that were freed.
    pub freed: Amount,
}

impl Row {
    /// By how much it changed the live bytes, which may be less than zero.
    #[inline]
    pub fn net_bytes(self) -> f64 {
        self.allocated.bytes as f64 - self.freed.bytes as f64
    }
}

/// A tick's rows as variable-length integers. Each is its distance from the previous row's site,
/// its age in ticks, and the two amounts.
///
/// A file has these very bytes, since packing them anew would be most of the cost of reading and
/// writing. So another packing must keep this one, as a conversion in the stored form.
#[derive(Clone, Debug, PartialEq)]
pub struct Rows(pub(crate) Vec<u8>);

/// A typical row packs into this many bytes.
const USUAL_ROW_BYTES: usize = 8;

impl Rows {
    /// Packs the rows of the tick with this number. Those of one site and birth are summed.
    pub(super) fn pack(tick: u32, rows: &mut [Row]) -> Self {
        rows.sort_unstable_by_key(|row| u64::from(row.site.0) << 32 | u64::from(row.born));
        let mut packed = Vec::with_capacity(rows.len() * USUAL_ROW_BYTES);
        let mut previous_site = 0;
        for cohort in rows.chunk_by(|a, b| a.site == b.site && a.born == b.born) {
            let site = cohort[0].site.0;
            let age = tick.saturating_sub(cohort[0].born);
            let allocated: Amount = cohort.iter().map(|row| row.allocated).sum();
            let freed: Amount = cohort.iter().map(|row| row.freed).sum();
            put_varint(&mut packed, (site - previous_site).into());
            put_varint(&mut packed, age.into());
            put_varint(&mut packed, allocated.bytes);
            put_varint(&mut packed, allocated.blocks);
            put_varint(&mut packed, freed.bytes);
            put_varint(&mut packed, freed.blocks);
            previous_site = site;
        }
        packed.shrink_to_fit();
        Rows(packed)
    }

    /// The rows of the tick with this number.
    #[inline]
    pub(super) fn unpack(&self, tick: u32) -> impl Iterator<Item = Row> + '_ {
        Unpacker {
            rest: &self.0,
            site: 0,
            tick,
        }
    }
}

/// A type of its own, because a closure's loop is not inlined into the analyses that drive it.
struct Unpacker<'a> {
    rest: &'a [u8],
    site: u32,
    tick: u32,
}

impl Iterator for Unpacker<'_> {
    type Item = Row;

    #[inline(always)]
    fn next(&mut self) -> Option<Row> {
        let rest = &mut self.rest;
        self.site = self.site.saturating_add(varint(rest)?.try_into().ok()?);
        let born = self.tick.saturating_sub(varint(rest)?.try_into().ok()?);
        let allocated = Amount {
            bytes: varint(rest)?,
            blocks: varint(rest)?,
        };
        let freed = Amount {
            bytes: varint(rest)?,
            blocks: varint(rest)?,
        };
        Some(Row {
            site: SiteId(self.site),
            born,
            allocated,
            freed,
        })
    }
}

/// Adds a LEB128 integer. Every tick and every analysis handles all rows, and this is several
/// times as fast as going through serde.
#[inline(always)]
fn put_varint(bytes: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

/// Takes what [`put_varint`] added.
#[inline(always)]
fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let first = *bytes.split_off_first()?;
    if first < 0x80 {
        return Some(first.into());
    }
    let mut value = u64::from(first & 0x7f);
    for shift in (1..10).map(|index| 7 * index) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}
