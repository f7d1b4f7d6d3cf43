//! A line chart in SVG.

use maud::{Markup, html};

const SIZE: (f64, f64) = (360.0, 210.0);
const LEFT: f64 = 36.0;
const RIGHT: f64 = SIZE.0 - 16.0;
const TOP: f64 = 18.0;
const BOTTOM: f64 = SIZE.1 - 22.0;
/// Those of the style sheet.
const COLOURS: usize = 6;
/// A longer line is drawn through the means of its runs of points.
const MOST_POINTS: usize = 240;
const MOST_DOTS: usize = 30;

pub struct Line {
    /// For the legend; without one it has no entry.
    pub name: String,
    pub colour: usize,
    pub dashed: bool,
    pub points: Vec<(f64, f64)>,
}

struct Axis {
    low: f64,
    high: f64,
    tick: f64,
    pixels: [f64; 2],
}

impl Axis {
    /// Ticks are 1, 2 or 5 times a power of ten apart, and no less than `finest`.
    fn new(low: f64, high: f64, finest: f64, pixels: [f64; 2]) -> Self {
        let high = high.max(low + finest);
        let rough = ((high - low) / 5.0).max(finest);
        let power = 10_f64.powf(rough.log10().floor());
        let tick = [1.0, 2.0, 5.0].into_iter().map(|it| it * power).find(|&it| it >= rough).unwrap_or(10.0 * power);
        Self { low: (low / tick).floor() * tick, high, tick, pixels }
    }

    fn up_to_a_tick(self) -> Self {
        Self { high: (self.high / self.tick).ceil() * self.tick, ..self }
    }

    fn place(&self, value: f64) -> String {
        let [start, end] = self.pixels;
        format!("{:.1}", start + (end - start) * (value - self.low) / (self.high - self.low))
    }

    /// Their places and labels.
    fn ticks(&self) -> impl Iterator<Item = (String, String)> {
        let (unit, suffix) = [(1e6, "M"), (1e3, "k")].into_iter().find(|it| self.tick >= it.0).unwrap_or((1.0, ""));
        let decimals = (-(self.tick / unit).log10().floor()).max(0.0) as usize;
        let count = ((self.high - self.low) / self.tick + 1e-6) as usize;
        (0..=count).map(|at| self.low + at as f64 * self.tick).map(move |value| {
            (self.place(value), if value == 0.0 { "0".into() } else { format!("{:.decimals$}{suffix}", value / unit) })
        })
    }
}

/// Over steps. `stages` are named at their first step. Gives nothing if no line has a point.
pub fn chart(title: &str, mut lines: Vec<Line>, stages: &[(f64, &str)]) -> Option<Markup> {
    lines.retain(|line| !line.points.is_empty());
    let last_step = lines.iter().flat_map(|line| &line.points).map(|point| point.0).reduce(f64::max)?;
    lines.iter_mut().for_each(|line| line.points = thinned(&line.points));
    let values = || lines.iter().flat_map(|line| &line.points).map(|point| point.1);
    let x = Axis::new(0.0, last_step, 1.0, [LEFT, RIGHT]);
    let y = Axis::new(values().fold(f64::MAX, f64::min), values().fold(f64::MIN, f64::max), 0.1, [BOTTOM, TOP]);
    let y = y.up_to_a_tick();
    let class = |line: &Line| format!("c{}{}", line.colour % COLOURS, if line.dashed { " dashed" } else { "" });
    let path =
        |line: &Line| String::from_iter(line.points.iter().map(|it| format!("{},{} ", x.place(it.0), y.place(it.1))));
    Some(html! {
        figure {
            figcaption { (title) }
            svg viewBox={ "0 0 " (SIZE.0) " " (SIZE.1) } role="img" aria-label={ (title) ", by step" } {
                @for (place, label) in y.ticks() {
                    line.grid x1=(LEFT) x2=(RIGHT) y1=(place) y2=(place) {}
                    text x=(LEFT - 6.0) y=(place) dy="0.32em" text-anchor="end" { (label) }
                }
                @for (place, label) in x.ticks() { text x=(place) y=(BOTTOM + 16.0) text-anchor="middle" { (label) } }
                // The first name ends where the second begins, so that they never overlap.
                @for (at, &(step, name)) in stages.iter().enumerate().skip(1).filter(|(_, it)| it.0 <= last_step) {
                    line.boundary x1=(x.place(step)) x2=(x.place(step)) y1=(TOP - 14.0) y2=(BOTTOM) {}
                    @if at == 1 { text x=(x.place(step)) dx="-4" y=(TOP - 6.0) text-anchor="end" { (stages[0].1) } }
                    text x=(x.place(step)) dx="4" y=(TOP - 6.0) { (name) }
                }
                @for line in &lines {
                    g class=(class(line)) {
                        polyline points=(path(line)) {}
                        @if line.points.len() == 1 || (!line.dashed && line.points.len() <= MOST_DOTS) {
                            @for &(step, value) in &line.points {
                                circle cx=(x.place(step)) cy=(y.place(value)) r="2.2" {
                                    title { (format!("{value:.2} at step {step:.0}")) }
                                }
                            }
                        }
                    }
                }
            }
            ul.legend {
                @for line in lines.iter().filter(|line| !line.name.is_empty()) {
                    li class=(class(line)) { (line.name) }
                }
            }
        }
    })
}

fn thinned(points: &[(f64, f64)]) -> Vec<(f64, f64)> {
    let mean = |run: &[(f64, f64)]| {
        let (steps, values) = run.iter().fold((0.0, 0.0), |sum, point| (sum.0 + point.0, sum.1 + point.1));
        (steps / run.len() as f64, values / run.len() as f64)
    };
    points.chunks(points.len().div_ceil(MOST_POINTS)).map(mean).collect()
}
