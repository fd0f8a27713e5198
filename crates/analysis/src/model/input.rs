//! What a source gives the model.

use super::PARAMETERS;

/// A step with at most this share of the time is no gap, however short the others are.
const SHORTEST_GAP: f64 = 1.0 / 16.0;
/// Ages are counted in this many parts of the whole work.
pub const AGES: usize = 64;

/// When each step ended, on two clocks. The first step stands for all that came before.
#[derive(Clone, Debug, Default)]
pub struct Axis {
    /// Wall time.
    pub seconds: Vec<f64>,
    /// The share of all work that was done by then, from 0 to 1.
    pub work: Vec<f64>,
}

impl Axis {
    /// An axis whose steps are all the same work.
    pub fn even(seconds: Vec<f64>) -> Self {
        let last = seconds.len().saturating_sub(1).max(1) as f64;
        let work = (0..seconds.len()).map(|step| step as f64 / last).collect();
        Axis { seconds, work }
    }

    /// The index of the last step.
    pub fn last(&self) -> usize {
        self.seconds.len() - 1
    }

    /// The work between the ends of two steps, as an index into [`Ages::freed`].
    pub fn age(&self, from: usize, to: usize) -> usize {
        AGES.min(((self.work[to] - self.work[from]) * AGES as f64).round() as usize)
    }

    /// The wall time of any step but the first.
    pub(super) fn length_of(&self, step: usize) -> f64 {
        self.seconds[step] - self.seconds[step - 1]
    }

    /// The seconds beyond which a step is a gap in the watch. There must be two steps.
    pub(super) fn longest_usual_step(&self) -> f64 {
        let mut lengths = Vec::from_iter((1..=self.last()).map(|step| self.length_of(step)));
        lengths.sort_by(f64::total_cmp);
        let median = lengths[lengths.len() / 2];
        let whole = self.seconds[self.last()] - self.seconds[0];
        f64::max(SHORTEST_GAP * whole, PARAMETERS.stands_out * median)
    }

    /// The last step of the first third, on the clock that gets there first.
    pub(super) fn first_third(&self) -> usize {
        let third = self.seconds[0] + (self.seconds[self.last()] - self.seconds[0]) / 3.0;
        self.seconds
            .partition_point(|time| *time <= third)
            .saturating_sub(1)
            .min(self.step_at(1.0 / 3.0))
    }

    /// The last step that ends by this share of the work.
    pub fn step_at(&self, work: f64) -> usize {
        self.work
            .partition_point(|done| *done <= work)
            .saturating_sub(1)
    }
}

/// What a source knows of one group of stacks, or of one counter.
#[derive(Clone, Debug)]
pub struct Series {
    /// The bytes at the end of each step.
    pub live: Vec<f64>,
    /// How old its blocks get, if the source knows.
    pub ages: Option<Ages>,
}

/// How old the blocks of a series get.
#[derive(Clone, Debug)]
pub struct Ages {
    /// For each step, the bytes that were born in it and are still live at the end.
    pub survivors: Vec<f64>,
    /// The bytes that were freed, by their [`Axis::age`].
    pub freed: Vec<f64>,
}

fn add_each(sums: &mut [f64], more: &[f64]) {
    for (sum, more) in sums.iter_mut().zip(more) {
        *sum += more;
    }
}

impl Series {
    /// Adds another series on the same axis.
    pub fn add(&mut self, other: &Series) {
        add_each(&mut self.live, &other.live);
        if let Some((own, theirs)) = self.ages.as_mut().zip(other.ages.as_ref()) {
            add_each(&mut own.survivors, &theirs.survivors);
            add_each(&mut own.freed, &theirs.freed);
        }
    }
}
