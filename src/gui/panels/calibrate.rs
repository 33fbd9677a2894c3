//! Guided calibration: collect samples, read the fit, adjust it and save it.

use egui::{Button, DragValue, Label, Response, Ui};

use super::{
    response::response_field_ui,
    space_actions::{fix_button_ui, save_profile_ui},
};
use crate::{
    analysis::{Calibration, Sample, ScoredStep, SpaceSource},
    app::{Application, CalibrationResult, Edit, Navigation},
    export::Fix,
    geometry::{CoordinateUnit, Size, Space},
    gui::{
        command::Command,
        context::PanelContext,
        state::Toggle,
        theme,
        widgets::{self, Icon, Property},
    },
    support::format_count,
};

/// Maximum number of steps that are proposed as the next samples.
const MAX_LISTED_STEP_COUNT: usize = 3;
/// An adjusted scale is rounded to this many parts of one.
const SCALE_PRECISION: f64 = 1e6;
const MAX_OFFSET: f64 = 1e5;

pub fn calibrate_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let app = ctx.app;
    let Some(index) = app.selected_index() else { return };
    let scored_step = app.scored_run().scored_step(index);
    let calibration = app.calibration();
    let samples = calibration.map_or_default(|calibration| calibration.samples.as_slice());
    let fit = calibration.and_then(|calibration| calibration.fit.as_ref());
    let known_space = fit.and_then(|fit| find_known_space(app, samples, fit));
    widgets::scroll_column(ui, |ui| {
        widgets::section_title(ui, "1  Collect samples");
        sample_ui(ui, ctx, index, &scored_step, samples);
        widgets::section_title(ui, "2  Read the fit");
        if let Some((calibration, fit)) = calibration.zip(fit) {
            widgets::card(ui, |ui| parameters_ui(ui, calibration, fit));
            fit_actions_ui(ui, ctx, fit, known_space);
        } else if samples.is_empty() {
            widgets::hint(
                ui,
                "The first sample gives a scale. Three or more, far apart, give an offset and the \
                 uncertainty.",
            );
        } else {
            widgets::warning(
                ui,
                "These samples give no positive scale. Add more, or exclude the outliers.",
            );
        }
        widgets::section_title(ui, "3  Adjust and save it");
        result_ui(ui, ctx, &scored_step, fit.map(Calibration::space), known_space);
    });
}

fn sample_ui(
    ui: &mut Ui,
    ctx: &mut PanelContext,
    index: usize,
    scored_step: &ScoredStep,
    samples: &[Sample],
) {
    let scored_run = ctx.app.scored_run();
    let step = &*scored_step.step;
    ui.add(Label::new(step.title()).truncate());
    let instruction = if step.action.points.is_empty() {
        "This step has no predicted point. Paste the model's response."
    } else if step.target.is_none() {
        "Click the control that this should have hit. The next step then opens."
    } else {
        "This step is a sample. Click again to move its target."
    };
    widgets::hint(ui, instruction);
    let proposed_steps: Vec<_> =
        ctx.app.list_proposed_steps().take(MAX_LISTED_STEP_COUNT).collect();
    ui.horizontal_wrapped(|ui| {
        ctx.on_click(widgets::button(ui, Icon::ArrowRight, "Next step"), || {
            proposed_steps.first().copied().map_or(Navigation::Next, Navigation::Step)
        });
        super::send::record_touch_ui(ui, ctx);
        let mut is_excluded =
            scored_run.annotations.get(step.id).is_some_and(|annotation| annotation.is_excluded);
        let is_sample = samples.iter().any(|sample| sample.step == index);
        if (is_excluded || is_sample)
            && ui.checkbox(&mut is_excluded, "Exclude this sample").changed()
        {
            ctx.send(Edit::SetExcluded { step_index: index, is_excluded });
        }
    });
    proposed_steps_ui(ui, ctx, &proposed_steps);
    let case_count =
        scored_run.run.groups.iter().filter(|group| group.origin.case.is_some()).count();
    if step.origin.case.is_some() && case_count > 1 {
        let button = widgets::button(ui, Icon::Link, &format!("Join all {case_count} cases"));
        ctx.on_click(
            button.on_hover_text("Fit one space to all the screenshots that you added"),
            || Edit::JoinCases,
        );
    }
    response_field_ui(ui, ctx);
}

fn proposed_steps_ui(ui: &mut Ui, ctx: &mut PanelContext, step_indices: &[usize]) {
    if step_indices.is_empty() {
        return;
    }
    widgets::hint(ui, "These would settle the fit fastest:");
    ui.horizontal_wrapped(|ui| {
        for index in step_indices {
            let title = ctx.app.scored_run().run.steps[*index].title();
            let button = ui.small_button(format!(
                "Step {}",
                format_count(ctx.app.scored_run().run.step_number(*index))
            ));
            ctx.on_click(button.on_hover_text(title), || Navigation::Step(*index));
        }
    });
}

/// The named space that the diagnosis finds, if it explains `fit`.
fn find_known_space(app: &Application, samples: &[Sample], fit: &Calibration) -> Option<Space> {
    let diagnosis = app.group_diagnosis().filter(|diagnosis| !diagnosis.is_untargeted)?;
    let first = diagnosis.candidates.first()?;
    let is_concluded = diagnosis.space.is_some() || diagnosis.suggestion().is_some();
    (is_concluded && !first.is_fitted && fit.is_explained_by(&first.space, samples))
        .then_some(first.space)
}

fn parameters_ui(ui: &mut Ui, calibration: &CalibrationResult, fit: &Calibration) {
    let mut properties = vec![
        Property::new("kX", format!("{:.4}", fit.k[0])),
        Property::new("kY", format!("{:.4}", fit.k[1])),
    ];
    if calibration.has_offset {
        properties.push(Property::new("offset x", format!("{:.1} px", fit.offset[0])));
        properties.push(Property::new("offset y", format!("{:.1} px", fit.offset[1])));
    }
    if fit.y_first {
        properties.push(Property::new("order", "y first"));
    }
    let inlier_count = format_count(fit.inlier_count());
    let sample_count = format_count(calibration.samples.len());
    properties
        .push(Property::new("samples", format!("{inlier_count} of {sample_count} are inliers")));
    widgets::property_list(ui, properties);
    let size = if fit.is_grid { format!(" at {}", fit.size) } else { String::new() };
    widgets::hint(
        ui,
        format!("k is predicted units for each pixel{size}. ± is twice the standard error."),
    );
}

fn fit_actions_ui(
    ui: &mut Ui,
    ctx: &mut PanelContext,
    fit: &Calibration,
    known_space: Option<Space>,
) {
    let mut fit_button = widgets::primary_button(ui, "Use this fit");
    if let Some(space) = known_space {
        ui.add(Label::new(format!("A known space explains the fit: {}.", space.describe())).wrap());
        let button = ui.add(widgets::primary_button(ui, "Use the known space"));
        choose_on_click(ctx, button, space, fit);
        fit_button = Button::new("Use this fit");
    }
    ui.horizontal_wrapped(|ui| {
        choose_on_click(ctx, ui.add(fit_button), fit.space(), fit);
        let mut fits_offset = ctx.state.is_enabled(Toggle::FitOffset);
        ctx.on_click(ui.checkbox(&mut fits_offset, "Fit an offset"), || {
            Command::Toggle(Toggle::FitOffset)
        });
    });
}

/// Previews `space` while `button` is hovered, and makes it the result of `fit` when it is clicked.
fn choose_on_click(ctx: &mut PanelContext, button: Response, space: Space, fit: &Calibration) {
    if button.hovered() {
        ctx.forms.preview_space(space);
    }
    if button.clicked() {
        ctx.forms.adjusted_fit = Some(fit.space());
        ctx.send(Edit::SetSpace(ctx.app.space_scope(), Some(space)));
    }
}

/// Shows and saves the known or the fitted space, or the chosen one once the operator has adjusted that fit.
fn result_ui(
    ui: &mut Ui,
    ctx: &mut PanelContext,
    scored_step: &ScoredStep,
    fitted_space: Option<Space>,
    known_space: Option<Space>,
) {
    let resolved = scored_step.resolved_space;
    let is_adjusted =
        ctx.forms.adjusted_fit == fitted_space && resolved.source == SpaceSource::Chosen;
    let space = match fitted_space {
        Some(fitted_space) if !is_adjusted => known_space.unwrap_or(fitted_space),
        _ => resolved.space,
    };
    if let Some(size) = scored_step.step.size
        && let Some(adjusted_space) = adjustment_ui(ui, space, size)
    {
        ctx.forms.adjusted_fit = fitted_space.or(ctx.forms.adjusted_fit);
        ctx.send(Edit::AdjustSpace(ctx.app.space_scope(), adjusted_space));
    }
    widgets::property_list(ui, [Property::new("space", space.to_string())]);
    save_profile_ui(ui, ctx, space);
    ui.horizontal_wrapped(|ui| {
        ctx.on_click(widgets::button(ui, Icon::Share2, "Copy as text"), || {
            Command::copy_text(space.to_string(), "the space, which the picker and --space accept")
        });
        // The space in use is no fix unless it was fitted or chosen.
        let is_result = fitted_space.is_some() || resolved.source == SpaceSource::Chosen;
        if is_result && scored_step.step.size.is_some() {
            let app = ctx.app;
            fix_button_ui(ui, ctx, || {
                Fix::for_group(app.scored_run(), app.selected_group()?, &space)
            });
        }
    });
}

/// Shows `space` as an editable scale and offset. Returns the new space if one was edited.
fn adjustment_ui(ui: &mut Ui, space: Space, size: Size) -> Option<Space> {
    let axes = space.mapping_for(size).ok()?.affine();
    let mut scales = axes.map(|axis| 1.0 / axis.scale);
    let mut offsets = axes.map(|axis| axis.offset);
    if scales.iter().any(|scale| *scale <= 0.0) {
        widgets::hint(ui, "A rotated space is adjusted in the space picker's editor.");
        return None;
    }
    let mut is_changed = false;
    let mut number_ui = |ui: &mut Ui, drag_value: DragValue, name: &str| {
        let response =
            ui.add_sized([84.0, theme::CONTROL_HEIGHT], drag_value.clamp_existing_to_range(false));
        is_changed |= response.accessible_name(name).changed();
    };
    widgets::labeled_row(ui, "kX, kY", |ui| {
        for (scale, name) in scales.iter_mut().zip(["kX", "kY"]) {
            let speed = *scale / 1000.0;
            let range = 1.0 / SCALE_PRECISION..=SCALE_PRECISION;
            number_ui(ui, DragValue::new(scale).speed(speed).range(range).max_decimals(6), name);
        }
    });
    widgets::labeled_row(ui, "offset", |ui| {
        for (offset, name) in offsets.iter_mut().zip(["Offset x", "Offset y"]) {
            let drag_value = DragValue::new(offset).speed(0.5).range(-MAX_OFFSET..=MAX_OFFSET);
            number_ui(ui, drag_value.max_decimals(1).suffix(" px"), name);
        }
    });
    if !is_changed {
        return None;
    }
    let round = |value: f64| (value * SCALE_PRECISION).round().max(1.0) / SCALE_PRECISION;
    let unit = match space.unit {
        CoordinateUnit::Grid(_) | CoordinateUnit::Normalized => {
            CoordinateUnit::Grid([0, 1].map(|axis| round(scales[axis] * size.to_f64_array()[axis])))
        }
        _ => CoordinateUnit::Scale(scales.map(round)),
    };
    Some(Space { y_first: axes[0].source_axis == 1, offset: offsets.into(), ..unit.into() })
}
