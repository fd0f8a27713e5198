//! Whose code a frame is, by its module alone. This needs no symbols.

use recording::{FrameId, Origin, Recording, Stack};

/// Whether the frame is in a module that the user built.
pub fn is_built(recording: &Recording, frame: FrameId) -> bool {
    recording.origin_of(frame) == Some(Origin::Program)
}

/// Whether the frame is in a language's runtime, the loader or the allocator.
pub fn is_in_runtime(recording: &Recording, frame: FrameId) -> bool {
    recording.origin_of(frame) == Some(Origin::Runtime)
}

/// Whether any frame of the stack is in a module that the user built.
pub fn runs_built_code(recording: &Recording, stack: Stack) -> bool {
    recording
        .frames_of(stack)
        .any(|frame| is_built(recording, frame))
}

/// Whether the user built any of the recording's modules.
pub fn has_built_module(recording: &Recording) -> bool {
    recording
        .modules
        .iter()
        .any(|module| module.origin == Origin::Program)
}
