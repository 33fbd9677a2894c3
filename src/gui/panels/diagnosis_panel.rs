//! "Why it missed": the diagnosis, its candidates and the fix.

use egui::{Button, CollapsingHeader, Label, Ui};

use super::{evidence::evidence_ui, space_actions::fix_button_ui};
use crate::{
    analysis::{
        Anomaly, Candidate, Diagnosis, ExecutionMismatch, Outcome, ScoredStep, SpaceSource, Verdict,
    },
    app::{Edit, SpaceScope},
    export::Fix,
    gui::{
        command::Command,
        context::PanelContext,
        state::{Toggle, Tool},
        widgets::{self, Icon},
    },
    support::format_count,
};

const MAX_LISTED_FINDINGS: usize = 4;

pub fn diagnosis_ui(ui: &mut Ui, ctx: &mut PanelContext, index: usize, scored_step: &ScoredStep) {
    let app = ctx.app;
    let step = &*scored_step.step;
    let mismatch = ExecutionMismatch::detect(app.scored_run(), index);
    // The outcome already names a failure.
    let anomaly =
        app.find_anomaly(index).filter(|_| !matches!(scored_step.outcome, Outcome::Protocol(_)));
    let diagnosis = app
        .diagnosis()
        .filter(|diagnosis| !diagnosis.candidates.is_empty() && !step.action.points.is_empty());
    let is_pending = app.is_diagnosis_outdated() && !step.action.points.is_empty();
    if diagnosis.is_none() && anomaly.is_none() && !is_pending {
        return;
    }
    widgets::card(ui, |ui| {
        title_ui(ui, scored_step, diagnosis);
        for headline in app.group_diagnosis().into_iter().flat_map(Diagnosis::headlines) {
            widgets::warning(ui, headline);
        }

        if let Some(mismatch) = mismatch {
            widgets::warning(ui, mismatch.explain(step));
        } else if let Some(anomaly) = anomaly {
            widgets::warning(ui, anomaly.label());
        }
        let Some(diagnosis) = diagnosis else {
            if is_pending {
                widgets::hint(ui, "Reading the screenshots…");
            }
            return;
        };
        let summary =
            if diagnosis.verdict == Verdict::RightSpace && scored_step.outcome == Outcome::Hit {
                diagnosis.explain_candidate(&diagnosis.candidates[0])
            } else {
                diagnosis.describe_conclusion()
            };
        ui.add(Label::new(summary).wrap().selectable(true));
        // An anomaly or a mismatch has already said what is wrong with this step.
        if mismatch.is_none()
            && anomaly != Some(Anomaly::Unchanged)
            && let Some(outlier) = diagnosis.outliers.iter().find(|outlier| outlier.step == index)
        {
            widgets::warning(ui, format!("This step is an outlier. {}", outlier.reason));
        }
        actions_ui(ui, ctx, index, scored_step, diagnosis);
        advice_ui(ui, diagnosis);
        if let Some(evidence) = diagnosis.describe_evidence() {
            widgets::hint(ui, evidence);
        }
        if !diagnosis.screenshot_steps.is_empty() {
            let header = CollapsingHeader::new(widgets::small_text("Where the clicks land"))
                .open(Some(ctx.state.is_enabled(Toggle::Evidence)));
            let section = header.show_unindented(ui, |ui| evidence_ui(ui, ctx, diagnosis));
            ctx.on_click(section.header_response, || Command::Toggle(Toggle::Evidence));
        }
        let findings = app.group_diagnosis().unwrap_or(diagnosis).other_findings();
        for finding in findings.take(MAX_LISTED_FINDINGS) {
            widgets::hint(ui, finding);
        }
        CollapsingHeader::new(widgets::small_text("Other explanations"))
            .show_unindented(ui, |ui| candidates_ui(ui, ctx, diagnosis));
    });
}

fn title_ui(ui: &mut Ui, scored_step: &ScoredStep, diagnosis: Option<&Diagnosis>) {
    // In a guessed space, a hit may be a miss in the space that the harness used.
    let is_hit_by_guess = scored_step.resolved_space.source == SpaceSource::Guess
        && diagnosis.is_some_and(|diagnosis| diagnosis.suggestion().is_some());
    let title = match scored_step.outcome {
        Outcome::Hit if is_hit_by_guess => "Why it missed",
        Outcome::Hit => "Diagnosis",
        outcome
            if !outcome.is_failure()
                && let Some(diagnosis) = diagnosis =>
        {
            diagnosis.verdict.label()
        }
        outcome if outcome.is_failure() => "Why it missed",
        _ => "Is the space right?",
    };
    let label_ui = |ui: &mut Ui, (): &mut ()| {
        ui.label(widgets::strong(title));
    };
    widgets::split_row(ui, &mut (), label_ui, |ui, ()| {
        let step_count = diagnosis.map_or(0, Diagnosis::count_evidence_steps);
        if step_count > 1 {
            ui.label(
                widgets::small_text(format!("from {} steps", format_count(step_count))).weak(),
            );
        }
    });
}

fn actions_ui(
    ui: &mut Ui,
    ctx: &mut PanelContext,
    index: usize,
    scored_step: &ScoredStep,
    diagnosis: &Diagnosis,
) {
    let suggested_space = diagnosis.suggestion().map(|suggestion| suggestion.space);
    let has_fix = diagnosis.has_fix() || scored_step.resolved_space.source == SpaceSource::Chosen;
    let offers_target = scored_step.step.target.is_none() && ctx.state.tool != Tool::TargetPoint;
    if !has_fix && !offers_target {
        return;
    }
    ui.horizontal_wrapped(|ui| {
        if let Some(space) = suggested_space {
            let label = if ctx.app.suggestion_scope() == SpaceScope::Step {
                "Apply to this step"
            } else {
                "Apply"
            };
            let button = ui.add(widgets::primary_button(ui, label));
            if button.hovered() {
                ctx.forms.preview_space(space);
            }
            ctx.on_click(button, || Edit::ApplySuggestion);
        }
        if has_fix {
            let scored_run = ctx.app.scored_run();
            fix_button_ui(ui, ctx, || Fix::for_step(scored_run, diagnosis, index));
        }
        if offers_target {
            ctx.on_click(widgets::button(ui, Icon::Target, "Mark the target"), || {
                Command::SelectTool(Tool::TargetPoint)
            });
        }
    });
}

/// Shows the effect of the suggestion, or which sample would be conclusive.
fn advice_ui(ui: &mut Ui, diagnosis: &Diagnosis) {
    if diagnosis.is_untargeted {
        return;
    }
    let suggestion = diagnosis.suggestion();
    if diagnosis.sample_count > 1
        && let Some(suggestion) = suggestion
    {
        widgets::hint(ui, format!("With it, {}.", diagnosis.describe_effect(suggestion)));
    }
    let needs_sample = diagnosis.verdict == Verdict::Undecided
        || diagnosis.sample_count == 1 && suggestion.is_some();
    if needs_sample && let Some(advice) = &diagnosis.sample_advice {
        widgets::hint(ui, advice);
    }
}

fn candidates_ui(ui: &mut Ui, ctx: &mut PanelContext, diagnosis: &Diagnosis) {
    ui.spacing_mut().item_spacing.y = 1.0;
    for candidate in &diagnosis.candidates {
        candidate_ui(ui, ctx, diagnosis, candidate);
    }
    ui.add_space(4.0);
    if diagnosis.sample_count > 1
        && let Some(advice) = &diagnosis.sample_advice
    {
        widgets::hint(ui, advice);
    }
}

fn candidate_ui(ui: &mut Ui, ctx: &mut PanelContext, diagnosis: &Diagnosis, candidate: &Candidate) {
    let mut details = Vec::new();
    let mut tooltip = diagnosis.explain_candidate(candidate);
    if candidate.is_tied && diagnosis.candidates.first() != Some(candidate) {
        details.push("tied".to_owned());
    }
    let effect = diagnosis.describe_effect(candidate);
    if !effect.is_empty() {
        tooltip = format!("{tooltip}\n{effect}");
        details.push(match diagnosis.sample_count {
            _ if diagnosis.is_untargeted => format!("{} on controls", candidate.on_control_count),
            1 => effect,
            _ => format!("{} hit", format_count(candidate.hits)),
        });
    }
    let label = candidate.space.describe();
    let button =
        Button::selectable(diagnosis.is_in_use(candidate.space), widgets::small_text(&label))
            .right_text(widgets::small_text(details.join(", ")).weak())
            .truncate();
    let response = ui
        .add_sized([ui.available_width(), 22.0], button)
        .accessible_name(format!("Try {label}"))
        .on_hover_text(tooltip);
    if response.hovered() || response.has_focus() {
        ctx.forms.preview_space(candidate.space);
    }
    let scope = ctx.app.suggestion_scope();
    ctx.on_click(response, || Edit::SetSpace(scope, Some(candidate.space)));
}
