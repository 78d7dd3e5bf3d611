//! The tuner against a model of a server, on a simulated clock.

use crate::engine::scheduler::tuner::{Bounds, Look, Next, PARTS, REQUESTS, Tuner};
use std::time::Duration;

const STEP: f64 = 0.005;
const MOST: usize = 10_000;

/// A request takes `seconds` while at most `knee` are under way. More only queue.
#[derive(Clone, Copy)]
struct Model {
    seconds: f64,
    knee: usize,
    callers: usize,
    busy: f64,
    /// How far a round's times may be off, as a share.
    noise: f64,
}

const S3: Model = Model { seconds: 0.03, knee: 1500, callers: MOST, busy: 0.5, noise: 0.0 };
const LOOPBACK: Model = Model { seconds: 0.0002, knee: 8, ..S3 };

/// The permits in use at each step.
fn run(tuner: &mut Tuner, model: Model, seconds: f64) -> Vec<usize> {
    let (mut round, mut random) = (0.0, fastrand::Rng::with_seed(7));
    let step = |_| {
        let in_use = tuner.size().min(model.callers);
        let time = model.seconds * (in_use as f64 / model.knee as f64).max(1.0);
        round += STEP;
        let look = Look {
            since_last: Duration::from_secs_f64(STEP),
            in_use,
            has_queue: model.callers > in_use,
            queue_moved: true,
            busy: model.busy,
            finished: (round / time) as usize * in_use,
            seconds: time * (1.0 + model.noise * (2.0 * random.f64() - 1.0)),
        };
        if tuner.observe(look) != Next::SameRound {
            round = 0.0;
        }
        in_use
    };
    (0..(seconds / STEP) as usize).map(step).collect()
}

fn fresh(bounds: Bounds, model: Model, seconds: f64) -> Vec<usize> {
    run(&mut Tuner::new(bounds, MOST), model, seconds)
}

fn mean(sizes: impl ExactSizeIterator<Item = usize>) -> f64 {
    let count = sizes.len();
    sizes.sum::<usize>() as f64 / count as f64
}

#[test]
fn it_finds_the_knee_and_stays_near_it() {
    let requests = [300, 400, 600, 1000, 1500, 4000].map(|knee| (REQUESTS, Model { knee, ..S3 }));
    let parts = [3, 14, 40, 100, 200].map(|knee| (PARTS, Model { knee, seconds: 0.12, ..S3 }));
    for ((bounds, model), noise) in requests.into_iter().chain(parts).flat_map(|case| [(case, 0.0), (case, 0.1)]) {
        let sizes = fresh(bounds, Model { noise, ..model }, 4000.0 * model.seconds);
        let share = mean(sizes.iter().map(|size| model.knee.min(*size))) / model.knee as f64;
        let late = mean(sizes[sizes.len() / 2..].iter().copied()) / model.knee as f64;
        assert!(share >= 0.9 && late < 2.0, "knee {}, noise {noise}: {share} of the rate with {late}", model.knee);
    }
}

#[test]
fn it_doubles_with_each_round_trip() {
    assert!(fresh(REQUESTS, S3, 0.12).contains(&2048));
    assert!(fresh(PARTS, Model { seconds: 0.12, ..S3 }, 0.02).contains(&32));
}

#[test]
fn a_crowd_on_loopback_gets_few_permits() {
    let sizes = fresh(REQUESTS, Model { noise: 0.15, ..LOOPBACK }, 60.0);
    assert!(mean(sizes.iter().copied()) < 256.0 && sizes.iter().all(|size| *size <= 1024));
}

#[test]
fn busy_rings_get_no_more_permits() {
    assert_eq!(fresh(PARTS, Model { busy: 0.95, ..S3 }, 10.0).iter().max(), Some(&8));
    assert_eq!(fresh(REQUESTS, Model { busy: 0.95, ..S3 }, 10.0).iter().max(), Some(&256));
}

#[test]
fn it_follows_a_server_that_changes() {
    let mut tuner = Tuner::new(REQUESTS, MOST);
    for (model, expected) in [(S3, 1100..3000), (LOOPBACK, 128..300), (S3, 1100..3000)] {
        let sizes = run(&mut tuner, model, 10.0);
        assert!(expected.contains(sizes.last().unwrap()), "{:?}", sizes.last());
    }
}

#[test]
fn it_opens_for_all_callers_and_no_further() {
    let mut tuner = Tuner::new(REQUESTS, MOST);
    let sizes = run(&mut tuner, Model { callers: 700, ..S3 }, 10.0);
    assert!(sizes[20..].iter().all(|size| *size == 700) && tuner.size() == 1024);
}

#[test]
fn a_trial_that_the_work_does_not_outlast_is_taken_back() {
    let mut tuner = Tuner::new(REQUESTS, MOST);
    assert_eq!(run(&mut tuner, S3, 0.045).last(), Some(&512));
    run(&mut tuner, Model { callers: 0, ..S3 }, 0.1);
    assert_eq!(tuner.size(), 256);
}
