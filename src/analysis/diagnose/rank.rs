//! Ranks spaces by their posterior probability, and selects the candidates to show.

use rayon::prelude::*;

use super::{
    Candidate, DECISION_MARGIN, MIN_SAMPLE_COUNT,
    evidence::{Evidence, LogLikelihood, Projection, compute_sample_log_likelihood, log_sum_exp},
    hypotheses::{Context, Hypothesis, SpaceKind, list_hypotheses},
    priors::UNCOMMON_PENALTY,
    range::Prediction,
    samples::shuffle_pairs,
    search::Refit,
};
use crate::{
    analysis::{Sample, find_max_by_score},
    geometry::Space,
};

/// Spaces that agree to within this fraction of the diagonal are equivalent.
const EQUIVALENCE_TOLERANCE: f64 = 0.0012;
/// Within this fraction of the diagonal, a difference may be the model's own bias.
pub const BIAS_TOLERANCE: f64 = 0.004;
/// Spaces that agree to within this fraction of the diagonal are not rivals.
pub const AGREEMENT_TOLERANCE: f64 = 0.01;
/// Maximum number of spaces that are listed as equivalent to the best one.
const MAX_EQUIVALENT_COUNT: usize = 2;
/// Maximum number of candidates, not counting the current space and the best one that hits.
const MAX_CANDIDATE_COUNT: usize = 8;
/// Weight of a fit's score on shuffled pairs, which is subtracted to penalize overfitting.
const OVERFIT_WEIGHT: f64 = 1.5;
/// Minimum number of sample projections per parallel task.
const MIN_PROJECTIONS_PER_TASK: usize = 2000;
/// A space that scores this much less than the best has a negligible posterior probability.
const NEGLIGIBLE_MARGIN: f64 = 12.0;
/// The first candidate is selected from the spaces that score within this margin of the best.
const CONTENDER_MARGIN: f64 = 2.0;
/// Weight of a contender's own score against the mass of the spaces that agree with it.
const OWN_SCORE_WEIGHT: f64 = 0.2;
/// Penalty for a free scale and offset on each axis that were searched for.
const REFIT_PENALTY: f64 = 19.0;
/// A free refit that gains this much shows that the best space may not be in the catalog.
const MIN_CONTESTING_GAIN: f64 = 5.0;

struct ScoredSpace {
    hypothesis: Hypothesis,
    likelihood: LogLikelihood,
    /// The log posterior, up to a constant.
    score: f64,
}

pub struct Ranking {
    /// Best first, and including the current space. Their hits are not counted yet.
    pub candidates: Vec<Candidate>,
    /// The log-odds of the spaces that agree with the first candidate, against all others.
    pub lead: f64,
    /// Whether a free refit fits the clicks much better than the first candidate.
    pub is_contested: bool,
}

/// Ranks every hypothesis. `evidence` must not be empty.
pub fn rank_spaces(evidence: &Evidence, context: &Context) -> Ranking {
    let samples = evidence.list_samples();
    let shuffled = shuffle_pairs(&samples);
    let score_hypothesis = |hypothesis: Hypothesis| {
        let mut likelihood = evidence.compute_log_likelihood(&hypothesis.space);
        if hypothesis.kind == SpaceKind::Fitted {
            // A fit can score well merely by mapping every point to where the targets cluster.
            let chance = compute_sample_log_likelihood(&shuffled, &hypothesis.space);
            likelihood.content -= OVERFIT_WEIGHT * chance.max(0.0);
        }
        ScoredSpace { hypothesis, likelihood, score: likelihood.total() - hypothesis.penalty }
    };
    let observation_count = samples.len() + evidence.clicks.len() + evidence.predictions.len();
    let mut ranking: Vec<_> = list_hypotheses(evidence, &samples, context)
        .into_par_iter()
        .with_min_len(MIN_PROJECTIONS_PER_TASK / observation_count + 1)
        .map(score_hypothesis)
        .collect();
    ranking.sort_by(|a, b| b.score.total_cmp(&a.score));

    let references = evidence.list_reference_predictions();
    let mut is_contested = false;
    if samples.len() >= MIN_SAMPLE_COUNT {
        demote_rare_ties(&mut ranking);
    } else if !evidence.clicks.is_empty() {
        promote_consensus(&mut ranking, &references);
        if evidence.clicks.len() >= MIN_SAMPLE_COUNT {
            let best = ranking[0].hypothesis.space;
            let refit = Refit::search(&evidence.clicks, &best);
            is_contested =
                refit.gain >= MIN_CONTESTING_GAIN && refit.max_displacement > AGREEMENT_TOLERANCE;
            if is_contested && let Some(space) = refit.to_space(&best, references[0]) {
                let hypothesis =
                    Hypothesis { space, kind: SpaceKind::Searched, penalty: REFIT_PENALTY };
                let entry = score_hypothesis(hypothesis);
                let index = ranking.iter().position(|other| other.score < entry.score);
                is_contested = index != Some(0);
                ranking.insert(index.unwrap_or(ranking.len()), entry);
            }
        }
    }
    let posterior = Posterior::new(&ranking, &references);
    let lead = posterior.compute_log_odds(&posterior.projections[0]);
    let candidates = select_candidates(&ranking, &references, &samples, context.current);
    Ranking { candidates, lead, is_contested }
}

/// Differences within a tie mostly reflect the model's bias, so rare spaces pay twice.
fn demote_rare_ties(ranking: &mut [ScoredSpace]) {
    let adjust_score =
        |entry: &ScoredSpace| entry.score - (entry.hypothesis.penalty - UNCOMMON_PENALTY).max(0.0);
    let best_score = ranking[0].score;
    let tie_count = ranking.partition_point(|entry| best_score - entry.score < DECISION_MARGIN);
    ranking[..tie_count].sort_by(|a, b| adjust_score(b).total_cmp(&adjust_score(a)));
}

/// The spaces that hold nearly all of the posterior probability, in order of rank.
struct Posterior {
    scores: Vec<f64>,
    projections: Vec<Projection>,
}

impl Posterior {
    fn new(ranking: &[ScoredSpace], references: &[Prediction]) -> Self {
        let entries =
            ranking.iter().take_while(|entry| ranking[0].score - entry.score < NEGLIGIBLE_MARGIN);
        let (scores, projections) = entries
            .map(|entry| (entry.score, Projection::new(references, &entry.hypothesis.space)))
            .unzip();
        Self { scores, projections }
    }

    /// The log-odds that the true space agrees with `projection`.
    fn compute_log_odds(&self, projection: &Projection) -> f64 {
        let mut agreeing = Vec::new();
        let mut others = vec![self.scores[0] - NEGLIGIBLE_MARGIN];
        for (score, other) in self.scores.iter().zip(&self.projections) {
            let agrees = other.agrees_with(projection, AGREEMENT_TOLERANCE);
            if agrees { &mut agreeing } else { &mut others }.push(*score);
        }
        log_sum_exp(&agreeing) - log_sum_exp(&others)
    }
}

/// Moves to the front the space that the true one most probably agrees with. If a named space
/// differs from that by no more than a model's bias, the named one goes first.
fn promote_consensus(ranking: &mut [ScoredSpace], references: &[Prediction]) {
    let posterior = Posterior::new(ranking, references);
    let Posterior { scores, projections } = &posterior;
    let contender_count = scores.partition_point(|score| scores[0] - score < CONTENDER_MARGIN);
    // The last of equal maxima is returned, so the search runs backward.
    let consensus = find_max_by_score((0..contender_count).rev(), |&index| {
        let log_probability =
            -log_sum_exp(&[0.0, -posterior.compute_log_odds(&projections[index])]);
        Some(log_probability + OWN_SCORE_WEIGHT * scores[index])
    });
    let mut index = consensus.unwrap_or(0);
    if ranking[index].hypothesis.kind != SpaceKind::Named {
        let named = (0..scores.len()).find(|&other| {
            ranking[other].hypothesis.kind == SpaceKind::Named
                && projections[other].agrees_with(&projections[index], BIAS_TOLERANCE)
        });
        index = named.unwrap_or(index);
    }
    ranking[..=index].rotate_right(1);
}

/// Spaces that put the clicks in the same positions. The first has the best score.
struct EquivalenceClass<'a> {
    projection: Projection,
    members: Vec<&'a ScoredSpace>,
}

/// Partitions the top of `ranking` into classes, in order of rank.
fn group_equivalent_spaces<'a>(
    ranking: &'a [ScoredSpace],
    references: &[Prediction],
    samples: &[Sample],
    current: Space,
) -> Vec<EquivalenceClass<'a>> {
    let hits_all = |space: &Space| {
        Sample::project(samples, space).all(|(sample, point)| sample.is_hit_by(point))
    };
    // One space that hits is listed however improbable it is, since it may be the only lead.
    let mut lacks_hit = !samples.is_empty();
    let mut classes: Vec<EquivalenceClass> = Vec::new();
    for entry in ranking {
        let Hypothesis { space, kind, .. } = entry.hypothesis;
        let has_room = classes.len() < MAX_CANDIDATE_COUNT;
        if kind == SpaceKind::Searched && !has_room {
            continue;
        }
        let projection = Projection::new(references, &space);
        let find_class = |tolerance| {
            classes.iter().position(|class| class.projection.agrees_with(&projection, tolerance))
        };
        if kind == SpaceKind::Searched && find_class(AGREEMENT_TOLERANCE).is_some() {
            continue;
        }
        if let Some(index) = find_class(EQUIVALENCE_TOLERANCE) {
            classes[index].members.push(entry);
            continue;
        }
        let is_first_hit = lacks_hit && hits_all(&space);
        lacks_hit &= !is_first_hit;
        if has_room || is_first_hit || space == current {
            classes.push(EquivalenceClass { projection, members: vec![entry] });
        }
    }
    classes
}

/// Represents each equivalence class by its most common space, with the class's best score.
fn select_candidates(
    ranking: &[ScoredSpace],
    references: &[Prediction],
    samples: &[Sample],
    current: Space,
) -> Vec<Candidate> {
    // Scores are shown without the first space's Jacobian, so that random clicks score zero.
    let origin = ranking[0].likelihood.jacobian;
    let best_score = ranking[0].score - origin;
    let mut candidates: Vec<Candidate> = Vec::new();
    let classes = group_equivalent_spaces(ranking, references, samples, current);
    for (rank, EquivalenceClass { mut members, .. }) in classes.into_iter().enumerate() {
        let score = members[0].score - origin;
        members.sort_by(|a, b| a.hypothesis.penalty.total_cmp(&b.hypothesis.penalty));
        let representative = members[0].hypothesis;
        let projection = Projection::new(references, &representative.space);
        // A resize that is the identity at these sizes adds nothing, nor does a fit of a named space.
        let is_distinct = |other: &Hypothesis| {
            other.kind == representative.kind
                && !(representative.space.unit == Space::PIXELS.unit
                    && Projection::new(references, &other.space).agrees_with(&projection, 0.0))
        };
        let equivalent_count =
            if rank == 0 && !samples.is_empty() { MAX_EQUIVALENT_COUNT } else { 0 };
        let equivalents = members[1..].iter().map(|entry| entry.hypothesis).filter(is_distinct);
        for Hypothesis { space, kind, .. } in
            [representative].into_iter().chain(equivalents.take(equivalent_count))
        {
            if candidates.iter().all(|candidate| candidate.space != space) {
                let is_fitted = kind != SpaceKind::Named;
                candidates
                    .push(Candidate { is_fitted, ..Candidate::new(space, score, best_score) });
            }
        }
    }
    candidates
}
