//! Windows modules that real compilers built, and the stores and servers that have their symbols.
//!
//! Linux builds them with its cross compilers. On Windows, the test program is its own subject.

#[cfg(unix)]
mod compiled;
#[cfg(unix)]
mod files;
#[cfg(windows)]
mod itself;
mod server;
#[cfg(unix)]
mod servers;
mod sources;
#[cfg(unix)]
mod stores;
mod support;
