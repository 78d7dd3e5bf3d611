//! The axes of the plot: where a value lies on each, and which values get a label.

use crate::units;
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use plotters::coord::types::RangedCoordf64;
use std::ops::Range;
use std::time::Duration;

const LABELS_MAX: usize = 11;

#[derive(Clone)]
pub struct Axis {
    /// From a value to its place, which is linear on the page.
    scale: fn(f64) -> f64,
    places: Range<f64>,
    ticks: Vec<(f64, String)>,
}

impl Axis {
    /// Logarithmic, with labels at the sizes that were measured, as far as they fit.
    pub fn sizes(sizes: impl Iterator<Item = u64>) -> Axis {
        let scale = |size: f64| size.max(0.5).log2();
        let mut sizes: Vec<u64> = sizes.collect();
        sizes.sort_unstable();
        let [low, high] = [sizes.first(), sizes.last()].map(|size| scale(size.map_or(1.0, |&size| size as f64)));
        let span = (high - low).max(1.0);
        sizes.dedup_by(|size, kept| scale(*size as f64) - scale(*kept as f64) < span / LABELS_MAX as f64);
        let ticks = sizes.into_iter().map(|size| (size as f64, units::show_size(size))).collect();
        Axis { scale, places: low - span / 25.0..high + span / 25.0, ticks }
    }

    /// Linear, from zero.
    pub fn rates(highest: f64) -> Axis {
        let top = if highest > 0.0 { highest.clamp(1e-9, 1e12) * 1.08 } else { 1.0 };
        let step = round_numbers(top / 7.0).find(|&step| step >= top / 7.0).unwrap_or(top);
        let digits = (-step.log10() - 1e-6).ceil().max(0.0) as usize;
        let values = (0..=(top / step) as u32).map(|nth| f64::from(nth) * step);
        Axis {
            scale: |rate| rate,
            places: 0.0..top,
            ticks: values.map(|rate| (rate, format!("{rate:.digits$}"))).collect(),
        }
    }

    /// Logarithmic, between round times.
    pub fn times(seconds: impl Iterator<Item = f64>) -> Axis {
        let (low, high) = seconds.fold((f64::MAX, 0.0_f64), |(low, high), time| (low.min(time), high.max(time)));
        let (low, high) = if low <= high { (low.max(1e-8), high.max(1e-8)) } else { (1e-3, 1.0) };
        let bottom = round_numbers(low / 10.0).take_while(|&time| time < low).last().unwrap_or(low);
        let top = round_numbers(high).find(|&time| time > high).unwrap_or(high);
        let mut times: Vec<f64> = round_numbers(bottom / 2.0).take_while(|&time| time <= top).collect();
        times.retain(|&time| time >= bottom);
        if times.len() > LABELS_MAX {
            times.retain(|time| (time.log10() - time.log10().round()).abs() < 0.01);
        }
        let label = |time: f64| {
            let text = format!("{:.0?}", Duration::from_secs_f64(time));
            let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(0));
            format!("{number} {unit}")
        };
        let ticks = times.into_iter().map(|time| (time, label(time))).collect();
        Axis { scale: f64::log10, places: bottom.log10()..top.log10(), ticks }
    }
}

/// 1, 2, 5, 10, 20 and so on, from the power of ten at or below `start`.
fn round_numbers(start: f64) -> impl Iterator<Item = f64> {
    (start.log10().floor() as i32..20).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10_f64.powi(power)))
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, pixels: (i32, i32)) -> i32 {
        let place = (self.scale)(*value).clamp(self.places.start, self.places.end);
        RangedCoordf64::from(self.places.clone()).map(&place, pixels)
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        self.ticks.iter().filter(|_| !hint.weight().allow_light_points()).map(|&(value, _)| value).collect()
    }

    /// `map` puts these at the two ends.
    fn range(&self) -> Range<f64> {
        0.0..f64::MAX
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        self.ticks.iter().find(|(tick, _)| tick == value).map(|(_, label)| label.clone()).unwrap_or_default()
    }
}
