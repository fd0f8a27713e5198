//! What writing a file needs of an operating system.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
use linux as platform;
#[cfg(windows)]
mod windows;
#[cfg(windows)]
use windows as platform;

// A draft is a new file, which has no name until `give_name` if the system can do that. It gets the
// owner and the permissions of the file that it replaces. Once it is in its place, `renamed` gives
// what to go on with.
pub use platform::{copy_access, create_nameless, create_new, give_name, renamed};

// A claim keeps a second writer off a file, while anyone may read it. It ends with its process.
pub use platform::{claim, is_claimed};

// What is no regular file: a device or a pipe, and a path that stands for an open descriptor.
pub use platform::{is_device, open_descriptor, stdout};
