//! Matches the episodes of two sides, and compares their recorded outcomes.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use serde::Serialize;

use super::{
    Side,
    identity::{Digest, is_number, is_position_label},
};
use crate::{
    analysis::{EpisodeSummary, summarize_episodes},
    model::Origin,
    support::{format_count, pluralize, redaction},
};

/// The same episode on both sides.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct EpisodePair {
    /// Its actions on each side, as indices into the run. A range may be empty.
    #[serde(skip)]
    pub step_ranges: [Range<usize>; 2],
    /// Its recorded outcome on each side.
    #[serde(rename = "success")]
    pub successes: [Option<bool>; 2],
    /// Its id, directory and goal in run A.
    #[serde(flatten)]
    pub name: EpisodeName,
    /// Whether the pair only represents a group of indistinguishable episodes.
    #[serde(rename = "ambiguous")]
    pub is_ambiguous: bool,
}

impl EpisodePair {
    /// Whether it fails on the first side and succeeds on the second.
    pub fn is_fixed(&self) -> bool {
        self.successes == [Some(false), Some(true)]
    }

    /// Whether it succeeds on the first side, and fails or has no outcome on the second.
    pub fn is_broken(&self) -> bool {
        self.successes[0] == Some(true) && self.successes[1] != Some(true)
    }
}

/// What a reader recognizes an episode by.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct EpisodeName {
    pub id: String,
    pub directory: String,
    pub goal: Option<String>,
}

impl EpisodeName {
    pub fn new(summary: &EpisodeSummary) -> Self {
        Self {
            id: summary.episode.name.clone(),
            directory: summary.directory.clone(),
            goal: summary.episode.goal.clone(),
        }
    }

    /// The directory and the id, as in `chrome/task-7`.
    pub fn to_path(&self) -> String {
        match self.directory.as_str() {
            "" => self.id.clone(),
            directory => format!("{directory}/{}", self.id),
        }
    }
}

/// How the outcomes of the episodes changed from one side to the other.
#[derive(Clone, Debug, Default, Serialize)]
pub struct EpisodeComparison {
    /// The episodes that are on both sides, in the order of the first.
    #[serde(skip)]
    pub pairs: Vec<EpisodePair>,
    /// The number of pairs.
    pub matched: usize,
    pub fixed: usize,
    pub broken: usize,
    /// Number of pairs that belong to a group of indistinguishable episodes.
    pub ambiguous: usize,
    /// Number of unmatched episodes on each side.
    pub unmatched: [usize; 2],
    pub fixed_episodes: Vec<EpisodePair>,
    pub broken_episodes: Vec<EpisodePair>,
    /// The episodes of the first side that the second lacks.
    pub missing_episodes: Vec<EpisodeName>,
}

impl EpisodeComparison {
    /// Matches episodes by id and directory, else by id, else by goal.
    pub(super) fn new(sides: [Side; 2]) -> Self {
        let summaries = sides.map(select_episodes);
        let mut matcher = Matcher::new(sides, &summaries);
        for make_key in KEY_FUNCTIONS {
            matcher.match_by(|episode| Some(Digest::of((make_key(episode)?, episode.scope))));
            matcher.match_by(make_key);
        }
        matcher.matches.sort_unstable_by_key(|matched| matched.positions);
        let create_pair = |matched: &Match| {
            let episodes = [0, 1].map(|side| &summaries[side][matched.positions[side]]);
            EpisodePair {
                step_ranges: episodes.map(|summary| summary.step_range.clone()),
                successes: episodes.map(|summary| summary.episode.success),
                name: EpisodeName::new(episodes[0]),
                is_ambiguous: matched.is_ambiguous,
            }
        };
        let pairs: Vec<_> = matcher.matches.iter().map(create_pair).collect();
        let fixed_episodes: Vec<_> = pairs.iter().filter(|pair| pair.is_fixed()).cloned().collect();
        let broken_episodes: Vec<_> =
            pairs.iter().filter(|pair| pair.is_broken()).cloned().collect();
        let missing = matcher.unmatched[0].iter().map(|episode| &summaries[0][episode.position]);
        Self {
            matched: pairs.len(),
            fixed: fixed_episodes.len(),
            broken: broken_episodes.len(),
            ambiguous: pairs.iter().filter(|pair| pair.is_ambiguous).count(),
            unmatched: matcher.unmatched.each_ref().map(Vec::len),
            missing_episodes: missing.map(EpisodeName::new).collect(),
            fixed_episodes,
            broken_episodes,
            pairs,
        }
    }

    /// The pair whose episode holds the step at `step_index` of the first side.
    pub fn find_pair(&self, step_index: usize) -> Option<&EpisodePair> {
        let position = self.pairs.partition_point(|pair| pair.step_ranges[0].end <= step_index);
        self.pairs.get(position).filter(|pair| pair.step_ranges[0].contains(&step_index))
    }

    /// A sentence with the counts, unless neither side has an episode.
    pub fn describe_counts(&self) -> Option<String> {
        let [only_in_a, only_in_b] = self.unmatched.map(format_count);
        (self.matched > 0 || self.unmatched != [0, 0]).then(|| {
            format!(
                "{} matched: {} fixed, {} broken. Only in A: {only_in_a}. Only in B: {only_in_b}.",
                pluralize(self.matched, "episode"),
                format_count(self.fixed),
                format_count(self.broken),
            )
        })
    }

    /// A sentence on the ambiguous pairs, if there are any.
    pub fn describe_ambiguity(&self) -> Option<String> {
        (self.ambiguous > 0).then(|| {
            format!(
                "Ambiguous: {} of {}. Episodes that share an id or a goal are compared as a \
                 group, and only the group's net change counts as fixed or broken.",
                format_count(self.ambiguous),
                pluralize(self.matched, "matched episode"),
            )
        })
    }
}

/// The episodes that have a step in `side`, and those of its models that have no counted step.
fn select_episodes(side: Side) -> Vec<EpisodeSummary> {
    let run = &side.scored_run.run;
    let mut summaries = summarize_episodes(run);
    if summaries.is_empty() || side.steps.len() == run.counted_step_count() {
        return summaries;
    }
    let indices: HashSet<_> = side.steps.iter().copied().collect();
    let digest_step = |index: &usize| digest_labels(&run.steps[*index].origin);
    let labels: HashSet<_> = indices.iter().map(digest_step).collect();
    summaries.retain(|summary| {
        let mut range = summary.step_range.clone();
        if run.steps[range.clone()].iter().any(|step| step.is_counted) {
            range.any(|index| indices.contains(&index))
        } else {
            range.any(|index| labels.contains(&digest_step(&index)))
        }
    });
    summaries
}

fn digest_labels(origin: &Origin) -> Digest {
    Digest::of((&origin.model, &origin.variant))
}

/// What an episode is matched by.
#[derive(Clone, Copy)]
struct Identity {
    /// Its index among the episodes of its side.
    position: usize,
    id: Digest,
    directory: Digest,
    /// The last component of the directory, which does not depend on the opened root.
    directory_name: Digest,
    goal: Option<Digest>,
    /// Whether its goal outranks its id: the id is a mere number, or the other side has the goal.
    is_goal_decisive: bool,
    /// Its model and variant, if both sides have them. Different scopes never match.
    scope: Option<Digest>,
    success: Option<bool>,
}

/// The keys that episodes are grouped by, strongest first.
const KEY_FUNCTIONS: [fn(&Identity) -> Option<Digest>; 7] = [
    |episode| Some(Digest::of((episode.id, episode.directory, episode.goal))),
    |episode| Some(Digest::of((episode.id, episode.directory))),
    |episode| Some(Digest::of((episode.id, episode.directory_name))),
    |episode| Some(Digest::of((episode.id, episode.goal?))),
    |episode| Some(episode.id),
    |episode| Some(Digest::of((episode.goal?, episode.directory_name))),
    |episode| episode.goal,
];

impl Identity {
    fn contradicts(&self, other: &Self) -> bool {
        let differ = |a: Option<Digest>, b: Option<Digest>| a.zip(b).is_some_and(|(a, b)| a != b);
        differ(self.scope, other.scope)
            || differ(self.goal, other.goal) && (self.is_goal_decisive || other.is_goal_decisive)
    }
}

fn identify_episode(side: Side, position: usize, summary: &EpisodeSummary) -> Identity {
    // An export masks secrets, and must still match its source.
    let digest_text = |text: &str| Digest::of(redaction::redact(text.trim()));
    let id = summary.episode.name.as_str();
    let first_step = side.scored_run.run.steps[summary.step_range.clone()].first();
    Identity {
        position,
        id: digest_text(id),
        directory: Digest::of(&summary.directory),
        directory_name: Digest::of(summary.directory.rsplit('/').next()),
        goal: summary.episode.goal.as_deref().filter(|goal| !goal.is_empty()).map(digest_text),
        is_goal_decisive: is_number(id) || is_position_label(id),
        scope: first_step.map(|step| digest_labels(&step.origin)),
        success: summary.episode.success,
    }
}

struct Match {
    positions: [usize; 2],
    is_ambiguous: bool,
}

struct Matcher {
    unmatched: [Vec<Identity>; 2],
    matches: Vec<Match>,
}

impl Matcher {
    fn new(sides: [Side; 2], summaries: &[Vec<EpisodeSummary>; 2]) -> Self {
        let mut unmatched: [Vec<_>; 2] = [0, 1].map(|side| {
            let identify = |(position, summary)| identify_episode(sides[side], position, summary);
            summaries[side].iter().enumerate().map(identify).collect()
        });
        let find_shared = |get_field: fn(&Identity) -> Option<Digest>| {
            let [values_a, values_b]: [HashSet<_>; 2] =
                unmatched.each_ref().map(|side| side.iter().filter_map(get_field).collect());
            &values_a & &values_b
        };
        let shared_goals = find_shared(|episode| episode.goal);
        let shared_scopes = find_shared(|episode| episode.scope);
        for episode in unmatched.iter_mut().flatten() {
            episode.scope = episode.scope.filter(|scope| shared_scopes.contains(scope));
            episode.is_goal_decisive |=
                episode.goal.is_some_and(|goal| shared_goals.contains(&goal));
        }
        Self { unmatched, matches: Vec::new() }
    }

    /// Pairs the unmatched episodes that share a key.
    fn match_by(&mut self, make_key: impl Fn(&Identity) -> Option<Digest>) {
        let mut groups: HashMap<Digest, [Vec<Identity>; 2]> = HashMap::new();
        for side in [0, 1] {
            for episode in &self.unmatched[side] {
                if let Some(key) = make_key(episode) {
                    groups.entry(key).or_default()[side].push(*episode);
                }
            }
        }
        let matches: Vec<_> = groups.into_values().flat_map(pair_group).collect();
        for side in [0, 1] {
            let positions: HashSet<_> = matches.iter().map(|pair| pair.positions[side]).collect();
            self.unmatched[side].retain(|episode| !positions.contains(&episode.position));
        }
        self.matches.extend(matches);
    }
}

/// A condition on the recorded outcomes of two episodes.
type OutcomeCondition = fn([Option<bool>; 2]) -> bool;

/// Pairs equal outcomes first, so that only a group's net change counts as fixed or broken.
fn pair_group([mut episodes_a, mut episodes_b]: [Vec<Identity>; 2]) -> Vec<Match> {
    let is_ambiguous = episodes_a.len() > 1 || episodes_b.len() > 1;
    let conditions: [OutcomeCondition; 3] =
        [|[a, b]| a == b, |successes| !successes.contains(&Some(true)), |_| true];
    episodes_a.sort_by_key(|episode| episode.success);
    episodes_b.sort_by_key(|episode| episode.success);
    let mut matches = Vec::new();
    for are_compatible in conditions {
        episodes_a.retain(|a| {
            let is_partner =
                |b: &Identity| are_compatible([a.success, b.success]) && !a.contradicts(b);
            let Some(index) = episodes_b.iter().position(is_partner) else { return true };
            let positions = [a.position, episodes_b.remove(index).position];
            matches.push(Match { positions, is_ambiguous });
            false
        });
    }
    matches
}
