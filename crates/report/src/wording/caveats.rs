//! Why a suspect is no finding, and how to get the evidence that is missing.

use crate::units::{duration, seconds};
use analysis::{Caveat, Evidence, Finding};
use recording::{Process, Source};

/// The least time that is worth asking for, in seconds.
const MIN_WATCH: f64 = 10.0;

/// What one of the things is called that were compared.
pub fn moment(process: &Process) -> &'static str {
    if process.source.is_census() {
        "log"
    } else {
        "snapshot"
    }
}

pub fn explain(caveat: Caveat, process: &Process) -> String {
    let sentence = match caveat {
        Caveat::Brief => "That is too few rises, or too brief, to tell from a warm-up.",
        Caveat::Uneven => "Chance could explain that.",
        Caveat::Small => "That is little so far.",
        Caveat::Slowing => {
            "It still grows, but more slowly than before, as a cache does near its bound."
        }
        Caveat::Idle => "It stopped when the program's other work did.",
        Caveat::Job => {
            "Building it may be the program's job: it read an input, went through phases or wrote \
             a result, and then ended."
        }
        Caveat::Replacing => {
            "It may only replace blocks from before the attach, which were freed meanwhile."
        }
        Caveat::OneStep => "It came in one step.",
        Caveat::OneOfMany => "Other stacks changed by about as much, as in a warm-up.",
        Caveat::FewSamples => "Too few of its blocks were sampled to be sure.",
        Caveat::Pools => {
            "These may be a library's pools, which grow with the program's other data."
        }
        Caveat::FixedSize => "A cache of a fixed size does that too. Watch until then.",
        Caveat::MayRestart => {
            "It falls back again and again. That is a leak if the process restarted each time; \
             log its ID Process counter to tell."
        }
        Caveat::OnlyAddresses => "Address space can grow without using memory.",
        Caveat::Few => "A program may keep so few for life.",
        Caveat::KeptByLibrary => "A system library allocated them, and may keep them for life.",
        Caveat::Table => "They differ in size, as the parts of a table do that is kept for life.",
        Caveat::StillRunning => {
            "The program was still running, and may free them later. Trace it for longer."
        }
        Caveat::Helper => {
            let name = process.name();
            return format!("It is {name}'s own, and not the programs' that it helps to run.");
        }
    };
    sentence.into()
}

/// How to get the evidence that is missing, in the terms of this source.
pub fn next_step(caveat: Caveat, finding: &Finding, process: &Process) -> Option<String> {
    let more_would_help = match caveat {
        // Its own sentence says how long to watch.
        Caveat::FixedSize => false,
        Caveat::Replacing | Caveat::OneStep => true,
        _ => caveat.is_open(),
    };
    if !more_would_help {
        return None;
    }
    let so_far = match finding.evidence[0] {
        Evidence::Comparison { moments, .. } => {
            let another = if moments == 2 { "a third" } else { "another" };
            let moment = moment(process);
            return Some(format!(
                "Take {another} {moment} after more of the same work."
            ));
        }
        Evidence::Growth { seconds, .. } => seconds,
        _ => seconds(process.duration()),
    };
    let more = duration((2.0 * so_far).max(MIN_WATCH));
    let load = if caveat == Caveat::Idle {
        " under load"
    } else {
        ""
    };
    Some(match process.source {
        Source::Trace => format!("Trace it for {more} longer{load}."),
        Source::Counters if process.end.is_none() => format!("Log it for {more} longer."),
        _ if process.has_ended() => {
            format!("If it can do more of the same work, let it run for {more} longer.")
        }
        _ => format!("Watch for another {more}{load}."),
    })
}
