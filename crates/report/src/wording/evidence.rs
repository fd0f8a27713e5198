//! A finding's evidence in plain words. A cache that is still filling at a steady rate looks just
//! like a leak, so these sentences say what was seen and claim no more.

use super::{caveats, names};
use crate::report::Report;
use crate::units::{blocks, count, duration, number, seconds, size};
use analysis::{Evidence, Finding, Minor};
use recording::{Amount, Counter, Process, Resource, Span, Totals};

/// The evidence for a finding, and for a suspect also what is missing.
pub fn why(report: Report, finding: &Finding) -> String {
    let process = report.process_of(finding);
    let subject = Subject {
        finding,
        process,
        noun: names::noun(report, finding),
    };
    let mut sentences: Vec<String> = finding
        .evidence
        .iter()
        .map(|evidence| subject.describe(*evidence))
        .collect();
    sentences.extend(reserved(finding));
    if let Some(caveat) = finding.caveat {
        sentences.push(caveats::explain(caveat, process));
        sentences.extend(caveats::next_step(caveat, finding, process));
    }
    if let Some(minor) = finding.minor {
        sentences.push(why_minor(minor).into());
    }
    sentences.join(" ")
}

fn reserved(finding: &Finding) -> Option<String> {
    let part = match finding.reserved {
        0 => return None,
        all if all == finding.amount.bytes => "All".into(),
        part => size(part),
    };
    Some(format!(
        "{part} of it is only reserved, which uses addresses and no memory."
    ))
}

fn why_minor(minor: Minor) -> &'static str {
    match minor {
        Minor::Once => "It is minor: it happens once, in installed code.",
        Minor::Trifle => {
            "It is minor: a trifle in installed code, and the program ended by itself."
        }
    }
}

fn was(things: u64) -> &'static str {
    if things == 1 { "was" } else { "were" }
}

/// A finding, with what its sentences need.
struct Subject<'a> {
    finding: &'a Finding,
    process: &'a Process,
    noun: &'static str,
}

impl Subject<'_> {
    fn describe(&self, evidence: Evidence) -> String {
        let noun = self.noun;
        let is_of_threads = self.finding.resource == Some(Resource::Thread);
        let is_proven_lost = matches!(self.finding.evidence[0], Evidence::Unreachable { .. });
        match evidence {
            Evidence::Unreachable {
                direct,
                held,
                here,
                cycle,
                ..
            } => {
                let lost = self.unreachable(direct, held, here);
                match cycle {
                    None => lost,
                    Some(1) => format!(
                        "{lost} One points to itself, so a reference count would never reach zero."
                    ),
                    Some(length) => format!(
                        "{lost} They point to each other in a cycle of {length}, so reference \
                         counts would never reach zero."
                    ),
                }
            }
            Evidence::Growth {
                seconds,
                allocated,
                is_buffer,
            } => self.growth(seconds, allocated, is_buffer),
            Evidence::Comparison {
                moments,
                before,
                seconds,
            } => self.comparison(moments, before, seconds),
            Evidence::Counter { life, is_one_life } => self.counter(life, is_one_life),
            Evidence::Unfreed { here } => self.unfreed(here),
            Evidence::Filling {
                size: whole,
                seconds_to_full,
            } => format!(
                "The program keeps filling {} of {}, and memory is used as that is written. It \
                 would be full in {}.",
                count(self.finding.amount.blocks, noun),
                size(whole),
                duration(seconds_to_full)
            ),
            Evidence::Remainder(stacks) => format!(
                "This is the largest of {} that grow too, and are counted together. Mend the \
                 larger leaks, and they will be told apart.",
                count(stacks as u64, "smaller stack")
            ),
            Evidence::InStep(amount) => {
                format!("Another {} grew in step with them.", self.amount(amount))
            }
            Evidence::AlsoLost if is_of_threads => {
                "They have ended, and were never joined or detached.".into()
            }
            Evidence::AlsoLost => format!("A scan found nothing that points to these {noun}s."),
            Evidence::SomeLost if is_proven_lost => {
                "Leftover pointers in blocks that were not sampled may hide more of them.".into()
            }
            Evidence::SomeLost => {
                "A scan found nothing that points to some of these blocks.".into()
            }
            Evidence::HoldsHeap(amount) => format!("They hold {} on the heap.", blocks(amount)),
            Evidence::Suppressed(amount) => {
                format!(
                    "Suppressed, and left out of the total: {}.",
                    self.amount(amount)
                )
            }
        }
    }

    /// Handles have no size.
    fn amount(&self, amount: Amount) -> String {
        let things = count(amount.blocks, self.noun);
        match self.finding.bytes() {
            Some(_) => format!("{} in {things}", size(amount.bytes)),
            None => things,
        }
    }

    /// `direct` is what nothing points to, `held` what only that holds, and `here` all that the
    /// call site allocated.
    fn unreachable(&self, direct: Amount, held: Amount, here: Totals) -> String {
        let things = (direct + held).blocks;
        let freed = format!(
            "{} of the {}",
            number(here.freed.blocks),
            number(here.allocated.blocks)
        );
        match self.finding.resource {
            Some(Resource::Thread) => format!(
                "{} ended and {} never joined or detached, and a thread keeps its stack until \
                 then. {freed} started here were.",
                count(things, "thread"),
                was(things)
            ),
            Some(_) => {
                let these = if things == 1 {
                    "this mapping"
                } else {
                    "these mappings"
                };
                format!("Nothing points into {these}. {freed} made here were unmapped.")
            }
            None if here.allocated.blocks <= 1 => lost_blocks(direct, held),
            None => format!(
                "{} {freed} allocated here {} freed.",
                lost_blocks(direct, held),
                was(here.freed.blocks)
            ),
        }
    }

    fn growth(&self, seconds: f64, allocated: u64, is_buffer: bool) -> String {
        let span = duration(seconds);
        let is_heap = self.finding.resource.is_none();
        if self.finding.caveat.is_some() {
            return format!("It grew for {span}.");
        }
        if is_buffer {
            let one = if is_heap { "buffer" } else { self.noun };
            return format!("One {one} keeps being enlarged, and has not levelled off in {span}.");
        }
        // The evidence is that of the first process that has the leak.
        let first = &self.finding.by_process()[0];
        let kept = number(first.amount.blocks);
        let all = count(allocated, self.noun);
        let made = if is_heap { "allocated" } else { "made" };
        let here = match first.sites.len() {
            1 => "here".into(),
            stacks => format!("by these {}", count(stacks as u64, "stack")),
        };
        format!("It has not levelled off in {span}: {kept} of the {all} {made} {here} piled up.")
    }

    fn comparison(&self, moments: usize, before: Amount, seconds: Option<f64>) -> String {
        let amount = self.finding.amount;
        let moment = caveats::moment(self.process);
        let grew = match self.finding.bytes() {
            None => format!("It grew by {}", count(amount.blocks, self.noun)),
            Some(_) if self.process.source.is_census() => {
                let after = before + amount;
                format!(
                    "It grew from {} to {}",
                    size(before.bytes),
                    size(after.bytes)
                )
            }
            Some(bytes) => format!("It grew by {}", size(bytes)),
        };
        let when = match moments {
            2 => format!("between the {moment}s"),
            _ => format!("over {moments} {moment}s"),
        };
        if self.finding.caveat.is_some() {
            format!("{grew} {when}.")
        } else if let Some(seconds) = seconds {
            format!(
                "{grew} {when}, and has not levelled off in {}.",
                duration(seconds)
            )
        } else if moments == 2 {
            format!("{grew} {when}, far above the other stacks. A third {moment} would confirm it.")
        } else {
            format!("{grew} {when}, and has not levelled off.")
        }
    }

    fn counter(&self, life: Span, is_one_life: bool) -> String {
        let figure = if self.finding.counter.is_some_and(Counter::is_size) {
            size
        } else {
            number
        };
        let lead = if is_one_life {
            "Within one run of the process, it did not level off"
        } else {
            "It has not levelled off"
        };
        let span = duration(seconds(life.end - life.start));
        let first = figure(life.first);
        let last = figure(life.last);
        let samples = count(life.samples, "sample");
        format!("{lead} in {span}: from {first} to {last} over {samples}.")
    }

    fn unfreed(&self, here: Totals) -> String {
        let left = number(here.live().blocks);
        let all = number(here.allocated.blocks);
        let were = was(here.live().blocks);
        if self.finding.resource.is_some() {
            format!("{left} of the {all} opened here {were} still open at the end.")
        } else if !self.process.has_ended() {
            format!("{left} of the {all} allocated here {were} not freed within the trace.")
        } else {
            format!(
                "{left} of the {all} allocated here {were} not freed before the program's exit. \
                 A heap's destruction at exit does not count as a free."
            )
        }
    }
}

fn lost_blocks(direct: Amount, held: Amount) -> String {
    match (direct.blocks, held.blocks) {
        (1, 0) => "Nothing points to this block.".into(),
        (_, 0) => "Nothing points to these blocks.".into(),
        (holders, more) => format!(
            "Nothing live points to {}, which alone {} {} more ({}).",
            count(holders, "block"),
            if holders == 1 { "holds" } else { "hold" },
            number(more),
            size(held.bytes)
        ),
    }
}
