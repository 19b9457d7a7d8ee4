//! Stacked bars over time, as inline SVG.

use maud::{Markup, html};

use crate::log::time::{self, SECOND};
use crate::output::number;
use crate::replay::timeline::Timeline;

const WIDTH: f64 = 960.0;
/// The margins around the bars.
const LEFT: f64 = 76.0;
const RIGHT: f64 = 36.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 26.0;
const MAX_TICKS: usize = 8;
const UNITS: [(u64, &str); 4] = [(86_400, "day"), (3600, "hour"), (60, "minute"), (1, "second")];

pub struct Series<'a> {
    /// Also its CSS class.
    pub name: &'static str,
    pub counts: &'a [u64],
}

/// The width of a bar in words: `hour`, `5 minutes`.
pub fn bin_name(timeline: &Timeline) -> String {
    let seconds = timeline.width / SECOND;
    let (unit, name) = UNITS.into_iter().find(|(unit, _)| seconds >= *unit).unwrap_or(UNITS[3]);
    if seconds == unit { name.into() } else { format!("{} {name}s", seconds / unit) }
}

/// Plots the series, the first at the bottom.
pub fn bars(timeline: &Timeline, series: &[Series], height: u32) -> Markup {
    let bins = series[0].counts.len();
    let below = |layer: usize, bin: usize| {
        series[..layer].iter().map(|series| series.counts[bin]).sum::<u64>()
    };
    let highest = (0..bins).map(|bin| below(series.len(), bin)).max().unwrap_or(0);
    let step = round_up(highest.div_ceil(u64::from(height) / 40));
    let top = highest.div_ceil(step).max(1) * step;

    let (height, slot) = (f64::from(height), (WIDTH - LEFT - RIGHT) / bins as f64);
    let x = |bin: usize| LEFT + slot * bin as f64;
    let rise = |count: u64| height * count as f64 / top as f64;
    let y = |count: u64| TOP + height - rise(count);
    let time = |bin: usize| timeline.start + timeline.width * bin as u64;
    let (every, pattern) = ticks(timeline.width / SECOND, bins);
    html! {
        svg viewBox={ "0 0 " (WIDTH) " " (TOP + height + BOTTOM) } role="img" aria-label={ "Up to " (number(highest)) " per " (bin_name(timeline)) } {
            @for count in (0..=top).step_by(step as usize) {
                line x1=(LEFT) x2=(WIDTH - RIGHT) y1=(px(y(count))) y2=(px(y(count))) {}
                text x=(LEFT - 8.0) y=(px(y(count) + 4.0)) text-anchor="end" { (number(count)) }
            }
            @for bin in (0..bins).filter(|&bin| (time(bin) / SECOND).is_multiple_of(every)) {
                line x1=(px(x(bin))) x2=(px(x(bin))) y1=(TOP) y2=(TOP + height + 5.0) {}
                text x=(px(x(bin))) y=(TOP + height + 19.0) text-anchor="middle" { (label(time(bin), pattern)) }
            }
            @for bin in (0..bins).filter(|&bin| below(series.len(), bin) > 0) {
                g {
                    title {
                        (label(time(bin), "%F %T"))
                        @for series in series { ", " (number(series.counts[bin])) " " (series.name) }
                    }
                    // Top down, so that a layer too thin to see can be drawn a little thicker.
                    @for (layer, series) in series.iter().enumerate().rev().filter(|(_, series)| series.counts[bin] > 0) {
                        @let size = rise(series.counts[bin]).max(1.0);
                        rect class=(series.name) x=(px(x(bin))) y=(px(y(below(layer, bin)) - size)) width=(px(slot * 0.85)) height=(px(size)) {}
                    }
                }
            }
        }
    }
}

fn px(length: f64) -> String {
    format!("{length:.1}")
}

fn label(time: u64, pattern: &str) -> String {
    time::timestamp(time).strftime(pattern).to_string()
}

/// The least of 1, 2, 5, 10, 20 and so on that is at least `count`.
fn round_up(count: u64) -> u64 {
    let power = 10u64.pow(count.max(1).ilog10());
    [1, 2, 5]
        .into_iter()
        .map(|digit| digit * power)
        .find(|&round| round >= count)
        .unwrap_or(10 * power)
}

/// The seconds between the time axis's labels, and their pattern.
fn ticks(width: u64, bins: usize) -> (u64, &'static str) {
    let bins_apart = bins.div_ceil(MAX_TICKS) as u64;
    let round = [
        1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200,
        86_400, 172_800,
    ];
    let fits = |every: &u64| *every >= width * bins_apart && every.is_multiple_of(width);
    let every = round
        .into_iter()
        .find(fits)
        .unwrap_or((width * bins_apart).next_multiple_of(width.max(86_400)));
    let pattern = match every {
        ..60 => "%T",
        60..7200 => "%R",
        7200..86_400 => "%b %-d %R",
        _ => "%F",
    };
    (every, pattern)
}
