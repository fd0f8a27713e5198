//! Single fields of `/proc/PID/stat` and `/proc/PID/status`, for the paths on which time counts.

use crate::os::linux::procfs;

/// The field of `/proc/PID/stat` that has a letter for the thread's state. It follows the name.
pub const STATE: usize = 3;

/// A field of `/proc/PID/stat`, numbered from one as its manual does. Only those after the name.
pub fn stat_field(pid: u32, number: usize) -> Option<String> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name is in parentheses, and may have any bytes itself.
    let after_name = String::from_utf8_lossy(stat.rsplit(|byte| *byte == b')').next()?);
    let field = after_name.split_whitespace().nth(number - STATE)?;
    Some(field.to_owned())
}

/// The text of `/proc/PID/status`. That of a process which is gone has no fields.
pub struct Status(String);

/// The user or the group of a process.
#[derive(Clone, Copy, Default)]
pub struct Ids {
    pub real: u32,
    pub effective: u32,
}

impl Status {
    pub fn of(pid: u32) -> Self {
        Status(procfs::text(format!("/proc/{pid}/status")).unwrap_or_default())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
            .map(str::trim)
    }

    /// A field that is given in KiB, in bytes.
    pub fn bytes(&self, name: &str) -> Option<u64> {
        let kibibytes: u64 = self.get(name)?.split_whitespace().next()?.parse().ok()?;
        Some(kibibytes << 10)
    }

    pub fn user(&self) -> Option<Ids> {
        self.ids("Uid")
    }

    pub fn group(&self) -> Option<Ids> {
        self.ids("Gid")
    }

    fn ids(&self, name: &str) -> Option<Ids> {
        let mut ids = self.get(name)?.split_whitespace();
        Some(Ids {
            real: ids.next()?.parse().ok()?,
            effective: ids.next()?.parse().ok()?,
        })
    }
}

pub fn status_field(pid: u32, name: &str) -> Option<String> {
    Status::of(pid).get(name).map(str::to_owned)
}
