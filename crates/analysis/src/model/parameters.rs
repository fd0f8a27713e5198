//! The numbers that the model and the judges share, each with its reason.
//!
//! A number that only one rule needs stands beside that rule.

/// What counts as enough bytes, time and evidence.
pub struct Parameters {
    /// Growth matters from this many bytes on. Less is within what one connection's buffers take.
    pub material_bytes: f64,
    /// Growth must have lasted this many seconds. Most programs have started by then.
    pub least_seconds: f64,
    /// It must have risen this many separate times. A few steps fit any curve.
    pub least_rises: usize,
    /// A rate persists if it keeps this share of itself from the middle of the growth to its end.
    /// A steady load drifts by less.
    pub persisting: f64,
    /// A curve has levelled off if its rate keeps less than this share. Five sixths of it are then
    /// there.
    pub levelled: f64,
    /// The evidence that a leak needs when nothing else could have looked like it by chance.
    /// Evidence is a difference in the Bayesian information criterion, where 2 counts as positive.
    pub least_evidence: f64,
    /// One amount stands out from another if it is this many times as large.
    pub stands_out: f64,
    /// Bytes are a trifle below this share of the process's peak. Runs of one program differ by as
    /// much.
    pub trifle_share: f64,
}

impl Parameters {
    /// Whether so many rises are more than halfway to enough.
    pub fn are_several_rises(&self, rises: usize) -> bool {
        2 * rises > self.least_rises
    }

    /// The bytes that stand out from what is only just material.
    pub fn notable_bytes(&self) -> f64 {
        self.stands_out * self.material_bytes
    }
}

pub const PARAMETERS: Parameters = Parameters {
    material_bytes: 16.0 * 1024.0,
    least_seconds: 2.0,
    least_rises: 5,
    persisting: 0.75,
    levelled: 0.4,
    least_evidence: 2.0,
    stands_out: 4.0,
    trifle_share: 0.02,
};
