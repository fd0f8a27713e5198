//! Windows modules that real compilers built, and the stores and servers that have their symbols.

mod files;
#[cfg(windows)]
mod itself;
mod server;
mod servers;
mod stores;
mod support;
