//! The environment that a program starts with.

use super::Agent;
use ledger::{GUEST_VARIABLE, LEDGER_VARIABLE, SET_ASIDE};
use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;

pub fn c_string(parts: &[&[u8]]) -> CString {
    CString::new(parts.concat()).expect("arguments and variables hold no NUL")
}

/// This process's environment, in its own order, and then the variables that the agent looks for
/// and hides. They come last because servers that set their title rely on the others following the
/// arguments. `preload` is the agent and the path of its ledger.
pub fn variables(preload: Option<(&Agent, &str)>, is_guest: bool) -> Vec<CString> {
    let mut all = Vec::new();
    for (name, value) in std::env::vars_os() {
        let mut entry = [name.as_bytes(), b"=", value.as_bytes()].concat();
        if preload.is_some() && is_replaced(&name, is_guest) {
            entry[0] = SET_ASIDE;
        }
        all.push(c_string(&[&entry]));
    }
    if let Some((agent, ledger)) = preload {
        let users = std::env::var_os("LD_PRELOAD").unwrap_or_default();
        let carrier = if is_guest {
            guest_carrier()
        } else {
            Vec::new()
        };
        let libraries = agent.preload(None);
        all.push(c_string(&[
            &carrier,
            b"LD_PRELOAD=",
            libraries.as_bytes(),
            users.as_bytes(),
        ]));
        all.push(c_string(&[
            LEDGER_VARIABLE.as_bytes(),
            b"=",
            ledger.as_bytes(),
        ]));
    }
    all
}

/// Whether unbury sets this variable itself.
fn is_replaced(name: &OsStr, is_guest: bool) -> bool {
    name == "LD_PRELOAD" || name == LEDGER_VARIABLE || (is_guest && name == GUEST_VARIABLE)
}

/// What goes before a variable so that an emulator sets it for its guest alone, after the user's.
fn guest_carrier() -> Vec<u8> {
    let name = GUEST_VARIABLE.as_bytes();
    match std::env::var_os(GUEST_VARIABLE) {
        Some(others) if !others.is_empty() => [name, b"=", others.as_bytes(), b","].concat(),
        _ => [name, b"="].concat(),
    }
}

/// A service manager names the process that its sockets and its watchdog are for. In a new child,
/// this puts the child's id in place of unbury's.
pub fn readdress(variables: &mut [CString], unbury: u32) {
    for name in ["LISTEN_PID", "WATCHDOG_PID"] {
        let for_unbury = naming(name, unbury);
        if let Some(variable) = variables.iter_mut().find(|one| **one == for_unbury) {
            *variable = naming(name, std::process::id());
        }
    }
}

fn naming(name: &str, pid: u32) -> CString {
    c_string(&[format!("{name}={pid}").as_bytes()])
}
