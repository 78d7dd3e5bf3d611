//! Draws throughput and latency against size, as an SVG.

use super::axis::Axis;
use super::row::Row;
use super::runs::Run;
use crate::output;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

const WIDTH: u32 = 900;
const PANEL_HEIGHT: u32 = 340;
const LEGEND_LINE_HEIGHT: u32 = 22;
const LABEL_AREA_WIDTH: u32 = 90;
const NAME_MAX_CHARS: usize = 90;
const FONT: &str = "sans-serif";
const GRID: RGBColor = RGBColor(225, 225, 225);
/// Okabe and Ito's, which stay apart under colour blindness.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn<T = ()> = Result<T, DrawingAreaErrorKind<std::io::Error>>;

struct Curve {
    colour: RGBAColor,
    dashed: bool,
    points: Vec<(f64, f64)>,
}

pub fn draw(runs: &[Run]) -> Drawn<String> {
    let sizes = Axis::sizes(runs.iter().flat_map(|run| &run.rows).map(|row| row.first().size));
    let rates = curves(runs, false, Row::gigabytes_per_second);
    let latency = |which: usize| move |row: &Row| Some(row.latency()[which]).filter(|&seconds| seconds > 0.0);
    let times: Vec<Curve> =
        [curves(runs, false, latency(0)), curves(runs, true, latency(1))].into_iter().flatten().collect();
    let (rate_title, time_title) = match runs.iter().flat_map(|run| &run.rows).any(|row| row.first().ranks > 1) {
        true => ("Throughput of all ranks", "Latency of one call on the worst rank: p50 solid, p99 dashed"),
        false => ("Throughput", "Latency of one call: p50 solid, p99 dashed"),
    };

    let mut svg = String::new();
    let legend_height = LEGEND_LINE_HEIGHT * (runs.len() as u32 + 1);
    let page = SVGBackend::with_string(&mut svg, (WIDTH, legend_height + 2 * PANEL_HEIGHT)).into_drawing_area();
    page.fill(&WHITE)?;
    let (legend, panels) = page.split_vertically(legend_height);
    let (upper, lower) = panels.split_vertically(PANEL_HEIGHT);
    draw_legend(&legend, runs)?;
    draw_panel(&upper, [rate_title, "GB/s"], (sizes.clone(), Axis::rates(values(&rates).fold(0.0, f64::max))), &rates)?;
    draw_panel(&lower, [time_title, "Time (log scale)"], (sizes, Axis::times(values(&times))), &times)?;
    page.present()?;
    drop((page, legend, panels, upper, lower));
    Ok(svg)
}

fn curves(runs: &[Run], dashed: bool, value: impl Fn(&Row) -> Option<f64>) -> Vec<Curve> {
    let points = |run: &Run| run.rows.iter().filter_map(|row| Some((row.first().size as f64, value(row)?))).collect();
    runs.iter().enumerate().map(|(index, run)| Curve { colour: colour(index), dashed, points: points(run) }).collect()
}

fn values(curves: &[Curve]) -> impl Iterator<Item = f64> {
    curves.iter().flat_map(|curve| &curve.points).map(|&(_, value)| value)
}

fn colour(run: usize) -> RGBAColor {
    COLOURS.get(run).map_or_else(|| Palette99::pick(run).to_rgba(), Color::to_rgba)
}

/// Above the panels, where it covers no curve.
fn draw_legend(area: &Area, runs: &[Run]) -> Drawn {
    let font = TextStyle::from((FONT, 17)).pos(Pos::new(HPos::Left, VPos::Center));
    for (index, run) in runs.iter().enumerate() {
        let (x, y) = (LABEL_AREA_WIDTH as i32 + 10, LEGEND_LINE_HEIGHT as i32 * (index as i32 + 1));
        area.draw(&PathElement::new([(x, y), (x + 30, y)], colour(index).stroke_width(2)))?;
        area.draw(&Circle::new((x + 15, y), 3, colour(index).filled()))?;
        area.draw_text(&legend_text(&run.name), &font, (x + 40, y))?;
    }
    Ok(())
}

/// The backend escapes markup, but lets through the characters that XML forbids.
fn legend_text(name: &str) -> String {
    let chars: Vec<char> = output::printable(name).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}").chars().collect();
    match chars.len() {
        ..=NAME_MAX_CHARS => String::from_iter(chars),
        // The end is kept, since it may be all that tells two runs apart.
        len => chars[..NAME_MAX_CHARS / 2].iter().chain(&['…']).chain(&chars[len - NAME_MAX_CHARS / 2..]).collect(),
    }
}

fn draw_panel(area: &Area, [title, unit]: [&str; 2], (sizes, values): (Axis, Axis), curves: &[Curve]) -> Drawn {
    let mut chart = ChartBuilder::on(area)
        .caption(title, (FONT, 20))
        .margin(10)
        .margin_right(30)
        .x_label_area_size(48)
        .y_label_area_size(LABEL_AREA_WIDTH)
        .build_cartesian_2d(sizes, values)?;
    let mut mesh = chart.configure_mesh();
    mesh.x_desc("Object size (log scale)").y_desc(unit).axis_desc_style((FONT, 17)).label_style((FONT, 16));
    mesh.bold_line_style(GRID).draw()?;
    for Curve { colour, dashed, points } in curves {
        let (points, stroke) = (points.iter().copied(), colour.stroke_width(2));
        match dashed {
            true => chart.draw_series(DashedLineSeries::new(points.clone(), 7, 5, stroke))?,
            false => chart.draw_series(LineSeries::new(points.clone(), stroke))?,
        };
        let marker = if *dashed { colour.stroke_width(1) } else { colour.filled() };
        chart.draw_series(points.map(|point| Circle::new(point, 3, marker)))?;
    }
    Ok(())
}
