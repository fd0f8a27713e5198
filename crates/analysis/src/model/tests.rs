use super::*;
use crate::finding::Caveat;
use crate::simulator::Random;

const STEPS: usize = 64;
const MEGABYTE: f64 = 1e6;

fn fitted(seconds: f64, mut level: impl FnMut(f64) -> f64) -> Fit {
    let times = (0..=STEPS).map(|step| step as f64 / STEPS as f64);
    let axis = Axis::even(times.clone().map(|time| time * seconds).collect());
    let series = Series {
        live: times.map(&mut level).collect(),
        ages: None,
    };
    fit(&series, &axis, PARAMETERS.material_bytes)
}

fn alone(fit: &Fit) -> Decision {
    decide(fit, std::iter::empty())
}

#[test]
fn each_shape_has_its_outcome_at_any_size_and_length() {
    type Case = (&'static str, fn(f64) -> f64, Decision);
    let cases: [Case; 12] = [
        ("steady", |t| t, Decision::Leak),
        ("late", |t| (t - 0.6).max(0.0), Decision::Leak),
        ("faster", |t| t * t, Decision::Leak),
        ("after a warm-up", |t| 30.0 * t.min(0.3) + t, Decision::Leak),
        ("bursts", |t| (8.0 * t).floor(), Decision::Leak),
        (
            "doubling",
            |t| (t.max(1e-3) * 1.3).log2().ceil().exp2(),
            Decision::Leak,
        ),
        ("long tail", f64::sqrt, Decision::Undecided(Caveat::Slowing)),
        ("cache", |t| 1.0 - (-4.0 * t).exp(), Decision::Bounded),
        ("plateau", |t| t.min(0.85), Decision::Bounded),
        ("step", |t| (t + 0.4).floor(), Decision::Bounded),
        ("sawtooth", |t| (t * 3.9).fract(), Decision::Bounded),
        ("constant", |_| 1.0, Decision::Bounded),
    ];
    for (name, shape, outcome) in cases {
        for (bytes, seconds) in [(MEGABYTE, 10.0), (1e12, 10.0), (MEGABYTE, 1e6)] {
            assert_eq!(
                alone(&fitted(seconds, |time| bytes * shape(time))),
                outcome,
                "{name} {bytes} {seconds}"
            );
        }
    }
}

#[test]
fn a_slope_is_undecided_while_it_is_brief_and_bounded_while_it_is_slight() {
    assert_eq!(
        alone(&fitted(1.5, |time| MEGABYTE * time)),
        Decision::Undecided(Caveat::Brief)
    );
    assert_eq!(
        alone(&fitted(10.0, |time| 4000.0 * time)),
        Decision::Bounded
    );
}

#[test]
fn the_interval_holds_the_true_rate_nine_times_in_ten() {
    let holds = |seed: &u64| {
        let mut random = Random::new(*seed);
        let mut level = 0.0;
        let fit = fitted(STEPS as f64, |_| {
            level += 1000.0 * random.count(20.0) as f64;
            level
        });
        (fit.rate.low..=fit.rate.high).contains(&(20_000.0 / fit.per_second))
    };
    let held = (0..400).filter(holds).count();
    assert!((340..398).contains(&held), "{held}");
}

#[test]
fn of_a_thousand_random_walks_none_is_a_leak() {
    let walk = |seed: u64| {
        let mut random = Random::new(seed);
        let mut level = 100.0;
        fitted(60.0, |_| {
            level += random.between(-1.0, 1.0);
            level * MEGABYTE
        })
    };
    let fits: Vec<Fit> = (0..1000).map(walk).collect();
    assert!(
        fits.iter().any(|fit| alone(fit) == Decision::Leak),
        "by itself, a lucky one is"
    );
    assert!(
        fits.iter()
            .all(|fit| decide(fit, fits.iter()) != Decision::Leak)
    );
}

#[test]
fn a_doubling_buffer_leaks_when_a_tick_sees_its_copy_and_when_all_work_was_at_the_start() {
    let size = |step: usize| MEGABYTE * (step.max(1) as f64 * 1.3).log2().ceil().exp2();
    let live: Vec<f64> = (0..=STEPS)
        .map(|step| if step == 0 { 0.0 } else { size(step) })
        .collect();
    let mut axis = Axis::even((0..=STEPS).map(|step| step as f64).collect());
    let mut copied = live.clone();
    let last_rise = live.partition_point(|bytes| *bytes < live[STEPS]);
    copied[last_rise] += live[last_rise - 1];
    assert_eq!(
        alone(&fit(
            &Series {
                live: copied,
                ages: None
            },
            &axis,
            1.0
        )),
        Decision::Leak
    );

    // Wall time has a hitch that the work does not have, so the clock of work speaks.
    for work in &mut axis.work[1..] {
        *work = 0.97 + 0.03 * *work;
    }
    for seconds in &mut axis.seconds[10..] {
        *seconds += 3.0;
    }
    assert_eq!(
        alone(&fit(&Series { live, ages: None }, &axis, 1.0)),
        Decision::Leak
    );
}

/// Five seconds in steps of 50 ms, of which nobody saw the three after the first 1.4.
fn fitted_with_a_gap(level: impl Fn(f64) -> f64) -> Fit {
    let watched = (0..=28).chain(88..=100);
    let seconds: Vec<f64> = watched.map(|step| f64::from(step) * 0.05).collect();
    let series = Series {
        live: seconds.iter().copied().map(level).collect(),
        ages: None,
    };
    let axis = Axis {
        work: seconds.iter().map(|time| time / 5.0).collect(),
        seconds,
    };
    fit(&series, &axis, PARAMETERS.material_bytes)
}

#[test]
fn a_slope_is_a_leak_through_a_gap_in_the_watch() {
    assert_eq!(
        alone(&fitted_with_a_gap(|time| MEGABYTE * time)),
        Decision::Leak
    );
}

#[test]
fn a_cache_that_fills_up_in_a_gap_in_the_watch_is_no_leak() {
    for full in [1.4, 1.6, 2.0, 2.5] {
        let fit = fitted_with_a_gap(|time| MEGABYTE * time.min(full));
        assert_ne!(alone(&fit), Decision::Leak, "full after {full} s");
    }
    // This one goes on gaining, far more slowly than at first.
    let fit = fitted_with_a_gap(|time| MEGABYTE * (1.0 - (-time).exp()));
    assert_ne!(alone(&fit), Decision::Leak);
}
