//! Results that derive from the open run. Each is computed only while a front end requests it.

use std::sync::Arc;

use super::{
    Application, ComparisonTarget, Query, TaskKind,
    document::Revision,
    memo::Memo,
    overview::OverviewAnalyses,
    query::FilterContext,
    screen_comparison::ScreenComparison,
    screenshots::{ScreenshotAnalyses, TaskFeatureSource},
    step_list::{StepList, Tree},
    workflow::{ComparisonSide, RunComparison},
};
use crate::{
    analysis::{
        Anomaly, Breakdown, Calibration, Diagnosis, DiagnosisScope, Sample, ScoredRun,
        ScreenshotRelation, compute_breakdowns, diagnose_group, diagnose_step, fit::Intercept,
        propose_calibration_steps, relate_screenshots, select_diagnosis,
    },
    endpoint,
    geometry::Crop,
    model::StepId,
    support::ImageSource,
    vision::{
        FeatureCache, FeatureSource, NoScreenshots, ScreenDiff, detect_active_area, diff_screens,
    },
};

/// Up to this many steps, the list is built within a frame.
const MAX_SYNCHRONOUS_LIST_STEPS: usize = 5000;
/// The same limit for the list of all steps in file order, which tests none of them.
const MAX_SYNCHRONOUS_UNFILTERED_LIST_STEPS: usize = 200_000;
/// A run with more episodes is always listed in the background.
const MAX_SYNCHRONOUS_LIST_EPISODES: usize = 500;
/// Up to this many steps, a group without screenshots is diagnosed within a frame.
const MAX_SYNCHRONOUS_DIAGNOSIS_STEPS: usize = 50;
/// Up to this many steps, a group is diagnosed again after each append.
const MAX_UNTHROTTLED_DIAGNOSIS_STEPS: usize = 2000;
/// Two samples fit any line, so an offset needs a third.
const MIN_SAMPLES_FOR_OFFSET: usize = 3;

/// The number of steps that calibration proposes as further samples.
const PROPOSED_STEP_COUNT: usize = 4;

/// What a front end is showing. The list and the diagnoses are always computed.
#[derive(Clone, Debug, Default)]
pub struct AnalysisRequest {
    pub query: Query,
    pub overview: bool,
    pub gallery: bool,
    pub metrics: bool,
    pub calibration: Option<Intercept>,
    pub suite_task_count: bool,
    pub raw_record: bool,
    pub screen_diff: bool,
    pub active_area: bool,
    pub heatmap: bool,
    pub evidence_strips: bool,
    /// Postpones work that would compete with decoding the first screenshot.
    pub defers_background_work: bool,
}

pub struct RunMetrics {
    pub breakdowns: Vec<Breakdown>,
    /// Describes the steps whose recorded verdict is not tapscope's.
    pub disputes: Option<String>,
}

pub struct CalibrationResult {
    pub samples: Vec<Sample>,
    /// `None` if the samples give no positive scale.
    pub fit: Option<Calibration>,
    /// Whether an offset was fitted besides the scale.
    pub has_offset: bool,
    /// The steps whose targets would settle the fit fastest, best first.
    pub proposed_steps: Vec<usize>,
}

#[derive(PartialEq)]
struct ListKey {
    revision: Revision,
    query: Query,
    /// Set only for a filter that depends on it.
    screen_revision: Option<u64>,
    has_current_comparison: bool,
}

#[derive(Clone, Copy, PartialEq)]
struct GroupKey {
    revision: Revision,
    group: usize,
}

#[derive(Clone, Copy, PartialEq)]
struct GroupDiagnosisKey {
    revision: Revision,
    group: usize,
    unchanged_step_count: usize,
}

#[derive(Default)]
pub struct Analyses {
    query: Query,
    list: Memo<ListKey, Arc<StepList>>,
    pub(super) tree: Tree,
    /// Whether a [`Navigation::FirstMatch`](super::Navigation::FirstMatch) waits for the list.
    pub(super) has_deferred_navigation: bool,
    pub(super) overview: OverviewAnalyses,
    step_diagnosis: Memo<(Revision, usize), Diagnosis>,
    group_diagnosis: Memo<GroupDiagnosisKey, Diagnosis>,
    metrics: Memo<Revision, RunMetrics>,
    calibration: Memo<(GroupKey, Intercept), CalibrationResult>,
    comparison: Memo<Revision, Arc<RunComparison>>,
    screenshot_relation: Memo<[StepId; 2], ScreenshotRelation>,
    suite_task_count: Memo<Revision, usize>,
    raw_record: Memo<StepId, String>,
    screen_diff: Memo<StepId, Option<ScreenDiff>>,
    active_area: Memo<ImageSource, Option<Crop>>,
    pub(super) screens: ScreenComparison,
    pub(super) screenshots: ScreenshotAnalyses,
}

impl Analyses {
    pub(super) fn clear_comparison(&mut self) {
        self.comparison = Memo::default();
        self.screenshot_relation = Memo::default();
    }

    /// Discards what was derived from the images of the steps at `indices`.
    pub(super) fn invalidate_images(&mut self, indices: impl IntoIterator<Item = usize>) {
        if self.screens.requeue(indices) {
            self.screen_diff = Memo::default();
            self.active_area = Memo::default();
        }
    }

    /// Adapts to steps that were inserted, removed or moved. `new_indices` has an entry for each
    /// previous step.
    pub(super) fn remap_steps(&mut self, new_indices: &[Option<usize>], step_count: usize) {
        let mut screens = std::mem::take(&mut self.screens);
        screens.remap(new_indices, step_count);
        let list = std::mem::take(&mut self.list);
        let tree = std::mem::take(&mut self.tree);
        let mut screenshots = std::mem::take(&mut self.screenshots);
        screenshots.clear_results();
        *self = Self { screens, screenshots, tree, ..Self::default() };
        // The previous rows are shown until the new ones are built, if all their indices exist.
        if step_count >= new_indices.len() {
            self.list = list;
        } else {
            self.tree.clear_list();
        }
    }
}

/// The results. One that is missing is still being computed, or was not requested.
impl Application {
    /// Whether the list is not yet that of the latest query.
    pub fn is_listing(&self) -> bool {
        self.analyses.list.get_if(|key| key.query == self.analyses.query).is_none()
    }

    /// The query of the latest request.
    pub fn query(&self) -> &Query {
        &self.analyses.query
    }

    pub fn find_anomaly(&self, index: usize) -> Option<Anomaly> {
        Anomaly::detect(self.scored_run(), index, self.analyses.screens.findings())
    }

    pub fn unchanged_step_count(&self) -> usize {
        self.analyses.screens.findings().unchanged_steps.len()
    }

    /// The diagnosis of the selected step by itself.
    pub fn step_diagnosis(&self) -> Option<&Diagnosis> {
        self.analyses.step_diagnosis.latest()
    }

    /// Whether the diagnosis that is shown, if any, is for an earlier state of the run.
    pub fn is_diagnosis_outdated(&self) -> bool {
        let is_current = |key: &GroupDiagnosisKey| {
            Some(key.group) == self.selected_group()
                && key.revision.edit_count == self.revision().edit_count
        };
        self.analyses.group_diagnosis.get_if(is_current).is_none()
    }

    pub fn group_diagnosis(&self) -> Option<&Diagnosis> {
        let group = self.selected_group()?;
        self.analyses.group_diagnosis.get_if(|key| key.group == group)
    }

    /// The diagnosis that explains the selected step: its group's, or its own.
    pub fn diagnosis(&self) -> Option<&Diagnosis> {
        let group = self.group_diagnosis()?;
        let step = self.step_diagnosis()?;
        match select_diagnosis(self.scored_run(), self.selected_index()?, group, step) {
            DiagnosisScope::Group => Some(group),
            DiagnosisScope::Step => Some(step),
        }
    }

    pub fn metrics(&self) -> Option<&RunMetrics> {
        self.analyses.metrics.latest()
    }

    pub fn calibration(&self) -> Option<&CalibrationResult> {
        let group = self.selected_group()?;
        self.analyses.calibration.get_if(|(key, _)| key.group == group)
    }

    /// The steps other than the selected one that calibration proposes to mark next, best first.
    pub fn list_proposed_steps(&self) -> impl Iterator<Item = usize> {
        let proposed = self.calibration().map_or_default(|result| result.proposed_steps.as_slice());
        // The result may predate the latest target.
        proposed.iter().copied().filter(|index| {
            Some(*index) != self.selected_index()
                && self.scored_run().annotate_step(*index).target.is_none()
        })
    }

    pub fn comparison(&self) -> Option<&RunComparison> {
        self.comparison_target()?;
        self.analyses.comparison.latest().map(Arc::as_ref)
    }

    /// How the screenshot of the selected step relates to that of its match in side B.
    pub fn screenshot_relation(&self) -> Option<ScreenshotRelation> {
        let comparison = self.comparison()?;
        let [index_a, index_b] = comparison.find_pair(self.selected_index()?)?.steps;
        let key = [
            comparison.a.scored_run.run.steps[index_a].id,
            comparison.b.scored_run.run.steps[index_b].id,
        ];
        self.analyses.screenshot_relation.get(&key).copied()
    }

    /// The number of tasks that the run has as an evaluation suite.
    pub fn suite_task_count(&self) -> Option<usize> {
        self.analyses.suite_task_count.latest().copied()
    }

    /// The selected step's record, redacted and indented.
    pub fn raw_record(&self) -> Option<&str> {
        self.analyses.raw_record.get(&self.selected_step_id()?).map(String::as_str)
    }

    /// What changed on the screen after the selected step.
    pub fn screen_diff(&self) -> Option<&ScreenDiff> {
        self.analyses.screen_diff.get(&self.selected_step_id()?)?.as_ref()
    }

    /// The area between the black bars of the selected step's screenshot.
    pub fn active_area(&self) -> Option<Crop> {
        let image = self.scored_run().run.steps[self.selected_index()?].image.as_ref()?;
        *self.analyses.active_area.get(image)?
    }

    pub fn selected_step_id(&self) -> Option<StepId> {
        Some(self.scored_run().run.steps[self.selected_index()?].id)
    }

    fn filter_context(&self) -> FilterContext {
        FilterContext {
            screens: self.analyses.screens.findings().clone(),
            comparison: self.analyses.comparison.latest().cloned(),
        }
    }
}

impl Application {
    /// Collects finished analyses, and starts those that `request` needs. Call it once a frame.
    pub fn request_analyses(&mut self, request: &AnalysisRequest) {
        let is_idle = !request.defers_background_work && self.find_task(TaskKind::Open).is_none();
        if is_idle {
            self.request_inspection();
        }
        self.request_mapping_preview();
        self.request_comparison();
        self.request_list(request);
        self.request_overview(request);
        let Some(index) = self.selected_index() else { return };
        self.request_diagnoses(index, request);
        let revision = self.revision();
        self.apply_deferred_suggestion();
        if self.revision() != revision {
            return self.request_analyses(request);
        }
        self.request_run_analyses(index, request);
        self.request_step_analyses(index, request);
        if is_idle {
            self.request_screenshot_analyses(request);
            // The diagnosis needs few screenshots and matters most, so it goes first.
            if !self.tasks.is_running(TaskKind::ReadScreenshots) {
                self.analyses.screens.start_pending(self.document.scored_run(), &mut self.tasks);
            }
        }
    }

    fn request_list(&mut self, request: &AnalysisRequest) {
        let query = &request.query;
        let context = self.filter_context();
        let revision = self.revision();
        let key = ListKey {
            revision,
            query: query.clone(),
            screen_revision: query.depends_on_screens().then_some(self.analyses.screens.revision()),
            has_current_comparison: self.analyses.comparison.get(&revision).is_some(),
        };
        self.analyses.query.clone_from(query);
        let scored_run = self.document.scored_run();
        let max_synchronous_steps = match scored_run.run.episodes.len() {
            MAX_SYNCHRONOUS_LIST_EPISODES.. => 0,
            _ if *query == Query::default() => MAX_SYNCHRONOUS_UNFILTERED_LIST_STEPS,
            _ => MAX_SYNCHRONOUS_LIST_STEPS,
        };
        let build = move |scored_run: &ScoredRun, query: &Query| {
            Arc::new(StepList::new(scored_run, query, &context))
        };
        if scored_run.scores.len() <= max_synchronous_steps {
            self.analyses.list.compute_now(key, || build(scored_run, query));
        } else {
            let get_input = || (scored_run.clone(), query.clone());
            let compute = move |(scored_run, query): &_| build(scored_run, query);
            self.analyses.list.request(key, &mut self.tasks, get_input, compute);
        }
        self.update_tree();
        if !self.is_listing() && std::mem::take(&mut self.analyses.has_deferred_navigation) {
            self.select_first_match();
            self.update_tree();
        }
        if request.gallery {
            self.analyses.tree.request_clicks(self.document.scored_run());
        }
    }

    fn update_tree(&mut self) {
        let run = &self.scored_run().run;
        let selected_episode =
            self.selected_index().and_then(|index| Some(run.find_episode(index)?.id));
        if let Some(list) = self.analyses.list.latest() {
            self.analyses.tree.update(list, selected_episode);
        }
    }

    fn request_diagnoses(&mut self, index: usize, request: &AnalysisRequest) {
        let revision = self.revision();
        let scored_run = self.document.scored_run();
        // The overview's diagnoses read the same screenshots.
        let is_deferred =
            request.defers_background_work || request.overview && self.run_diagnoses().is_none();
        let analyses = &mut self.analyses;
        analyses
            .step_diagnosis
            .compute_now((revision, index), || diagnose_step(scored_run, index, &NoScreenshots));

        let group = scored_run.run.group_index(index);
        let screens = analyses.screens.findings().clone();
        let key = GroupDiagnosisKey {
            revision,
            group,
            unchanged_step_count: screens.unchanged_steps.len(),
        };
        let diagnose = move |scored_run: &ScoredRun, source: &dyn FeatureSource| {
            let mut diagnosis = diagnose_group(scored_run, group, source);
            diagnosis.add_unchanged_screens(scored_run, &screens.unchanged_steps);
            diagnosis
        };
        let step_indices = &scored_run.run.groups[group].step_indices;
        let step_count = step_indices.len();
        let lacks_image = |index: &u32| scored_run.run.steps[*index as usize].image.is_none();
        if step_count <= MAX_SYNCHRONOUS_DIAGNOSIS_STEPS && step_indices.iter().all(lacks_image) {
            return analyses
                .group_diagnosis
                .compute_now(key, || diagnose(scored_run, &NoScreenshots));
        }
        let lacks_only_new_steps = |previous: &GroupDiagnosisKey| {
            previous.group == group && previous.revision.edit_count == revision.edit_count
        };
        if step_count > MAX_UNTHROTTLED_DIAGNOSIS_STEPS
            && let Some(delay) =
                analyses.group_diagnosis.remaining_cooldown(&key, lacks_only_new_steps)
        {
            self.tasks.request_poll(delay);
        } else if !is_deferred {
            let cache = analyses.screenshots.features.clone();
            analyses.group_diagnosis.request_as(
                TaskKind::ReadScreenshots,
                key,
                &mut self.tasks,
                || scored_run.clone(),
                move |scored_run, task| diagnose(scored_run, &TaskFeatureSource::new(&cache, task)),
            );
        }
    }

    fn request_run_analyses(&mut self, index: usize, request: &AnalysisRequest) {
        let revision = self.revision();
        let scored_run = self.document.scored_run();
        let get_input = || scored_run.clone();
        let analyses = &mut self.analyses;
        if request.metrics {
            analyses.metrics.request(revision, &mut self.tasks, get_input, |scored_run| {
                RunMetrics {
                    breakdowns: compute_breakdowns(scored_run, &scored_run.step_indices()),
                    disputes: scored_run.describe_disputes(),
                }
            });
        }
        if let Some(intercept) = request.calibration {
            let group = scored_run.run.group_index(index);
            let key = (GroupKey { revision, group }, intercept);
            analyses.calibration.request(key, &mut self.tasks, get_input, move |scored_run| {
                let samples = Sample::collect_group(scored_run, group);
                let intercept = if samples.len() >= MIN_SAMPLES_FOR_OFFSET {
                    intercept
                } else {
                    Intercept::Zero
                };
                let has_offset = intercept == Intercept::Free;
                CalibrationResult {
                    proposed_steps: propose_calibration_steps(
                        scored_run,
                        group,
                        &samples,
                        PROPOSED_STEP_COUNT,
                    ),
                    fit: Calibration::fit(&samples, intercept),
                    samples,
                    has_offset,
                }
            });
        }
        if request.suite_task_count {
            analyses.suite_task_count.request(revision, &mut self.tasks, get_input, |scored_run| {
                endpoint::collect_tasks(scored_run).map_or(0, |tasks| tasks.len())
            });
        }
    }

    fn request_step_analyses(&mut self, index: usize, request: &AnalysisRequest) {
        let needs_active_area = request.active_area || self.devices.selected().is_some();
        let scored_run = self.document.scored_run();
        let step = &scored_run.run.steps[index];
        let analyses = &mut self.analyses;
        if request.raw_record {
            analyses.raw_record.request(
                step.id,
                &mut self.tasks,
                || step.clone(),
                |step| match step.record.read(&step.origin.source) {
                    Ok(record) => format!("{record:#}"),
                    Err(error) => error.to_string(),
                },
            );
        }
        if request.screen_diff {
            let get_input = || (step.clone(), scored_run.tap_marker_points(index));
            analyses.screen_diff.request(step.id, &mut self.tasks, get_input, |(step, markers)| {
                let before = step.image.as_ref()?.decode().ok()?;
                let after = step.metadata().image_after.as_ref()?.decode().ok()?;
                Some(diff_screens(&before.pixels, &after.pixels, markers))
            });
        }
        if needs_active_area && let Some(image) = &step.image {
            analyses.active_area.request(
                image.clone(),
                &mut self.tasks,
                || image.clone(),
                |image| detect_active_area(&image.decode().ok()?.pixels),
            );
        }
    }

    fn request_comparison(&mut self) {
        let revision = self.revision();
        let Some(target) = self.document.comparison_target() else { return };
        let get_input = || (self.document.scored_run().clone(), target.clone());
        self.analyses.comparison.request(
            revision,
            &mut self.tasks,
            get_input,
            |(scored_run, target)| Arc::new(build_comparison(scored_run, target)),
        );

        let Some(comparison) = self.comparison() else { return };
        let Some(pair) = self.selected_index().and_then(|index| comparison.find_pair(index)) else {
            return;
        };
        let step_a = comparison.a.scored_run.run.steps[pair.steps[0]].clone();
        let step_b = comparison.b.scored_run.run.steps[pair.steps[1]].clone();
        let key = [step_a.id, step_b.id];
        let memo = &mut self.analyses.screenshot_relation;
        if step_a.image == step_b.image {
            // Equal sources are not read.
            memo.compute_now(key, || {
                relate_screenshots([&step_a, &step_b], &ImageSource::read_bytes)
            });
        } else {
            memo.request(
                key,
                &mut self.tasks,
                || [step_a, step_b],
                |[a, b]| relate_screenshots([a, b], &ImageSource::read_bytes),
            );
        }
    }
}

fn build_comparison(scored_run: &ScoredRun, target: &ComparisonTarget) -> RunComparison {
    let whole_run = |scored_run: &ScoredRun| ComparisonSide::from_run(scored_run.clone());
    match target {
        ComparisonTarget::Run(other) => RunComparison::new(whole_run(scored_run), whole_run(other)),
        ComparisonTarget::Groups(groups) => {
            let [a, b] = groups.map(|group| whole_run(scored_run).with_group(group));
            RunComparison::new(a, b)
        }
        ComparisonTarget::Space(space) => {
            let rescored = (scored_run.rescored(scored_run.annotations.clone(), Some(*space)))
                .into_inspected(&FeatureCache::default());
            RunComparison::new(
                ComparisonSide { label: "the space in use".into(), ..whole_run(scored_run) },
                ComparisonSide { label: space.describe(), ..ComparisonSide::from_run(rescored) },
            )
        }
    }
}
