//! The errors that all platforms share. Each text names the cause and the fix.

mod attach;
mod channel;
mod enabling;
mod freeze;
mod refusal;

pub use attach::{AttachError, DetachError};
pub use channel::ChannelError;
pub use enabling::EnablingError;
pub use freeze::FreezeError;
pub use refusal::{Refusal, RefusalKind};

/// An error's cause as part of a sentence, without the system's number for it.
pub fn cause(error: &std::io::Error) -> String {
    let text = error.to_string();
    let words = text.split(" (os error").next().unwrap_or_default();
    words.trim_end().trim_end_matches('.').to_lowercase()
}
