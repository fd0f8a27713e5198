//! The evidence for growth, in plain words. A cache that is still filling at a steady rate looks
//! just like a leak, so these sentences say what was seen and claim no more.

use super::standing::{Doubt, Standing};
use super::survey::Survey;
use super::trend::{Shape, Trend};
use crate::units::{count, duration, number, size};
use crate::{Finding, Kind};
use recording::{Amount, Resource, Totals};

/// The least time that is worth asking for, in seconds.
const MIN_WATCH: f64 = 10.0;

pub fn why(
    survey: &Survey,
    standing: Standing,
    trend: &Trend,
    finding: &Finding,
    totals: &[Totals],
) -> String {
    let span = duration(trend.seconds);
    let watch = duration((2.0 * trend.seconds).max(MIN_WATCH));
    let mut why = match standing {
        Standing::Doubtful(doubt) => match doubt {
            Doubt::Brief => format!(
                "It has grown for {span}, which warm-up or chance could explain. Watch for another {watch}."
            ),
            Doubt::Small => {
                format!("It has not levelled off in {span}, but is small so far. Watch for another {watch}.")
            }
            Doubt::Slowing => format!(
                "It still grows, but more slowly than before, as a cache does near its bound. Watch for another {watch}."
            ),
            Doubt::Idle => {
                format!("It grew until the program stopped allocating. Watch for another {watch} under load.")
            }
            Doubt::Table => format!(
                "One buffer kept being enlarged, but it may be the table of blocks that have levelled off. Watch for another {watch}."
            ),
            Doubt::Batch => format!(
                "It grew for {span} until the program ended, but building it may be the program's job. If it is a server, watch it for {watch} while it runs."
            ),
            Doubt::Turnover => format!(
                "It grew for {span}, but may only replace blocks from before the attach, which were freed meanwhile. Watch for another {watch}."
            ),
            Doubt::Once => format!(
                "It grew in one step, and not since. Take another snapshot after {watch} of the same work."
            ),
        },
        _ if survey.snapshots > 0 => between_snapshots(survey, trend, finding),
        _ => steady(trend, finding, totals),
    };
    if finding.kind == Kind::Lost && survey.process.resource != Some(Resource::Thread) {
        why += &format!(" A scan found nothing that points to these {}s.", finding.noun);
    }
    why
}

/// What is added to a lost finding's evidence for the growth that comes with it.
pub fn in_step(amount: Amount) -> String {
    format!(" Another {} in {} grew in step with them.", size(amount.bytes), count(amount.blocks, "block"))
}

fn steady(trend: &Trend, finding: &Finding, totals: &[Totals]) -> String {
    let span = duration(trend.seconds);
    let (one, made) = if finding.noun == "block" { ("buffer", "allocated") } else { (finding.noun, "made") };
    if finding.amount.blocks == 1 || trend.shape == Shape::Doubling && finding.noun == "block" {
        return format!("One {one} keeps being enlarged, and has not levelled off in {span}.");
    }
    let here: Totals = finding.sites.iter().map(|(site, _)| totals[site.index()]).sum();
    let stacks = match finding.sites.len() {
        1 => "here".into(),
        stacks => format!("by these {}", count(stacks as u64, "stack")),
    };
    format!(
        "It has not levelled off in {span}: {} of the {} {made} {stacks} piled up.",
        number(finding.amount.blocks),
        count(here.allocated.blocks, finding.noun)
    )
}

fn between_snapshots(survey: &Survey, trend: &Trend, finding: &Finding) -> String {
    let grew = match survey.process.resource {
        Some(Resource::Handle) => format!("It grew by {}", count(finding.amount.blocks, finding.noun)),
        _ => format!("It grew by {}", size(finding.amount.bytes)),
    };
    let evidence = match trend.shape >= Shape::Doubling && super::standing::is_promising(trend) {
        true => format!("and has not levelled off in {}", duration(trend.seconds)),
        false => "well above the other stacks' noise".into(),
    };
    match survey.snapshots {
        2 => format!("{grew} between the snapshots, {evidence}. A third snapshot would confirm it."),
        snapshots => format!("{grew} over {snapshots} snapshots, {evidence}."),
    }
}
