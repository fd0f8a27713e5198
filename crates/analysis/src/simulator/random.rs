//! Random numbers that are the same on every machine.

/// SplitMix64.
pub struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Random(seed.wrapping_mul(0xd134_2543_de82_ef95))
    }

    /// From 0 up to 1.
    pub fn unit(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) >> 11) as f64 / (1u64 << 53) as f64
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + self.unit() * (high - low)
    }

    /// Every order of magnitude is as likely.
    pub fn scale(&mut self, low: f64, high: f64) -> f64 {
        self.between(low.ln(), high.ln()).exp()
    }

    /// A Poisson count. From a mean of 30 on it is drawn from a normal distribution.
    pub fn count(&mut self, mean: f64) -> u64 {
        if mean >= 30.0 {
            let normal = (-2.0 * (1.0 - self.unit()).ln()).sqrt()
                * (std::f64::consts::TAU * self.unit()).cos();
            return (mean + mean.sqrt() * normal).round() as u64;
        }
        let mut count = 0;
        let mut rest = self.unit();
        if rest < 1.0 - mean {
            return 0;
        }
        let mut chance = (-mean).exp();
        while rest > chance && count < 200 {
            rest -= chance;
            count += 1;
            chance *= mean / count as f64;
        }
        count
    }
}
