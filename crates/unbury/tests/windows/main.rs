//! Tests that drive `unbury.exe` against Windows programs: on Windows with Microsoft's compiler, and
//! elsewhere under Wine, with clang and MinGW.

mod attaching;
mod enabling;
mod exporting;
mod findings;
mod launching;
mod narrow;
mod portable;
mod resources;
mod servers;
mod support;
