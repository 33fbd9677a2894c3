//! The calibration plots: prediction against ground truth on each axis, and the error field.

use std::slice;

use egui::{Color32, CursorIcon, Label, TextStyle, Ui};
use egui_plot::{Arrows, AxisHints, GridInput, GridMark, Line, Plot, PlotUi, Points};

use crate::{
    analysis::{Calibration, Sample},
    app::Navigation,
    geometry::{Image, Point},
    gui::{context::PanelContext, widgets},
    overlay::Role,
};

const MAX_POINT_COUNT: usize = 600;
/// With more points than this, they are drawn smaller.
const MAX_SPARSE_POINT_COUNT: usize = 100;
/// Maximum distance, in egui points, from the pointer to the plotted point that it selects.
const PICK_RADIUS: f32 = 12.0;
const AXIS_TITLES: [&str; 2] = ["Fit along x", "Fit along y"];
/// An axis has at most this many intervals between its labeled ticks.
const MAX_TICK_INTERVAL_COUNT: f64 = 4.0;
/// The distances, in egui points, between which tick labels fade in.
const LABEL_SPACING: std::ops::RangeInclusive<f32> = 8.0..=10.0;
const MIN_Y_AXIS_WIDTH: f32 = 34.0;

struct PlottedSample<'a> {
    sample: &'a Sample,
    is_inlier: bool,
}

struct PlotPoint {
    step_index: usize,
    position: [f64; 2],
    is_inlier: bool,
}

impl PlottedSample<'_> {
    fn to_point(&self, position: [f64; 2]) -> PlotPoint {
        PlotPoint { step_index: self.sample.step, position, is_inlier: self.is_inlier }
    }
}

pub fn plots_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let Some(calibration) =
        ctx.app.calibration().filter(|calibration| !calibration.samples.is_empty())
    else {
        ui.centered_and_justified(|ui| ui.weak("The plots appear with the first target."));
        return;
    };
    let fit = calibration.fit.as_ref();
    let stride = calibration.samples.len().div_ceil(MAX_POINT_COUNT);
    let samples: Vec<_> = (calibration.samples.iter().enumerate().step_by(stride))
        .map(|(index, sample)| PlottedSample {
            sample,
            is_inlier: fit.is_some_and(|fit| fit.inliers[index]),
        })
        .collect();
    ui.columns_const(|[x_column, y_column, error_column]| {
        axis_plot_ui(x_column, ctx, &samples, fit, 0);
        axis_plot_ui(y_column, ctx, &samples, fit, 1);
        error_field_ui(error_column, ctx, &samples);
    });
}

fn axis_plot_ui(
    ui: &mut Ui,
    ctx: &mut PanelContext,
    samples: &[PlottedSample],
    fit: Option<&Calibration>,
    axis: usize,
) {
    let points: Vec<_> = samples
        .iter()
        .map(|plotted| plotted.to_point(compute_axis_position(plotted.sample, fit, axis)))
        .collect();
    let fit_line = fit.map(|fit| {
        let to_endpoint =
            |pixel: f64| [pixel, fit.k[axis].value * (pixel - fit.offset[axis].value)];
        let endpoints = vec![to_endpoint(0.0), to_endpoint(fit.size.to_f64_array()[axis])];
        Line::new("", endpoints).color(ctx.tokens.weak).allow_hover(false)
    });
    let name = ["x", "y"][axis];
    let side = samples.first().map_or(0.0, |plotted| plotted.sample.size.to_f64_array()[axis]);
    let font = TextStyle::Small.resolve(ui.style());
    let configure_axis = |hints: AxisHints<'static>, label: String| {
        let label = widgets::small_text(label).weak();
        hints.label(label).tick_label_font(font.clone()).label_spacing(LABEL_SPACING)
    };
    let x_axis = configure_axis(AxisHints::new_x(), format!("target {name}, px"));
    let y_axis = configure_axis(AxisHints::new_y(), "predicted".into());
    let plot = (Plot::new(AXIS_TITLES[axis]).include_x(0.0).include_x(side).include_y(0.0))
        .custom_x_axes(vec![x_axis])
        .custom_y_axes(vec![y_axis.min_thickness(MIN_Y_AXIS_WIDTH)])
        .x_grid_spacer(place_ticks)
        .y_grid_spacer(place_ticks);
    scatter_plot_ui(ui, ctx, AXIS_TITLES[axis], plot, &points, |plot_ui| {
        if let Some(line) = fit_line {
            plot_ui.line(line);
        }
    });
}

/// A few ticks at multiples of 1, 2 or 5 times a power of ten.
fn place_ticks(input: GridInput) -> Vec<GridMark> {
    let (min, max) = input.bounds;
    let min_step = (max - min) / MAX_TICK_INTERVAL_COUNT;
    let magnitude = 10f64.powf(min_step.log10().floor());
    let mut steps = [1.0, 2.0, 5.0, 10.0].into_iter().map(|factor| factor * magnitude);
    let Some(step_size) = steps.find(|step| *step >= min_step && step.is_normal()) else {
        return Vec::new();
    };
    let indices = (min / step_size).ceil() as i64..=(max / step_size).floor() as i64;
    indices.map(|index| GridMark { value: index as f64 * step_size, step_size }).collect()
}

/// Returns `[ground truth, prediction]`. For a grid, pixels are scaled to the fit's screenshot size.
fn compute_axis_position(sample: &Sample, fit: Option<&Calibration>, axis: usize) -> [f64; 2] {
    let scale = match fit {
        Some(fit) if fit.is_grid => {
            fit.size.to_f64_array()[axis] / sample.size.to_f64_array()[axis]
        }
        _ => 1.0,
    };
    let predicted_axis = if fit.is_some_and(|fit| fit.y_first) { 1 - axis } else { axis };
    [sample.center.to_array()[axis] * scale, sample.predicted.to_array()[predicted_axis]]
}

/// Plots an arrow from each target to its converted point, on the 0–1000 plane.
fn error_field_ui(ui: &mut Ui, ctx: &mut PanelContext, samples: &[PlottedSample]) {
    let current_space = ctx.app.selected_step().map(|selected| selected.resolved_space.space);
    let space = ctx.forms.previewed_space().or(current_space).unwrap_or_default();
    let normalize = |sample: &Sample, point: Point<Image>| {
        sample.size.normalized_from_image(point).to_array().map(|value| value.clamp(-100.0, 1100.0))
    };
    let mut points = Vec::new();
    let mut origins = Vec::new();
    let mut tips = Vec::new();
    for plotted in samples {
        let origin = normalize(plotted.sample, plotted.sample.center);
        points.push(plotted.to_point(origin));
        for (sample, converted) in Sample::project(slice::from_ref(plotted.sample), &space) {
            origins.push(origin);
            tips.push(normalize(sample, converted));
        }
    }
    let color = ctx.tokens.role_color(Role::Converted).gamma_multiply(0.7);
    let arrows = Arrows::new("", origins, tips).tip_length(5.0).color(color).allow_hover(false);
    let plot = Plot::new("error field").invert_y(true).show_axes(false);
    let plot = plot.include_x(0.0).include_x(1000.0).include_y(0.0).include_y(1000.0);
    scatter_plot_ui(ui, ctx, "Error over the screen", plot, &points, |plot_ui| {
        plot_ui.arrows(arrows)
    });
}

/// Plots `points` over what `add_background` draws. A click on a point selects its step.
fn scatter_plot_ui<'a>(
    ui: &mut Ui,
    ctx: &mut PanelContext,
    title: &str,
    plot: Plot<'a>,
    points: &[PlotPoint],
    add_background: impl FnOnce(&mut PlotUi<'a>) + 'a,
) {
    ui.add(Label::new(widgets::small_text(title).weak()).truncate());
    let create_series = |predicate: &dyn Fn(&PlotPoint) -> bool, color: Color32, radius: f32| {
        let positions: Vec<_> =
            points.iter().filter(|point| predicate(point)).map(|point| point.position).collect();
        Points::new("", positions).color(color).radius(radius).allow_hover(false)
    };
    let radius = if points.len() > MAX_SPARSE_POINT_COUNT { 1.6 } else { 3.0 };
    let all_series = [
        create_series(&|point| point.is_inlier, ctx.tokens.role_color(Role::Target), radius),
        create_series(&|point| !point.is_inlier, ctx.tokens.warning, radius),
        create_series(
            &|point| Some(point.step_index) == ctx.app.selected_index(),
            ctx.tokens.accent,
            5.0,
        ),
    ];
    let static_plot = plot
        .allow_drag(false)
        .allow_zoom(false)
        .allow_scroll(false)
        .allow_boxed_zoom(false)
        .allow_axis_zoom_drag(false)
        .show_x(false)
        .show_y(false)
        .grid_color(ctx.tokens.border);
    let output = static_plot.show(ui, move |plot_ui| {
        add_background(plot_ui);
        for series in all_series {
            plot_ui.points(series);
        }
    });

    let response = output.response.accessible_name(title);
    let Some(pointer) = response.hover_pos() else { return };
    let distance_to = |point: &PlotPoint| {
        output.transform.position_from_point(&point.position.into()).distance(pointer)
    };
    if let Some(nearest) = points.iter().min_by(|a, b| distance_to(a).total_cmp(&distance_to(b)))
        && distance_to(nearest) <= PICK_RADIUS
    {
        let index = nearest.step_index;
        let tooltip = format!(
            "Step {}: {}",
            ctx.app.scored_run().run.step_number(index),
            ctx.app.scored_run().run.steps[index].title()
        );
        let response =
            response.on_hover_cursor(CursorIcon::PointingHand).on_hover_text_at_pointer(tooltip);
        ctx.on_click(response, || Navigation::Step(index));
    }
}
