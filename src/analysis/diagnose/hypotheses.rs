//! The spaces that a diagnosis scores, with the prior penalty of each.

use super::{
    MIN_SAMPLE_COUNT, Prior, evidence::Evidence, exif, fit_spaces, list_named_spaces,
    priors::UNCOMMON_PENALTY, range, search,
};
use crate::{analysis::Sample, geometry::Space, support::ExifOrientation};

/// Penalty for a space that the trace's metadata suggests.
const HINT_PENALTY: f64 = 0.5;
/// Sorts the current space first among equivalent ones.
const CURRENT_SPACE_PENALTY: f64 = -0.01;
/// Minimum number of clicks for which families of spaces are scanned.
const MIN_SCANNED_CLICK_COUNT: usize = 3;

/// What is known about a group's space before its evidence is scored.
#[derive(Clone, Debug, Default)]
pub struct Context {
    pub current: Space,
    /// Spaces that the trace's metadata suggests.
    pub hints: Vec<Space>,
    /// Each space is also tried on the upright image of these.
    pub rotations: Vec<ExifOrientation>,
}

/// How the parameters of a space were chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpaceKind {
    Named,
    /// By regression on targets.
    Fitted,
    /// By a search on the content of the screens.
    Searched,
}

#[derive(Clone, Copy, Debug)]
pub struct Hypothesis {
    pub space: Space,
    pub kind: SpaceKind,
    pub penalty: f64,
}

/// Every space to score. The current one occurs once. `samples` are all those of `evidence`.
pub fn list_hypotheses(
    evidence: &Evidence,
    samples: &[Sample],
    context: &Context,
) -> Vec<Hypothesis> {
    let Context { current, hints, rotations } = context;
    let mut hypotheses = Vec::new();
    let mut add_priors = |priors: Vec<Prior>, kind| {
        let others = priors.into_iter().filter(|prior| prior.space != *current);
        hypotheses.extend(others.map(|Prior { space, penalty }| Hypothesis {
            space,
            kind,
            penalty,
        }));
    };
    let mut current_penalty = CURRENT_SPACE_PENALTY;
    if evidence.has_only_range() {
        let mut priors = range::list_priors(*current, hints);
        current_penalty = priors[0].penalty;
        priors.extend(exif::rotate_priors(&priors, rotations));
        priors.retain(|prior| {
            range::count_out_of_bounds(&evidence.predictions, &prior.space) * 2
                < evidence.predictions.len()
        });
        add_priors(priors, SpaceKind::Named);
    } else {
        add_priors(list_named_priors(context), SpaceKind::Named);
    }
    if !samples.is_empty() {
        add_priors(fit_spaces(samples, *current), SpaceKind::Fitted);
        add_priors(exif::fit_upright_spaces(samples, rotations), SpaceKind::Fitted);
    }
    if evidence.clicks.len() >= MIN_SCANNED_CLICK_COUNT {
        add_priors(search::list_scanned_spaces(&evidence.clicks, *current), SpaceKind::Searched);
    }
    if evidence.clicks.len() < MIN_SAMPLE_COUNT {
        penalize_rare_spaces(&mut hypotheses, samples);
    }
    hypotheses.push(Hypothesis {
        space: *current,
        kind: SpaceKind::Named,
        penalty: current_penalty,
    });
    hypotheses
}

fn list_named_priors(context: &Context) -> Vec<Prior> {
    let mut named: Vec<_> =
        context.hints.iter().map(|space| Prior::new(*space, HINT_PENALTY)).collect();
    for prior in list_named_spaces() {
        match named.iter_mut().take(context.hints.len()).find(|hint| hint.space == prior.space) {
            Some(hint) => hint.penalty = hint.penalty.min(prior.penalty),
            None => named.push(prior),
        }
    }
    let mut unrotated = vec![Prior::new(context.current, 0.0)];
    unrotated.extend(named.iter().filter(|prior| prior.space != context.current));
    let rotated = exif::rotate_priors(&unrotated, &context.rotations);
    named.retain(|prior| rotated.iter().all(|other| other.space != prior.space));
    named.extend(rotated);
    named
}

/// An operator marks the steps that look wrong, and some rare space fits almost any such step.
/// With one marked target the penalty of a rare space is doubled, and with each further one less.
fn penalize_rare_spaces(hypotheses: &mut [Hypothesis], samples: &[Sample]) {
    if !samples.iter().any(|sample| sample.is_annotated) {
        return;
    }
    let missing_count = MIN_SAMPLE_COUNT.saturating_sub(samples.len());
    let factor = 1.0 + missing_count as f64 / (MIN_SAMPLE_COUNT - 1) as f64;
    for hypothesis in hypotheses.iter_mut().filter(|other| other.penalty > UNCOMMON_PENALTY) {
        hypothesis.penalty *= factor;
    }
}
