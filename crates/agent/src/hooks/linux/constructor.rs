//! The part of the start that cannot be done inside a hook, where the caller may hold the C
//! library's locks.

use super::start::start;
use super::{handlers, jumps, sanitizer};
use crate::lifecycle::linux::preload;
use crate::lifecycle::make_room;

extern "C" fn construct() {
    start();
    jumps::set_starting(false);
    // SAFETY: constructors run on one thread.
    unsafe { preload::hide() };
    sanitizer::fetch_suppressions();
    handlers::register();
    make_room(0..=0);
}

#[cfg_attr(feature = "standalone", unsafe(link_section = ".init_array"), used)]
static CONSTRUCTOR: extern "C" fn() = construct;
