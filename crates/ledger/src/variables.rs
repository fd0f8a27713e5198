//! The environment variables and the paths by which an agent on Linux is loaded and finds its
//! ledger.

/// The environment variable that tells a preloaded agent where its ledger is.
pub const LEDGER_VARIABLE: &str = "UNBURY_LEDGER";
/// The value of that variable, and the answer to a request, which tell the agent to make the file
/// itself. In the variable, a colon and an interval or `auto` may follow, to sample.
pub const OWN_LEDGER: &str = "own";
/// How the path of such a file begins. The odd spelling keeps the loader from taking a later
/// library of the program's for the agent.
pub const OWN_FILES: &str = "/proc/self/./fd/";
/// The variable by which an emulator passes `LD_PRELOAD` on to its guest, without heeding it
/// itself.
pub const GUEST_VARIABLE: &str = "QEMU_SET_ENV";
/// Begins the answer to an `exec` whose program needs that.
pub const FOR_GUEST: u8 = b'>';
/// Takes the place of the first letter of the user's own variables of these names, until the agent
/// puts that back. The length stays, and so does the place of every string.
pub const SET_ASIDE: u8 = b'#';
/// With this variable, glibc's loader lists a program's libraries in place of running it, as for
/// `ldd`.
pub const LISTING_VARIABLE: &str = "LD_TRACE_LOADED_OBJECTS";
