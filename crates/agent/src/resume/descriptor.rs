//! What a descriptor is, and the settings that decide how long a call on it waits.

use crate::os::linux::arch::syscall;
use core::mem::MaybeUninit;
use libc::*;

/// The major number of `/dev/zero`, `/dev/urandom` and their kin.
const MEMORY_DEVICES: u32 = 1;
/// `/dev/ptmx`. It answers with the settings of its other end, and does not heed them.
const TERMINAL_MASTER: (u32, u32) = (5, 2);

#[derive(Clone, Copy, PartialEq)]
pub enum Medium {
    Socket,
    Pipe,
    /// A device that always has as many bytes as are asked for.
    Endless,
    TerminalMaster,
    OtherDevice,
    /// A regular file, or anything else that a stop does not cut short.
    File,
}

#[derive(Clone, Copy)]
pub struct Descriptor(pub i32);

impl Descriptor {
    #[inline(never)]
    pub fn medium(self) -> Medium {
        let mut status = MaybeUninit::<stat>::uninit();
        // SAFETY: the call fills in the structure, which is read only if it has.
        let status = unsafe {
            if syscall(SYS_fstat, [self.0 as usize, status.as_mut_ptr() as usize]) != 0 {
                return Medium::File;
            }
            status.assume_init_ref()
        };
        match (
            status.st_mode & S_IFMT,
            (major(status.st_rdev), minor(status.st_rdev)),
        ) {
            (S_IFSOCK, _) => Medium::Socket,
            (S_IFIFO, _) => Medium::Pipe,
            (S_IFCHR, (MEMORY_DEVICES, _)) => Medium::Endless,
            (S_IFCHR, TERMINAL_MASTER) => Medium::TerminalMaster,
            (S_IFCHR, _) => Medium::OtherDevice,
            _ => Medium::File,
        }
    }

    pub fn is_blocking(self) -> bool {
        // SAFETY: the call only asks.
        let flags = unsafe { syscall(SYS_fcntl, [self.0 as usize, F_GETFL as usize]) };
        flags >= 0 && flags as c_int & O_NONBLOCK == 0
    }

    /// A socket's option of up to two words, or zeros.
    fn option(self, name: c_int) -> [u64; 2] {
        let mut value = [0u64; 2];
        let mut len = size_of_val(&value) as socklen_t;
        let place = value.as_mut_ptr() as usize;
        let arguments = [
            self.0 as usize,
            SOL_SOCKET as usize,
            name as usize,
            place,
            &raw mut len as usize,
        ];
        // SAFETY: the call writes at most `len` bytes.
        unsafe { syscall(SYS_getsockopt, arguments) };
        value
    }

    pub fn is_stream(self) -> bool {
        self.option(SO_TYPE)[0] == SOCK_STREAM as u64
    }

    pub fn is_local(self) -> bool {
        self.option(SO_DOMAIN)[0] == AF_UNIX as u64
    }

    /// How many bytes a read from a socket waits for.
    pub fn low_water_mark(self) -> u64 {
        self.option(SO_RCVLOWAT)[0]
    }

    /// How long a call on a socket may wait, in nanoseconds.
    pub fn timeout(self, is_sending: bool) -> Option<u64> {
        let [seconds, microseconds] =
            self.option(if is_sending { SO_SNDTIMEO } else { SO_RCVTIMEO });
        let nanoseconds = seconds
            .saturating_mul(1_000_000_000)
            .saturating_add(microseconds * 1000);
        (nanoseconds > 0).then_some(nanoseconds)
    }

    /// Drops the error that a socket keeps for its next call.
    pub fn clear_error(self) {
        self.option(SO_ERROR);
    }

    /// How many bytes can be read at once.
    pub fn queued(self) -> u64 {
        let mut count: c_int = 0;
        // SAFETY: the request writes one integer.
        unsafe {
            syscall(
                SYS_ioctl,
                [self.0 as usize, FIONREAD as usize, &raw mut count as usize],
            )
        };
        count as u64
    }

    /// For a terminal that is not read by lines: how many bytes a read waits for, and for how many
    /// nanoseconds after each, if that is limited.
    #[inline(never)]
    pub fn raw_terminal(self) -> Option<(u64, Option<u64>)> {
        /// `VTIME` counts tenths of a second.
        const TENTH: u64 = 100_000_000;
        // SAFETY: zeros are valid settings.
        let mut settings: termios = unsafe { core::mem::zeroed() };
        let arguments = [self.0 as usize, TCGETS as usize, &raw mut settings as usize];
        // SAFETY: the kernel's structure is the start of the C library's.
        let status = unsafe { syscall(SYS_ioctl, arguments) };
        if status != 0 || settings.c_lflag & ICANON != 0 {
            return None;
        }
        let pause = u64::from(settings.c_cc[VTIME]) * TENTH;
        Some((settings.c_cc[VMIN].into(), (pause > 0).then_some(pause)))
    }
}
