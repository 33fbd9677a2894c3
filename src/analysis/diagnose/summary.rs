//! The wording of verdicts, candidates and the summary of a diagnosis.

use super::{
    Candidate, Diagnosis, EvidenceKind, Finding, StepCount, Verdict,
    causes::{
        describe_coordinates, describe_interpretation, describe_setting, describe_typical_cause,
    },
};
use crate::{geometry::Space, support::format_count};

const GROUNDING_ADVICE: &str =
    "Have the model name elements by id (set-of-marks), or try another model.";

/// From this many clicks on, it is informative that no space puts them on controls.
const MIN_UNEXPLAINED_CLICK_COUNT: usize = 10;

impl Verdict {
    pub const fn label(self) -> &'static str {
        match self {
            Self::Undecided => "Too little evidence",
            Self::RightSpace => "The space is right",
            Self::BadGrounding => "No space explains this",
            Self::HarnessError => "Harness error",
            Self::WrongSpace => "Wrong space",
        }
    }
}

impl Diagnosis {
    /// The diagnosis in a few sentences, starting with any headlines.
    pub fn summary(&self) -> String {
        let mut sentences: Vec<_> = self.headlines().map(Finding::to_string).collect();
        sentences.push(self.describe_conclusion());
        sentences.extend(self.describe_evidence());
        sentences.join(" ")
    }

    /// The findings that are shown before the conclusion.
    pub fn headlines(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.is_headline())
    }

    /// The findings that [`Self::summary`] does not include.
    pub fn other_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| !finding.is_headline())
    }

    /// [`Self::summary`] without the headlines and the evidence.
    pub fn describe_conclusion(&self) -> String {
        let Some(best) = self.candidates.first() else {
            return "No step has both a predicted point and a screenshot size, so there is nothing \
                    to diagnose."
                .into();
        };
        let mut sentences = vec![self.describe_verdict(best)];
        if self.is_untargeted {
            sentences.extend(self.describe_exif_candidate());
        }

        sentences.join(" ")
    }

    /// Explains the error of using the current space instead of `candidate`, and its fix.
    pub fn explain_candidate(&self, candidate: &Candidate) -> String {
        format!("These numbers {}", self.describe_mismatch(candidate))
    }

    /// [`Self::explain_candidate`] without its subject.
    fn describe_mismatch(&self, candidate: &Candidate) -> String {
        let coordinates = describe_coordinates(&candidate.space);
        if candidate.space == self.current {
            return format!("are {coordinates}, as they are being read.");
        }
        let cause = match candidate.exif_orientation {
            Some(orientation) => Some(format!(
                "The screenshot has {orientation}, and the model saw the upright image."
            )),
            None => describe_typical_cause(&candidate.space, self.screenshot_size),
        };
        let cause = cause.map_or_default(|cause| format!(" {cause}"));
        let setting = describe_setting(&candidate.space);
        let pixels =
            if candidate.space.unit.is_relative() { "pixels" } else { "screenshot pixels" };
        if self.is_current_assumed {
            return format!(
                "are {coordinates}, so they miss if used as {pixels}.{cause} {setting}"
            );
        }
        let interpretation = if self.current == Space::PIXELS {
            format!("as {pixels}")
        } else {
            describe_interpretation(&self.current)
        };
        format!("are {coordinates} but were used {interpretation}.{cause} {setting}")
    }

    fn describe_verdict(&self, best: &Candidate) -> String {
        match (self.verdict, self.suggestion()) {
            (Verdict::HarnessError, _) => self.describe_harness_error(best),
            (Verdict::WrongSpace, _) if self.is_separated => self.explain_candidate(best),
            (_, Some(suggestion))
                if self.evidence != [EvidenceKind::Range] && suggestion.score > 0.0 =>
            {
                format!("Most likely: these numbers {}", self.describe_mismatch(suggestion))
            }
            (_, Some(suggestion)) => {
                format!("The numbers may be {}.", describe_coordinates(&suggestion.space))
            }
            _ if self.has_unexplained_hits => {
                "These numbers refer to an image that the trace does not record, so leave the \
                 space as it is."
                    .into()
            }
            _ if self.exif_miss_count > 0 => {
                let hit_count = self.current_candidate().map_or(0, |candidate| candidate.hits);
                let misses =
                    StepCount { count: self.exif_miss_count, total: self.sample_count - hit_count };
                format!(
                    "EXIF orientation explains {misses} that missed: the model saw the upright \
                     image, and its points were applied to the stored pixels."
                )
            }
            (Verdict::RightSpace, _) => self.describe_right_space(best),
            (Verdict::BadGrounding, _) => format!(
                "No grid, resize, rotation or offset maps these numbers to their targets. \
                 {GROUNDING_ADVICE}"
            ),
            _ if self.click_count >= MIN_UNEXPLAINED_CLICK_COUNT && best.score < 0.0 => {
                "No space puts these clicks on controls clearly more often than chance, which \
                 points to grounding errors rather than to the space."
                    .into()
            }
            _ if self.is_untargeted || self.scored_hit_count > 0 => {
                format!(
                    "Nothing fits these numbers clearly better than {}.",
                    self.current.describe()
                )
            }
            _ => {
                "No likely space maps these numbers to the target, so it may be a grounding error."
                    .into()
            }
        }
    }

    fn describe_right_space(&self, best: &Candidate) -> String {
        let mut sentences = vec![self.explain_candidate(best)];
        if self.is_untargeted {
            return sentences.remove(0);
        }
        let total = format_count(self.sample_count);
        let grounding_miss_count = self.sample_count - best.hits - self.harness_miss_count;
        if self.harness_miss_count > 0 {
            sentences.push(format!(
                "The harness moved or rejected {} of {total} that would have hit.",
                format_count(self.harness_miss_count)
            ));
        }
        if grounding_miss_count > 0 {
            sentences.push(format!(
                "What {}misses ({} of {total}) is grounding error, which no scale fixes. \
                 {GROUNDING_ADVICE}",
                if self.harness_miss_count > 0 { "else " } else { "" },
                format_count(grounding_miss_count),
            ));
        }
        sentences.join(" ")
    }

    fn describe_harness_error(&self, best: &Candidate) -> String {
        let interpretation = describe_interpretation(&best.space);
        let mut sentences = vec![match self.sample_count {
            _ if self.is_untargeted => format!(
                "Read {interpretation}, the model's points land on controls, but the harness \
                 clicked elsewhere."
            ),
            1 => format!(
                "Read {interpretation}, the model's point is on its target, but the harness \
                 clicked elsewhere."
            ),
            sample_count => format!(
                "Read {interpretation}, {} of the model's {} points are on their targets. As \
                 executed, the count is {}.",
                format_count(best.hits),
                format_count(sample_count),
                format_count(self.scored_hit_count)
            ),
        }];
        if let Some(error) = &self.execution_error {
            sentences.push(error.to_string());
            sentences.push(if error.is_invertible() {
                "Undo that just before the click is dispatched.".into()
            } else {
                "Look for what those steps have in common.".into()
            });
        }
        sentences.join(" ")
    }

    /// Says what the conclusion rests on, unless it is the targets alone.
    pub fn describe_evidence(&self) -> Option<String> {
        if self.evidence == [EvidenceKind::Range] {
            return Some("The only evidence is the range of the numbers, which is weak.".into());
        }
        if self.click_count <= self.sample_count && !self.is_untargeted || self.click_count <= 1 {
            return None;
        }
        let current = self.current_candidate()?;
        let is_first_favored = self.is_suggested || self.space.is_some();
        let favored = if is_first_favored { self.candidates.first()? } else { current };
        let count = format!("{} of {} examined clicks", favored.on_control_count, self.click_count);
        Some(if self.verdict == Verdict::HarnessError {
            format!("As predicted, {count} land on a control or text.")
        } else if favored == current {
            format!("{count} land on a control or text.")
        } else {
            let current_count = current.on_control_count;
            format!("{count} then land on a control or text, against {current_count} now.")
        })
    }

    /// Describes the best tied rotation that an EXIF tag predicts, if the verdict is undecided.
    fn describe_exif_candidate(&self) -> Option<String> {
        if self.verdict != Verdict::Undecided {
            return None;
        }
        self.candidates.iter().filter(|candidate| candidate.is_tied).find_map(|candidate| {
            Some(format!(
                "The screenshot has {}: if the model saw the upright image, read the numbers {}.",
                candidate.exif_orientation?,
                describe_interpretation(&candidate.space)
            ))
        })
    }

    /// Whether the run is scored in `space`, as far as the trace and the operator say.
    pub fn is_in_use(&self, space: Space) -> bool {
        let matches_score = |current: &Candidate| current.fixed + current.broken == 0;
        space == self.current
            && !self.is_current_assumed
            && self.verdict != Verdict::HarnessError
            && self.current_candidate().is_some_and(matches_score)
    }

    /// Describes how many samples `candidate` hits, fixes and breaks, or else its clicks on controls.
    pub fn describe_effect(&self, candidate: &Candidate) -> String {
        let Candidate { hits, fixed, broken, on_control_count, .. } = *candidate;
        let is_scored = fixed + broken == 0;
        match self.sample_count {
            _ if self.is_untargeted && self.click_count == 0 => String::new(),
            _ if self.is_untargeted => {
                format!("{on_control_count} of {} on controls", self.click_count)
            }
            1 if is_scored => if hits == 1 { "hits" } else { "misses" }.into(),
            1 => if hits == 1 { "would hit" } else { "would miss" }.into(),
            total if is_scored => format!("{} of {} hit", format_count(hits), format_count(total)),
            total => format!(
                "{} of {} would hit: fixes {}, breaks {}",
                format_count(hits),
                format_count(total),
                format_count(fixed),
                format_count(broken)
            ),
        }
    }
}
