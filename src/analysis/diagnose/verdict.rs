//! Decides the model's space from a ranking.

use super::{
    Candidate, DECISION_MARGIN, MIN_SAMPLE_COUNT, Verdict,
    evidence::{Evidence, Projection},
    range,
    rank::{AGREEMENT_TOLERANCE, BIAS_TOLERANCE, Ranking},
};
use crate::geometry::{CoordinateUnit, Rotation, Space};

/// Minimum log-odds of the first candidate against its rivals, to state it as a fact.
pub const MIN_LEAD: f64 = 4.0;
/// Minimum number of samples from which to reject the current space without gaining a hit.
const MIN_REJECTION_SAMPLE_COUNT: usize = 3;
/// Minimum number of clicks from which the screens alone decide, or suggest, a space.
const MIN_CLICK_COUNT: usize = 3;
/// Minimum margins over the current space for a suggestion without targets.
const CONTENT_SUGGESTION_MARGIN: f64 = 3.0;
const RANGE_SUGGESTION_MARGIN: f64 = 1.5;
/// Minimum number of out-of-bounds clicks that a space must remove to be decided by range.
const MIN_REMOVED_OUT_OF_BOUNDS_COUNT: usize = 2;
/// A candidate that gains this many hits, and a third of all samples, shows a systematic error.
const MIN_SYSTEMATIC_GAIN: usize = 3;

pub struct Decision {
    pub verdict: Verdict,
    /// The index of the candidate that the verdict is about.
    pub candidate_index: usize,
    /// Whether that candidate is worth applying in place of the current space.
    pub is_suggested: bool,
}

struct Judge<'a> {
    ranking: &'a Ranking,
    evidence: &'a Evidence,
    best: &'a Candidate,
    current: &'a Candidate,
    current_index: usize,
    /// The number of independent samples, and of all samples.
    independent_count: usize,
    sample_count: usize,
}

/// The hits of the candidates must have been counted on `sample_count` samples.
pub fn decide(
    ranking: &Ranking,
    evidence: &Evidence,
    current: Space,
    sample_count: usize,
) -> Decision {
    let candidates = &ranking.candidates;
    let current_index =
        candidates.iter().position(|candidate| candidate.space == current).unwrap_or(0);
    let judge = Judge {
        ranking,
        evidence,
        best: &candidates[0],
        current: &candidates[current_index],
        current_index,
        independent_count: evidence.list_samples().len(),
        sample_count,
    };
    let has_untargeted_clicks = evidence.clicks.iter().any(|click| click.sample.is_none());
    if evidence.has_only_range() {
        judge.decide_by_range()
    } else if judge.independent_count < MIN_SAMPLE_COUNT && has_untargeted_clicks {
        judge.decide_by_content()
    } else {
        judge.decide_by_targets()
    }
}

impl Judge<'_> {
    fn conclude(&self, verdict: Verdict, is_plausible: bool) -> Decision {
        let is_suggested = match verdict {
            Verdict::WrongSpace => true,
            Verdict::Undecided => is_plausible && self.current_index != 0,
            _ => false,
        };
        let candidate_index = if verdict == Verdict::RightSpace { self.current_index } else { 0 };
        Decision { verdict, candidate_index, is_suggested }
    }

    /// How much better than the current space the best one scores.
    fn margin(&self) -> f64 {
        self.best.score - self.current.score
    }

    fn decide_by_range(&self) -> Decision {
        let predictions = &self.evidence.predictions;
        let removed_count = range::count_out_of_bounds(predictions, &self.current.space)
            .saturating_sub(range::count_out_of_bounds(predictions, &self.best.space));
        let is_decided = removed_count >= MIN_REMOVED_OUT_OF_BOUNDS_COUNT
            && self.ranking.candidates[1..].iter().all(|other| !other.is_tied);
        // One or two numbers that are out of bounds point to nothing more exotic than this.
        let Space { unit, y_first, rotation, .. } = self.best.space;
        let is_usual = unit.is_relative() && !y_first || rotation != Rotation::None;
        let is_plausible = self.margin() >= RANGE_SUGGESTION_MARGIN
            && (predictions.len() >= MIN_CLICK_COUNT
                || removed_count > 0 && is_usual
                || unit == CoordinateUnit::grid(1.0));
        self.conclude(
            if is_decided { Verdict::WrongSpace } else { Verdict::Undecided },
            is_plausible,
        )
    }

    fn decide_by_content(&self) -> Decision {
        let has_enough_clicks = self.evidence.clicks.len() >= MIN_CLICK_COUNT;
        let gains_hit = self.best.hits > self.current.hits;
        let is_decided = (has_enough_clicks || self.independent_count > 0)
            && self.best.score >= DECISION_MARGIN
            && self.ranking.lead >= MIN_LEAD
            && !self.ranking.is_contested;
        let references = self.evidence.list_reference_predictions();
        let [best, current] = [self.best, self.current]
            .map(|candidate| Projection::new(&references, &candidate.space));
        let tolerance =
            if self.margin() >= DECISION_MARGIN { BIAS_TOLERANCE } else { AGREEMENT_TOLERANCE };
        let agrees = best.agrees_with(&current, tolerance);
        let verdict = match (is_decided, agrees) {
            (false, _) => Verdict::Undecided,
            (true, true) => Verdict::RightSpace,
            (true, false) => Verdict::WrongSpace,
        };
        let is_forced = range::count_out_of_bounds(&references, &self.current.space) > 0
            || self.best.space.unit == CoordinateUnit::grid(1.0);
        let is_better = gains_hit
            || self.margin() >= CONTENT_SUGGESTION_MARGIN && (has_enough_clicks || is_forced);
        // A space that does not earn its penalty is still a lead if the current one is ruled out.
        let is_only_lead = has_enough_clicks
            && self.best.score > -DECISION_MARGIN
            && self.margin() >= DECISION_MARGIN;
        let is_plausible = !agrees && (self.best.score > 0.0 && is_better || is_only_lead);
        self.conclude(verdict, is_plausible)
    }

    fn decide_by_targets(&self) -> Decision {
        let Self { best, current, independent_count, .. } = *self;
        let has_enough_samples = independent_count >= MIN_SAMPLE_COUNT;
        if has_enough_samples && best.score < DECISION_MARGIN {
            return self.conclude(Verdict::BadGrounding, false);
        }
        let can_reject = independent_count >= MIN_REJECTION_SAMPLE_COUNT
            && best.hits >= current.hits
            || best.hits > current.hits;
        if can_reject && best.score > 0.0 && self.margin() >= DECISION_MARGIN {
            return self.conclude(Verdict::WrongSpace, true);
        }
        if let Some(candidate_index) = self.find_systematic_gain() {
            return Decision { verdict: Verdict::Undecided, candidate_index, is_suggested: true };
        }
        let is_confirmed_by_score = has_enough_samples && current.score >= DECISION_MARGIN;
        let is_confirmed_by_hits =
            current.hits >= best.hits && current.hits * 2 > independent_count;
        if is_confirmed_by_score || is_confirmed_by_hits {
            self.conclude(Verdict::RightSpace, false)
        } else {
            self.conclude(Verdict::Undecided, best.hits > current.hits && best.score > 0.0)
        }
    }

    /// The first candidate that turns so many misses into hits that they are not grounding errors.
    fn find_systematic_gain(&self) -> Option<usize> {
        let min_gain = MIN_SYSTEMATIC_GAIN.max(self.sample_count.div_ceil(3));
        (self.ranking.candidates.iter())
            .position(|other| other.hits >= self.current.hits + min_gain && other.score > 0.0)
    }
}
