//! A process's list of mappings.

use super::shared::{AGENT_NAME, LEDGER_NAME};
use std::io;
use std::ops::Range;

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

    /// The last part of its file's path.
    pub fn file_name(&self) -> String {
        String::from_utf8_lossy(
            self.name
                .rsplit(|byte| *byte == b'/')
                .next()
                .unwrap_or_default(),
        )
        .into()
    }

    pub fn is_libc(&self) -> bool {
        let name = self.file_name();
        ["libc.so", "libc-2.", "ld-musl-", "libc.musl-"]
            .iter()
            .any(|start| name.starts_with(start))
    }

    pub fn is_loader(&self) -> bool {
        ["ld-", "ld.so"]
            .iter()
            .any(|start| self.file_name().starts_with(start))
    }

    /// Before glibc 2.34, threads have a library of their own.
    pub fn is_libpthread(&self) -> bool {
        ["libpthread.so", "libpthread-2."]
            .iter()
            .any(|start| self.file_name().starts_with(start))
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
            .is_some_and(|rest| matches!(rest, b"" | b" (deleted)") || rest.starts_with(b".so"))
    }

    /// Whether it is private memory with no particular role.
    pub fn is_anonymous(&self) -> bool {
        self.name.is_empty() || self.name.starts_with(b"[anon:")
    }
}

fn parse(line: &[u8]) -> Option<Area> {
    let mut fields = line.splitn(6, |byte| *byte == b' ');
    let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
    let &[read, write, execute, share] = fields.next()? else {
        return None;
    };
    Some(Area {
        range: u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?,
        readable: read == b'r',
        writable: write == b'w',
        executable: execute == b'x',
        shared: share == b's',
        offset: u64::from_str_radix(str::from_utf8(fields.next()?).ok()?, 16).ok()?,
        inode: str::from_utf8(fields.nth(1)?).ok()?.parse().ok()?,
        name: fields
            .next()
            .unwrap_or_default()
            .trim_ascii_start()
            .to_vec(),
    })
}

/// The mappings, in address order.
pub fn read(pid: u32) -> io::Result<Vec<Area>> {
    Ok(super::process::read_of(pid, "maps")?
        .split(|byte| *byte == b'\n')
        .filter_map(parse)
        .collect())
}

/// The starts of the mappings that have no page in memory or in swap.
pub fn untouched(pid: u32) -> io::Result<Vec<u64>> {
    let mut starts = Vec::new();
    for line in std::fs::read(format!("/proc/{pid}/smaps"))?.split(|byte| *byte == b'\n') {
        if let Some(area) = parse(line) {
            starts.push((area.range.start, true));
        } else if let Some((_, empty)) = starts.last_mut()
            && [b"Rss:".as_slice(), b"Swap:", b"Private_Hugetlb:"]
                .iter()
                .any(|name| line.starts_with(name))
        {
            *empty &= line.ends_with(b" 0 kB");
        }
    }
    Ok(starts
        .into_iter()
        .filter(|(_, empty)| *empty)
        .map(|(start, _)| start)
        .collect())
}

/// What the flags of a process's mappings mean for a copy of it.
#[derive(Default)]
pub struct Flags {
    /// Whether any of the program's memory is left out of a child, or wiped in it, besides these pages.
    pub has_uninherited: bool,
    /// The single pages that are wiped in a child. As a rule one only tells a library of a fork, as the agent's does.
    pub wiped_pages: Vec<Range<u64>>,
    /// Whether any is registered with `userfaultfd`.
    pub has_own_fault_handler: bool,
}

impl Flags {
    pub fn of(pid: u32) -> Self {
        let mut found = Flags::default();
        let (mut range, mut has_data) = (0..0, false);
        for line in super::process::read_of(pid, "smaps")
            .unwrap_or_default()
            .split(|byte| *byte == b'\n')
        {
            if let Some(area) = parse(line) {
                (range, has_data) = (area.range, false);
            }
            has_data |= (line.starts_with(b"Anonymous:") || line.starts_with(b"Swap:"))
                && !line.ends_with(b" 0 kB");
            let Some(flags) = line.strip_prefix(b"VmFlags:") else {
                continue;
            };
            let has = |flag: &[u8]| flags.split(|byte| *byte == b' ').any(|one| one == flag);
            if has(b"wf") && range.end - range.start <= super::memory::page_size() {
                found.wiped_pages.push(range.clone());
            } else if has(b"dc") || has(b"wf") {
                // The kernel's own shared mappings, such as rings, have this flag and hold nothing.
                let is_kernels = has(b"sh") && (has(b"de") || has(b"io") || has(b"pf"));
                found.has_uninherited |= (has(b"wr") || has_data) && !is_kernels;
            }
            found.has_own_fault_handler |= has(b"um") || has(b"ui") || has(b"uw");
        }
        found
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
