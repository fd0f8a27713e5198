//! The first row: how cells are separated, and what each column holds.

use super::cells::Cells;
use super::names::{self, CustomNames, Meaning};
use memchr::memmem;

/// How the first cell begins, in `(PDH-CSV 4.0) (zone)(bias)`.
const PDH_MARK: &str = "(pdh-";
/// So many counters that were not understood are named to the user.
const UNKNOWN_COUNTERS: usize = 6;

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
    pub unknown_counters: Vec<String>,
}

impl Header {
    pub fn parse(line: &str, custom_names: &CustomNames, cells: &mut Cells) -> Header {
        let separator = separator(line);
        cells.split(line.as_bytes(), separator);
        let titles: Vec<_> = cells.iter().map(String::from_utf8_lossy).collect();
        let marked = titles
            .iter()
            .position(|title| title.to_ascii_lowercase().contains(PDH_MARK));
        let time = marked
            .or_else(|| titles.iter().position(|title| Path::parse(title).is_none()))
            .unwrap_or(0);

        let mut width = time + 1;
        let mut columns = Vec::new();
        let mut unknown = Vec::new();
        for (index, title) in titles.iter().enumerate() {
            let Some(path) = Path::parse(title) else {
                continue;
            };
            width = width.max(index + 1);
            let instance = path.instance.unwrap_or(path.object);
            let is_total = instance.replace(' ', "_").eq_ignore_ascii_case("_total");
            match names::meaning(path.object, path.counter, custom_names) {
                Some(_) if is_total => {}
                Some(meaning) => columns.push(Column {
                    index,
                    meaning,
                    host: path.host.into(),
                    instance: instance.into(),
                }),
                None if path.may_be_of_a_process() => unknown.push(path),
                None => {}
            }
        }
        Header {
            separator,
            width,
            time,
            bias: titles.get(time).and_then(|title| bias(title)),
            columns,
            unknown_counters: counters_of_the_largest_object(unknown),
        }
    }
}

/// `\\host\object(instance)\counter`.
struct Path<'a> {
    host: &'a str,
    object: &'a str,
    instance: Option<&'a str>,
    counter: &'a str,
}

impl<'a> Path<'a> {
    fn parse(cell: &'a str) -> Option<Self> {
        let (host, rest) = match cell.strip_prefix("\\\\") {
            Some(rest) => rest.split_once('\\')?,
            None => ("", cell.strip_prefix('\\')?),
        };
        let (object, counter) = rest.rsplit_once('\\')?;
        let with_instance = object
            .strip_suffix(')')
            .and_then(|object| object.split_once('('));
        Some(Path {
            host,
            object: with_instance.map_or(object, |(object, _)| object),
            instance: with_instance.map(|(_, instance)| instance),
            counter,
        })
    }

    /// Processors and disks have numbers for instances, and sums begin with an underscore.
    fn may_be_of_a_process(&self) -> bool {
        let starts_no_name = |character: char| character == '_' || character.is_ascii_digit();
        self.instance
            .is_some_and(|name| !name.starts_with(starts_no_name))
    }
}

/// The separator that splits the line into the most paths. Of equals, the last in the list wins.
fn separator(line: &str) -> u8 {
    let is_path = |cell: &&str| cell.trim_start_matches([' ', '"']).starts_with('\\');
    let paths = |separator: &u8| line.split(char::from(*separator)).filter(is_path).count();
    b"|\t;,".iter().copied().max_by_key(paths).unwrap_or(b',')
}

/// The number in the last brackets of the first cell.
fn bias(title: &str) -> Option<i64> {
    let (_, minutes) = title.strip_suffix(')')?.rsplit_once('(')?;
    minutes.parse::<i16>().ok().map(Into::into)
}

fn counters_of_the_largest_object(mut paths: Vec<Path>) -> Vec<String> {
    paths.sort_by_key(|path| (path.object, path.counter));
    let objects = paths.chunk_by(|a, b| a.object == b.object);
    let largest = objects
        .max_by_key(|object| object.len())
        .unwrap_or_default();
    largest
        .chunk_by(|a, b| a.counter == b.counter)
        .map(|same| same[0].counter.into())
        .take(UNKNOWN_COUNTERS)
        .collect()
}

/// Whether a line has PDH's mark, or the path of a counter at the start of a cell.
pub fn is_header(line: &[u8]) -> bool {
    let is_mark = |at: usize| {
        let start = line.get(at..at + PDH_MARK.len());
        start.is_some_and(|start| start.eq_ignore_ascii_case(PDH_MARK.as_bytes()))
    };
    let has_mark = memchr::memchr_iter(b'(', line).any(|at| is_mark(at) && starts_cell(line, at));
    // The first cell is the time's, so a path at the very start is something else.
    let is_path = |at: usize| at > 0 && starts_cell(line, at) && has_instance(&line[at + 2..]);
    has_mark || memmem::find_iter(line, b"\\\\").any(is_path)
}

fn starts_cell(line: &[u8], at: usize) -> bool {
    let before = line[..at].trim_ascii_end().last();
    before.is_none_or(|byte| b"\",;|".contains(byte)) || line[at - 1] == b'\t'
}

/// Whether text begins with `host\object(instance)\counter`.
fn has_instance(text: &[u8]) -> bool {
    let cell = text
        .split(|byte| b"\",;\t".contains(byte))
        .next()
        .unwrap_or_default();
    memchr::memchr_iter(b'\\', cell).count() == 2 && memmem::find(cell, b")\\").is_some()
}
