//! A process's list of mappings. [`super::procfs`] says why no library parses it.

use super::shared::{AGENT_NAME, LEDGER_NAME};
use std::ffi::OsStr;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// What the kernel adds to the name of a file that has none any more.
pub const DELETED: &[u8] = b" (deleted)";

/// One line of `/proc/PID/maps`.
#[derive(Debug, PartialEq)]
pub struct Area {
    pub range: Range<u64>,
    pub readable: bool,
    pub writable: bool,
    pub executable: bool,
    pub shared: bool,
    /// Where it starts in its file.
    pub offset: u64,
    /// Its file's number, or zero.
    pub inode: u64,
    /// A path, a name in brackets, or nothing.
    pub name: Vec<u8>,
}

impl Area {
    pub fn is_file(&self) -> bool {
        self.name.starts_with(b"/")
    }

    pub fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Its name as a path.
    pub fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.name))
    }

    /// The last part of its file's path.
    pub fn file_name(&self) -> String {
        let last = self.name.rsplit(|byte| *byte == b'/').next();
        String::from_utf8_lossy(last.unwrap_or_default()).into()
    }

    fn file_name_starts_with(&self, starts: &[&str]) -> bool {
        let name = self.file_name();
        starts.iter().any(|start| name.starts_with(start))
    }

    /// Whether it is the stack that the kernel made for the first thread.
    pub fn is_first_stack(&self) -> bool {
        self.name == b"[stack]"
    }

    /// Whether it is the heap that `brk` moves.
    pub fn is_break_heap(&self) -> bool {
        self.name == b"[heap]"
    }

    pub fn is_libc(&self) -> bool {
        self.file_name_starts_with(&["libc.so", "libc-2.", "ld-musl-", "libc.musl-"])
    }

    pub fn is_loader(&self) -> bool {
        self.file_name_starts_with(&["ld-", "ld.so"])
    }

    /// Before glibc 2.34, threads have a library of their own.
    pub fn is_libpthread(&self) -> bool {
        self.file_name_starts_with(&["libpthread.so", "libpthread-2."])
    }

    pub fn is_ledger(&self) -> bool {
        self.name
            .strip_prefix(b"/memfd:")
            .is_some_and(|name| name.starts_with(LEDGER_NAME.as_bytes()))
    }

    pub fn is_agent(&self) -> bool {
        let file = self
            .name
            .rsplit(|byte| b"/:".contains(byte))
            .next()
            .unwrap_or_default();
        file.strip_prefix(AGENT_NAME.as_bytes())
            .is_some_and(|rest| matches!(rest, b"" | DELETED) || rest.starts_with(b".so"))
    }

    /// Whether it is private memory with no particular role.
    pub fn is_anonymous(&self) -> bool {
        self.name.is_empty() || self.name.starts_with(b"[anon:")
    }
}

fn hexadecimal(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits, 16).ok()
}

fn parse(line: &[u8]) -> Option<Area> {
    // The name is last, and may have spaces.
    let mut fields = line.splitn(6, |byte| *byte == b' ');
    let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
    let &[read, write, execute, share] = fields.next()? else {
        return None;
    };
    let offset = str::from_utf8(fields.next()?).ok()?;
    let _device = fields.next()?;
    let inode = str::from_utf8(fields.next()?).ok()?;
    let name = fields.next().unwrap_or_default();
    Some(Area {
        range: hexadecimal(start)?..hexadecimal(end)?,
        readable: read == b'r',
        writable: write == b'w',
        executable: execute == b'x',
        shared: share == b's',
        offset: hexadecimal(offset)?,
        inode: inode.parse().ok()?,
        name: name.trim_ascii_start().to_vec(),
    })
}

fn lines(file: &[u8]) -> impl Iterator<Item = &[u8]> {
    file.split(|byte| *byte == b'\n')
}

/// Whether a line of `smaps` gives one of these amounts, and that is not zero.
fn has_some(line: &[u8], amounts: &[&[u8]]) -> bool {
    amounts.iter().any(|name| line.starts_with(name)) && !line.ends_with(b" 0 kB")
}

/// The mappings, in address order.
pub fn read(pid: u32) -> io::Result<Vec<Area>> {
    let file = super::process::read_of(pid, "maps")?;
    Ok(lines(&file).filter_map(parse).collect())
}

/// The starts of the mappings that have no page in memory or in swap.
pub fn untouched(pid: u32) -> io::Result<Vec<u64>> {
    let file = std::fs::read(format!("/proc/{pid}/smaps"))?;
    let mut starts = Vec::new();
    // The mapping whose lines these are, as long as none of them has shown a page.
    let mut empty = None;
    for line in lines(&file) {
        if let Some(area) = parse(line) {
            starts.extend(empty.replace(area.range.start));
        } else if has_some(line, &[b"Rss:", b"Swap:", b"Private_Hugetlb:"]) {
            empty = None;
        }
    }
    starts.extend(empty);
    Ok(starts)
}

/// What the flags of a process's mappings mean for a copy of it.
#[derive(Default)]
pub struct Flags {
    /// Whether any of the program's memory is left out of a child, or wiped in it, besides the
    /// `wiped_pages`.
    pub has_uninherited: bool,
    /// The single pages that are wiped in a child. As a rule one only tells a library of a fork, as
    /// the agent's does.
    pub wiped_pages: Vec<Range<u64>>,
    /// Whether any is registered with `userfaultfd`.
    pub has_own_fault_handler: bool,
}

impl Flags {
    pub fn of(pid: u32) -> Self {
        let file = super::process::read_of(pid, "smaps").unwrap_or_default();
        let mut found = Flags::default();
        let mut range = 0..0;
        let mut has_data = false;
        for line in lines(&file) {
            if let Some(area) = parse(line) {
                range = area.range;
                has_data = false;
            }
            has_data |= has_some(line, &[b"Anonymous:", b"Swap:"]);
            if let Some(flags) = line.strip_prefix(b"VmFlags:") {
                found.add(&range, has_data, flags);
            }
        }
        found
    }

    /// Takes in one mapping's `flags`, which have two letters each.
    fn add(&mut self, range: &Range<u64>, has_data: bool, flags: &[u8]) {
        let has = |flag: &[u8]| flags.split(|byte| *byte == b' ').any(|one| one == flag);
        let is_wiped = has(b"wf");
        let is_left_out = has(b"dc");
        if is_wiped && range.end - range.start <= super::memory::page_size() {
            self.wiped_pages.push(range.clone());
        } else if is_left_out || is_wiped {
            // The kernel's own shared mappings, such as rings, have this flag and hold nothing.
            // They cannot grow, or are a device's, or are bare page frames.
            let is_kernels = has(b"sh") && (has(b"de") || has(b"io") || has(b"pf"));
            let may_hold_data = has(b"wr") || has_data;
            self.has_uninherited |= may_hold_data && !is_kernels;
        }
        // `userfaultfd` takes missing pages, minor faults, or writes to protected pages.
        self.has_own_fault_handler |= has(b"um") || has(b"ui") || has(b"uw");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_hold_spaces_and_any_bytes() {
        let area =
            parse(b"7f00-7f80 r-xs 00001000 fe:00 42        /my files/\xff.so (deleted)").unwrap();
        assert_eq!(
            (area.range, area.name.as_slice()),
            (0x7f00..0x7f80, b"/my files/\xff.so (deleted)".as_slice())
        );
        assert_eq!(
            [area.readable, area.writable, area.executable, area.shared],
            [true, false, true, true]
        );
        assert!(
            parse(b"7f00-7f80 rw-p 00000000 00:00 0 ")
                .unwrap()
                .is_anonymous()
        );
        assert_eq!(parse(b"Rss:                   4 kB"), None);
    }
}
