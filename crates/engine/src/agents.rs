//! The agents, which `build.rs` builds.

pub static AGENTS: capture::Agents = include!(concat!(env!("OUT_DIR"), "/agents.rs"));
