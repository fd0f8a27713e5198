//! The steps from a root to a finding's blocks.

use crate::units::{count, number, size};
use analysis::{Finding, Identity, Layout, Root, Step};

fn root(root: &Root) -> String {
    match root {
        Root::Global(name) => name.clone(),
        Root::OlderBlock(Some(variable)) => format!("{variable} → an older block"),
        Root::OlderBlock(None) => "a block from before tracking began".into(),
        Root::Stack(thread) => format!("the stack of thread {thread}"),
        Root::ThreadLocal(thread) => format!("a thread-local variable of {thread}"),
        Root::MappedFile(name) => format!("the mapping of {name}"),
        Root::Mapping(bytes) => format!("a mapping of {}", size(*bytes)),
        Root::Kernel => "the kernel".into(),
        Root::Runtime => "the runtime".into(),
    }
}

/// What follows a number of blocks.
fn suffix(identity: &Option<Identity>) -> String {
    match identity {
        Some(Identity::Class(class)) => format!(" ({class})"),
        Some(Identity::Maker(function)) => format!(" from {function}"),
        None => String::new(),
    }
}

fn step(step: &Step) -> String {
    match step {
        Step::Root(own) => root(own),
        Step::Blocks {
            count: blocks,
            layout,
            identity,
        } => {
            let what = suffix(identity);
            match layout {
                Layout::Apart => format!("{}{what}", count(*blocks, "block")),
                Layout::List => format!("list of {}{what}", number(*blocks)),
                Layout::Tree => format!("tree of {}{what}", number(*blocks)),
                Layout::Chains(chains) => {
                    format!(
                        "{}{what} in {}",
                        count(*blocks, "block"),
                        count(*chains, "chain")
                    )
                }
            }
        }
        Step::Link(Some(Identity::Class(class))) => class.clone(),
        Step::Link(identity) => format!("block{}", suffix(identity)),
        Step::Skipped(steps) => format!("{} more steps", number(*steps as u64)),
    }
}

/// Each step of a finding's path, or of its loop.
pub fn held_by(finding: &Finding) -> Vec<String> {
    finding.held_by.iter().map(step).collect()
}

/// The same on one line, if there are any.
pub fn path(finding: &Finding, arrow: &str) -> Option<String> {
    (!finding.held_by.is_empty()).then(|| held_by(finding).join(arrow))
}
