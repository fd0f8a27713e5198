//! The first row: how cells are separated, and what each column holds.

use super::cells::Cells;
use super::names::{self, Meaning};
use crate::{Options, text};
use encoding_rs::{BIG5, GBK, SHIFT_JIS, WINDOWS_1251, WINDOWS_1252};
use memchr::memmem;

/// Whether a line has PDH's mark, or the path of a counter at the start of a cell.
pub fn is_header(line: &[u8]) -> bool {
    let starts_cell = |at: usize| {
        line[..at]
            .trim_ascii_end()
            .last()
            .is_none_or(|byte| b"\",;|".contains(byte))
            || line[at - 1] == b'\t'
    };
    let is_mark = |at: usize| {
        line.get(at..at + 5)
            .is_some_and(|mark| mark.eq_ignore_ascii_case(b"(pdh-"))
            && starts_cell(at)
    };
    let is_path = |at: usize| {
        let cell = line[at + 2..]
            .split(|byte| b"\",;\t".contains(byte))
            .next()
            .unwrap_or_default();
        memchr::memchr_iter(b'\\', cell).count() == 2 && memmem::find(cell, b")\\").is_some()
    };
    memchr::memchr_iter(b'(', line).any(is_mark)
        || memmem::find_iter(line, b"\\\\").any(|at| at > 0 && starts_cell(at) && is_path(at))
}

/// `\\host\object(instance)\counter`.
struct Path<'a> {
    host: &'a str,
    object: &'a str,
    instance: Option<&'a str>,
    counter: &'a str,
}

fn path(cell: &str) -> Option<Path<'_>> {
    let (host, rest) = match cell.strip_prefix("\\\\") {
        Some(rest) => rest.split_once('\\')?,
        None => ("", cell.strip_prefix('\\')?),
    };
    let (object, counter) = rest.rsplit_once('\\')?;
    let instance = object
        .strip_suffix(')')
        .and_then(|object| object.split_once('('));
    let (object, instance) = instance.map_or((object, None), |(object, instance)| {
        (object, Some(instance))
    });
    Some(Path {
        host,
        object,
        instance,
        counter,
    })
}

pub struct Column {
    pub index: usize,
    pub meaning: Meaning,
    pub host: String,
    /// The process, or for a counter of the whole machine, its object.
    pub instance: String,
}

#[derive(Default)]
pub struct Header {
    pub separator: u8,
    /// The number of cells, without a description or empty ones at the end.
    pub width: usize,
    /// The column of the time.
    pub time: usize,
    /// The minutes to add to a time to get UTC.
    pub bias: Option<i64>,
    pub columns: Vec<Column>,
    /// Some counters that were not understood, of the object with the most instances.
    pub strangers: Vec<String>,
}

impl Header {
    pub fn parse(line: &[u8], options: &Options, cells: &mut Cells) -> Header {
        let guessed = Header::of(&text::decode(line), options, cells);
        if str::from_utf8(line).is_ok() {
            return guessed;
        }
        // A few words are little to guess a code page from. The right one gives names that are known.
        let others = [WINDOWS_1252, WINDOWS_1251, SHIFT_JIS, GBK, BIG5]
            .map(|page| Header::of(&page.decode(line).0, options, cells));
        others.into_iter().fold(guessed, |best, other| {
            if other.columns.len() > best.columns.len() {
                other
            } else {
                best
            }
        })
    }

    fn of(line: &str, options: &Options, cells: &mut Cells) -> Header {
        let paths = |separator: &u8| {
            line.split(char::from(*separator))
                .filter(|cell| cell.trim_start_matches([' ', '"']).starts_with('\\'))
                .count()
        };
        let separator = b"|\t;,".iter().copied().max_by_key(paths).unwrap_or(b',');
        cells.split(line.as_bytes(), separator);
        let names: Vec<_> = cells.iter().map(String::from_utf8_lossy).collect();
        let time = names
            .iter()
            .position(|name| name.to_ascii_lowercase().contains("(pdh-"));
        let time = time
            .or(names.iter().position(|name| path(name).is_none()))
            .unwrap_or(0);
        let bias = names.get(time).and_then(|name| {
            name.strip_suffix(')')?
                .rsplit_once('(')?
                .1
                .parse::<i16>()
                .ok()
        });
        let mut header = Header {
            separator,
            width: time + 1,
            time,
            bias: bias.map(Into::into),
            ..Header::default()
        };
        let mut strangers = Vec::new();
        for (index, path) in names
            .iter()
            .enumerate()
            .filter_map(|(index, name)| Some((index, path(name)?)))
        {
            header.width = header.width.max(index + 1);
            let named = options
                .counters
                .iter()
                .find(|(_, name)| names::is_among(path.counter, name));
            let is_replaced = |meaning: &_| {
                options
                    .counters
                    .iter()
                    .any(|(counter, _)| Meaning::Counter(*counter) == *meaning)
            };
            let known = || {
                names::meaning(path.object, path.counter).filter(|meaning| !is_replaced(meaning))
            };
            let instance = path.instance.unwrap_or(path.object);
            match named
                .map(|(counter, _)| Meaning::Counter(*counter))
                .or_else(known)
            {
                Some(_) if instance.replace(' ', "_").eq_ignore_ascii_case("_total") => {}
                Some(meaning) => header.columns.push(Column {
                    index,
                    meaning,
                    host: path.host.into(),
                    instance: instance.into(),
                }),
                None if path.instance.is_some_and(|name| {
                    !name.starts_with(|c: char| c == '_' || c.is_ascii_digit())
                }) =>
                {
                    strangers.push(path)
                }
                None => {}
            }
        }
        strangers.sort_by_key(|path| (path.object, path.counter));
        let most = strangers
            .chunk_by(|a, b| a.object == b.object)
            .max_by_key(|object| object.len())
            .unwrap_or_default();
        header.strangers = most
            .chunk_by(|a, b| a.counter == b.counter)
            .map(|same| same[0].counter.into())
            .take(6)
            .collect();
        header
    }
}
