//! A finding's evidence in plain words. A cache that is still filling at a steady rate looks just
//! like a leak, so these sentences say what was seen and claim no more.

use crate::units::{count, duration, number, size};
use analysis::{Caveat, Evidence, Finding, Minor};
use recording::{Amount, Counter, Process, Recording, Resource, Source, Span, Totals};

/// The least time that is worth asking for, in seconds.
const MIN_WATCH: f64 = 10.0;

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
    fn amount(&self, amount: Amount) -> String {
        match self.finding.bytes() {
            Some(_) => format!(
                "{} in {}",
                size(amount.bytes),
                count(amount.blocks, self.noun)
            ),
            None => count(amount.blocks, self.noun),
        }
    }

    /// What one of the things is called that were compared.
    fn moment(&self) -> &'static str {
        if self.process.source.is_census() {
            "log"
        } else {
            "snapshot"
        }
    }

    fn unreachable(&self, direct: Amount, held: Amount, here: Totals) -> String {
        let things = (direct + held).blocks;
        let all = number(here.allocated.blocks);
        let freed = number(here.freed.blocks);
        let lost = match (self.finding.resource, direct.blocks, held.blocks) {
            (Some(Resource::Thread), ..) => {
                return format!(
                    "{} ended and {} never joined or detached, and a thread keeps its stack until then. {freed} of the {all} started here were.",
                    count(things, "thread"),
                    was(things)
                );
            }
            (Some(_), ..) => {
                let these = if things == 1 {
                    "this mapping"
                } else {
                    "these mappings"
                };
                return format!(
                    "Nothing points into {these}. {freed} of the {all} made here were unmapped."
                );
            }
            (None, 1, 0) => "Nothing points to this block.".into(),
            (None, _, 0) => "Nothing points to these blocks.".into(),
            (None, blocks, more) => format!(
                "Nothing live points to {}, which alone {} {} more ({}).",
                count(blocks, "block"),
                if blocks == 1 { "holds" } else { "hold" },
                number(more),
                size(held.bytes)
            ),
        };
        match here.allocated.blocks {
            ..=1 => lost,
            _ => format!(
                "{lost} {freed} of the {all} allocated here {} freed.",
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
        let stacks = match self.finding.by_process()[0].sites.len() {
            1 => "here".into(),
            stacks => format!("by these {}", count(stacks as u64, "stack")),
        };
        format!(
            "It has not levelled off in {span}: {} of the {} {} {stacks} piled up.",
            number(self.finding.by_process()[0].amount.blocks),
            count(allocated, self.noun),
            if is_heap { "allocated" } else { "made" }
        )
    }

    fn comparison(&self, moments: usize, before: Amount, seconds: Option<f64>) -> String {
        let amount = self.finding.amount;
        let moment = self.moment();
        let grew = match self.finding.bytes() {
            None => format!("It grew by {}", count(amount.blocks, self.noun)),
            Some(_) if self.process.source.is_census() => {
                format!(
                    "It grew from {} to {}",
                    size(before.bytes),
                    size((before + amount).bytes)
                )
            }
            Some(bytes) => format!("It grew by {}", size(bytes)),
        };
        let when = match moments {
            2 => format!("between the {moment}s"),
            _ => format!("over {moments} {moment}s"),
        };
        match (self.finding.caveat, seconds, moments) {
            (Some(_), ..) => format!("{grew} {when}."),
            (None, Some(seconds), _) => {
                format!(
                    "{grew} {when}, and has not levelled off in {}.",
                    duration(seconds)
                )
            }
            (None, None, 2) => {
                format!(
                    "{grew} {when}, far above the other stacks. A third {moment} would confirm it."
                )
            }
            (None, None, _) => format!("{grew} {when}, and has not levelled off."),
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
        format!(
            "{lead} in {}: from {} to {} over {}.",
            duration((life.end - life.start) as f64 / 1e9),
            figure(life.first),
            figure(life.last),
            count(life.samples, "sample")
        )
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
                "{left} of the {all} allocated here {were} not freed before the program's exit. A heap's destruction at exit does not count as a free."
            )
        }
    }

    fn evidence(&self, evidence: Evidence) -> String {
        let noun = self.noun;
        match evidence {
            Evidence::Unreachable {
                direct,
                held,
                here,
                cycle,
                ..
            } => {
                let cycle = match cycle {
                    None => String::new(),
                    Some(1) => {
                        " One points to itself, so a reference count would never reach zero.".into()
                    }
                    Some(length) => format!(
                        " They point to each other in a cycle of {length}, so reference counts would never reach zero."
                    ),
                };
                self.unreachable(direct, held, here) + &cycle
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
                "The program keeps filling {} of {}, and memory is used as that is written. It would be full in {}.",
                count(self.finding.amount.blocks, noun),
                size(whole),
                duration(seconds_to_full)
            ),
            Evidence::Remainder(stacks) => format!(
                "This is the largest of {} that grow too, and are counted together. Mend the larger leaks, and they will be told apart.",
                count(stacks as u64, "smaller stack")
            ),
            Evidence::InStep(amount) => {
                format!("Another {} grew in step with them.", self.amount(amount))
            }
            Evidence::AlsoLost if self.finding.resource == Some(Resource::Thread) => {
                "They have ended, and were never joined or detached.".into()
            }
            Evidence::AlsoLost => format!("A scan found nothing that points to these {noun}s."),
            Evidence::SomeLost
                if matches!(self.finding.evidence[0], Evidence::Unreachable { .. }) =>
            {
                "Leftover pointers in blocks that were not sampled may hide more of them.".into()
            }
            Evidence::SomeLost => {
                "A scan found nothing that points to some of these blocks.".into()
            }
            Evidence::HoldsHeap(amount) => {
                format!(
                    "They hold {} in {} on the heap.",
                    size(amount.bytes),
                    count(amount.blocks, "block")
                )
            }
            Evidence::Suppressed(amount) => {
                format!(
                    "Suppressed, and left out of the total: {}.",
                    self.amount(amount)
                )
            }
        }
    }

    fn caveat(&self, caveat: Caveat) -> String {
        match caveat {
            Caveat::Brief => "That is too few rises, or too brief, to tell from a warm-up.",
            Caveat::Uneven => "Chance could explain that.",
            Caveat::Small => "That is little so far.",
            Caveat::Slowing => "It still grows, but more slowly than before, as a cache does near its bound.",
            Caveat::Idle => "It stopped when the program's other work did.",
            Caveat::Job => "Building it may be the program's job: it read an input, went through phases or wrote a result, and then ended.",
            Caveat::Replacing => "It may only replace blocks from before the attach, which were freed meanwhile.",
            Caveat::OneStep => "It came in one step.",
            Caveat::OneOfMany => "Other stacks changed by about as much, as in a warm-up.",
            Caveat::FewSamples => "Too few of its blocks were sampled to be sure.",
            Caveat::Pools => "These may be a library's pools, which grow with the program's other data.",
            Caveat::FixedSize => "A cache of a fixed size does that too. Watch until then.",
            Caveat::MayRestart => "It falls back again and again. That is a leak if the process restarted each time; log its ID Process counter to tell.",
            Caveat::OnlyAddresses => "Address space can grow without using memory.",
            Caveat::Few => "A program may keep so few for life.",
            Caveat::KeptByLibrary => "A system library allocated them, and may keep them for life.",
            Caveat::Table => "They differ in size, as the parts of a table do that is kept for life.",
            Caveat::StillRunning => "The program was still running, and may free them later. Trace it for longer.",
            Caveat::Helper => {
                return format!("It is {}'s own, and not the programs' that it helps to run.", self.process.name());
            }
        }
        .into()
    }

    /// How to get the evidence that is missing, in the terms of this source.
    fn next_step(&self, caveat: Caveat) -> Option<String> {
        let needs_more = caveat.is_open() && caveat != Caveat::FixedSize;
        if !(needs_more || matches!(caveat, Caveat::Replacing | Caveat::OneStep)) {
            return None;
        }
        let seconds = match self.finding.evidence[0] {
            Evidence::Comparison { moments, .. } => {
                let another = if moments == 2 { "a third" } else { "another" };
                return Some(format!(
                    "Take {another} {} after more of the same work.",
                    self.moment()
                ));
            }
            Evidence::Growth { seconds, .. } => seconds,
            _ => self.process.duration() as f64 / 1e9,
        };
        let more = duration((2.0 * seconds).max(MIN_WATCH));
        let load = if caveat == Caveat::Idle {
            " under load"
        } else {
            ""
        };
        Some(match self.process.source {
            Source::Trace => format!("Trace it for {more} longer{load}."),
            Source::Counters if self.process.end.is_none() => format!("Log it for {more} longer."),
            _ if self.process.has_ended() => {
                format!("If it can do more of the same work, let it run for {more} longer.")
            }
            _ => format!("Watch for another {more}{load}."),
        })
    }
}

/// The evidence for a finding, and for a suspect also what is missing.
pub fn why(recording: &Recording, finding: &Finding) -> String {
    let subject = Subject {
        finding,
        process: &recording.processes[finding.process],
        noun: super::noun(recording, finding),
    };
    let mut sentences: Vec<String> = finding
        .evidence
        .iter()
        .map(|one| subject.evidence(*one))
        .collect();
    if finding.reserved > 0 {
        let part = if finding.reserved == finding.amount.bytes {
            "All".into()
        } else {
            size(finding.reserved)
        };
        sentences.push(format!(
            "{part} of it is only reserved, which uses addresses and no memory."
        ));
    }
    if let Some(caveat) = finding.caveat {
        sentences.push(subject.caveat(caveat));
        sentences.extend(subject.next_step(caveat));
    }
    sentences.extend(finding.minor.map(|minor| match minor {
        Minor::Once => "It is minor: it happens once, in installed code.".into(),
        Minor::Trifle => {
            "It is minor: a trifle in installed code, and the program ended by itself.".into()
        }
    }));
    sentences.join(" ")
}
