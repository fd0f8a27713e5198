//! The stored form: how an [`Entry`] looks in a file.
//!
//! The types here are frozen. postcard writes no names, so the order of their fields and variants
//! is the format, and users keep files of every format. Each type stands beside its conversions
//! from and to the model's type of the same name, which says what the fields mean. An id is stored
//! as its number, and text is borrowed from the entry or from the file's bytes.
//!
//! To store something new, such as a field that the model has gained:
//!
//! 1. Add a variant at the end of `Entry` or `Update`, here and in the `entry` module. Change no
//!    type that exists. Its conversion gives the new field the value that older files imply.
//! 2. Raise `file::VERSION`, so that an older release asks to be upgraded.
//! 3. Add a sample of the new format to `tests/compatibility.rs`.

mod code;
mod entries;
mod memory;
mod process;
mod profile;
mod scan;

use crate::entry::Entry;
use crate::model::SiteId;
use serde::Serializer;

/// Adds an entry to the end of `bytes`.
pub fn encode(entry: &Entry, bytes: &mut Vec<u8>) {
    let stored = entries::Entry::from(entry);
    *bytes = postcard::to_extend(&stored, std::mem::take(bytes)).expect("a vector takes any bytes");
}

/// Takes an entry from the start of `bytes`.
pub fn decode(bytes: &mut &[u8]) -> postcard::Result<Entry> {
    let (stored, rest) = postcard::take_from_bytes::<entries::Entry>(bytes)?;
    *bytes = rest;
    Ok(stored.into())
}

/// Writes a slice in one piece. serde would give the same result, one byte at a time.
fn as_bytes<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

/// Converts a list, in either direction.
fn convert_all<T>(list: impl IntoIterator<Item: Into<T>>) -> Vec<T> {
    list.into_iter().map(Into::into).collect()
}

fn store_by_site<'a, M, S>(list: &'a [(SiteId, M)], store: fn(&'a M) -> S) -> Vec<(u32, S)> {
    list.iter()
        .map(|(site, value)| (site.0, store(value)))
        .collect()
}

fn load_by_site<S: Into<M>, M>(list: Vec<(u32, S)>) -> Vec<(SiteId, M)> {
    list.into_iter()
        .map(|(site, value)| (SiteId(site), value.into()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::entry::Update;
    use crate::model::{Amount, FrameId, Holder, Holding, Limit, Object, Sample, Scan};

    /// The sample of format 4 pins all the others.
    #[test]
    fn the_entries_that_no_whole_sample_has_keep_their_bytes() {
        let sample = Sample {
            time: 300,
            values: [Some(9), None, None, Some(8), None],
        };
        let limit = Limit {
            is_cgroup: true,
            total: 90,
            available: 80,
        };
        let holding = Holding {
            holder: Holder::OlderBlockOf(FrameId(20)),
            object: Object {
                site: SiteId(21),
                class: None,
            },
            amount: Amount::block(22),
            linked: 23,
            depth: 24,
        };
        let scan = Scan {
            time: 5,
            at_exit: true,
            holdings: vec![holding],
            ..Scan::default()
        };
        let scan_bytes = [&[4, 5, 1][..], &[0; 9], &[1, 7, 20, 21, 0, 22, 1, 23, 24]].concat();
        let cases: [(Update, &[u8]); 4] = [
            (Update::Pid(77), &[15, 77]),
            (Update::Sample(sample), &[11, 0xac, 2, 1, 9, 0, 0, 1, 8, 0]),
            (Update::Limit(limit), &[7, 1, 90, 80]),
            (Update::Scan(scan), &scan_bytes),
        ];
        for (update, update_bytes) in cases {
            let entry = Entry::Update(3, update);
            let mut bytes = Vec::new();
            encode(&entry, &mut bytes);
            assert_eq!(bytes, [&[7, 3], update_bytes].concat());
            assert_eq!(decode(&mut bytes.as_slice()), Ok(entry));
        }
    }
}
