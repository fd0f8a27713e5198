//! A process's list of mappings.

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
    /// A path, a name in brackets, or nothing.
    pub name: Vec<u8>,
}

impl Area {
    pub fn is_file(&self) -> bool {
        self.name.starts_with(b"/")
    }

    /// Whether it is private memory with no particular role.
    pub fn is_anonymous(&self) -> bool {
        self.name.is_empty() || self.name.starts_with(b"[anon:")
    }
}

fn parse(line: &[u8]) -> Option<Area> {
    let mut fields = line.splitn(6, |byte| *byte == b' ');
    let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
    let &[read, write, execute, share] = fields.next()? else { return None };
    Some(Area {
        range: u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?,
        readable: read == b'r',
        writable: write == b'w',
        executable: execute == b'x',
        shared: share == b's',
        name: fields.nth(3).unwrap_or_default().trim_ascii_start().to_vec(),
    })
}

/// The mappings, in address order.
pub fn read(pid: u32) -> io::Result<Vec<Area>> {
    Ok(std::fs::read(format!("/proc/{pid}/maps"))?.split(|byte| *byte == b'\n').filter_map(parse).collect())
}

/// The starts of the mappings that have no page in memory or in swap.
pub fn untouched(pid: u32) -> io::Result<Vec<u64>> {
    let mut starts = Vec::new();
    for line in std::fs::read(format!("/proc/{pid}/smaps"))?.split(|byte| *byte == b'\n') {
        if let Some(area) = parse(line) {
            starts.push((area.range.start, true));
        } else if let Some((_, empty)) = starts.last_mut()
            && [b"Rss:".as_slice(), b"Swap:", b"Private_Hugetlb:"].iter().any(|name| line.starts_with(name))
        {
            *empty &= line.ends_with(b" 0 kB");
        }
    }
    Ok(starts.into_iter().filter(|(_, empty)| *empty).map(|(start, _)| start).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_hold_spaces_and_any_bytes() {
        let area = parse(b"7f00-7f80 r-xs 00001000 fe:00 42        /my files/\xff.so (deleted)").unwrap();
        assert_eq!(
            (area.range, area.name.as_slice()),
            (0x7f00..0x7f80, b"/my files/\xff.so (deleted)".as_slice())
        );
        assert_eq!([area.readable, area.writable, area.executable, area.shared], [true, false, true, true]);
        assert!(parse(b"7f00-7f80 rw-p 00000000 00:00 0 ").unwrap().is_anonymous());
        assert_eq!(parse(b"Rss:                   4 kB"), None);
    }
}
