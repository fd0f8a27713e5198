//! The pipe on which a recorder listens. By default only its owner, administrators and the system
//! may write to a pipe, and so ask anything.

use super::handle::{check, own, wide};
use super::remote::{ASK, Remote};
use crate::error::ChannelError;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};
use windows_sys::Win32::Foundation::*;
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_FIRST_PIPE_INSTANCE, PIPE_ACCESS_DUPLEX, SECURITY_IDENTIFICATION,
};
use windows_sys::Win32::System::Pipes::*;
use windows_sys::Win32::System::Threading::GetProcessTimes;

/// How long a recorder lets a client hold it up.
const PATIENCE: Duration = Duration::from_secs(2);
/// How long a recorder that has just let go may take to close its last connection.
const CLOSING_TIME: Duration = Duration::from_millis(250);
/// An answer may be a whole recording, and a request is a few bytes.
const ANSWER_BUFFER: u32 = 4 << 20;
const REQUEST_BUFFER: u32 = 64;
/// How often a call that would block is tried again.
const STEP: Duration = Duration::from_millis(1);
/// A write that does not fit the buffer writes nothing, so each is far smaller.
const LARGEST_WRITE: usize = 64 << 10;

/// The recorder's end never blocks, so it tries again for a while. The client's end just waits.
pub struct Connection {
    pipe: File,
    is_server: bool,
}

/// The end of the channel at which a recorder takes requests.
pub struct Listener {
    name: String,
    /// The instance of the pipe that the next client gets.
    waiting: File,
}

/// The time of a process's start tells it from an earlier one with its id.
fn name(pid: u32) -> io::Result<String> {
    let process = Remote::open(pid, ASK)?;
    let mut times = [FILETIME::default(); 4];
    let [start, end, kernel, user] = &mut times;
    // SAFETY: the call fills in the four times.
    check(unsafe { GetProcessTimes(process.raw(), start, end, kernel, user) })?;
    Ok(format!(
        r"\\.\pipe\unbury-{pid}-{:x}{:08x}",
        start.dwHighDateTime, start.dwLowDateTime
    ))
}

/// Makes one more instance of the pipe, for one client.
fn instance(name: &str, flags: u32) -> io::Result<File> {
    let name = wide(name);
    // SAFETY: the name ends in a NUL, and the call returns a new handle or an error.
    let pipe = unsafe {
        own(CreateNamedPipeW(
            name.as_ptr(),
            PIPE_ACCESS_DUPLEX | flags,
            PIPE_TYPE_BYTE | PIPE_NOWAIT | PIPE_REJECT_REMOTE_CLIENTS,
            PIPE_UNLIMITED_INSTANCES,
            ANSWER_BUFFER,
            REQUEST_BUFFER,
            0,
            null(),
        ))
    }?;
    Ok(File::from(pipe))
}

/// Whether no pipe has this name.
fn is_free(name: &str) -> bool {
    let name = wide(name);
    // SAFETY: the name ends in a NUL.
    let waited = check(unsafe { WaitNamedPipeW(name.as_ptr(), 1) });
    waited.is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

/// Whether a read would return at once with data.
fn has_data(pipe: &File) -> io::Result<bool> {
    let pipe = pipe.as_raw_handle();
    let mut len = 0;
    // SAFETY: without a buffer, the call only fills in the length.
    check(unsafe { PeekNamedPipe(pipe, null_mut(), 0, null_mut(), &mut len, null_mut()) })?;
    Ok(len > 0)
}

/// Calls `attempt` until it gives something, or `patience` is over.
fn insist<T>(
    patience: Duration,
    mut attempt: impl FnMut() -> io::Result<Option<T>>,
) -> io::Result<T> {
    let start = Instant::now();
    loop {
        match attempt()? {
            Some(result) => return Ok(result),
            None if start.elapsed() > patience => return Err(io::ErrorKind::TimedOut.into()),
            None => std::thread::sleep(STEP),
        }
    }
}

impl Listener {
    /// Listens as the recorder of process `pid`. It fails if that has one.
    pub fn claim(pid: u32) -> io::Result<Self> {
        let name = name(pid)?;
        let waiting = insist(CLOSING_TIME, || {
            // Wine ignores the flag that makes a second claim fail.
            if !is_free(&name) {
                return Ok(None);
            }
            Ok(instance(&name, FILE_FLAG_FIRST_PIPE_INSTANCE).ok())
        })?;
        Ok(Listener { name, waiting })
    }

    /// A waiting client.
    pub fn accept(&mut self) -> Option<Connection> {
        // SAFETY: the pipe is open, and does not block.
        let outcome = check(unsafe { ConnectNamedPipe(self.waiting.as_raw_handle(), null_mut()) });
        // A pipe that does not block tells of its state by an error.
        let state = outcome.err()?.raw_os_error()? as u32;
        if state == ERROR_PIPE_LISTENING {
            return None;
        }
        // A client that has come and gone has used the instance up too.
        let next = instance(&self.name, 0).ok()?;
        let pipe = std::mem::replace(&mut self.waiting, next);
        (state == ERROR_PIPE_CONNECTED).then_some(Connection {
            pipe,
            is_server: true,
        })
    }
}

impl Read for Connection {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.is_server {
            insist(PATIENCE, || Ok(has_data(&self.pipe)?.then_some(())))?;
        }
        self.pipe.read(buffer)
    }
}

impl Write for Connection {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let part = &bytes[..bytes.len().min(LARGEST_WRITE)];
        insist(PATIENCE, || {
            let len = self.pipe.write(part)?;
            let is_full = len == 0 && !part.is_empty();
            Ok((!is_full).then_some(len))
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Anyone can take a free name, so the other end may learn who asks, but not act as them.
fn open(pid: u32, patience: Duration) -> io::Result<File> {
    let name = name(pid).map_err(|_| io::ErrorKind::NotFound)?;
    let mut options = File::options();
    options
        .read(true)
        .write(true)
        .security_qos_flags(SECURITY_IDENTIFICATION);
    insist(patience, || match options.open(&name) {
        Err(error) if error.raw_os_error() == Some(ERROR_PIPE_BUSY as i32) => Ok(None),
        result => result.map(Some),
    })
}

/// A connection to the recorder of a process, if there is one. Its answer is read like any foreign
/// file.
pub fn connect(pid: u32) -> Result<Option<Connection>, ChannelError> {
    match open(pid, Duration::MAX) {
        Ok(pipe) => Ok(Some(Connection {
            pipe,
            is_server: false,
        })),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let superuser = "administrator";
            Err(ChannelError::AnotherUsers { pid, superuser })
        }
        Err(_) => Ok(None),
    }
}

/// The id of the process that records this one.
pub fn recorder_of(pid: u32) -> Option<u32> {
    let pipe = open(pid, PATIENCE).ok()?;
    let mut recorder = 0;
    // SAFETY: the call fills in the id.
    check(unsafe { GetNamedPipeServerProcessId(pipe.as_raw_handle(), &mut recorder) }).ok()?;
    Some(recorder)
}

/// Windows has no job control, so a recorder that listens also answers.
pub fn await_answer(_: &Connection, _pid: u32) -> Result<(), ChannelError> {
    Ok(())
}
