//! Background work on the content of the open run's screenshots.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use image::RgbaImage;

use super::{
    AnalysisRequest, Application, TaskKind, document::Revision, memo::Memo, tasks::TaskContext,
};
use crate::{
    analysis::{Inspection, ScoredRun},
    overlay::{CropStrip, StripPlan, render_heatmap},
    support::ImageSource,
    vision::{FeatureCache, FeatureSource, ScreenFeatures},
};

/// Loads features for one task. It reports progress once it has to decode, and stops when the task
/// is cancelled.
pub(super) struct TaskFeatureSource<'a> {
    cache: &'a FeatureCache,
    task: &'a TaskContext,
    announced_count: AtomicUsize,
    loaded_count: AtomicUsize,
}

impl<'a> TaskFeatureSource<'a> {
    pub fn new(cache: &'a FeatureCache, task: &'a TaskContext) -> Self {
        Self {
            cache,
            task,
            announced_count: AtomicUsize::new(0),
            loaded_count: AtomicUsize::new(0),
        }
    }
}

impl FeatureSource for TaskFeatureSource<'_> {
    fn load_features(&self, image: &ImageSource) -> Option<Arc<ScreenFeatures>> {
        let completed = self.loaded_count.fetch_add(1, Ordering::Relaxed);
        self.cache.get_cached(image).or_else(|| {
            if self.task.is_cancelled() {
                return None;
            }
            self.task
                .report_progress(completed, Some(self.announced_count.load(Ordering::Relaxed)));
            self.cache.load_features(image)
        })
    }

    fn announce(&self, image_count: usize) {
        self.announced_count.fetch_add(image_count, Ordering::Relaxed);
    }
}

/// The crops that show the evidence of a diagnosis.
pub struct EvidenceStrips {
    pub step_indices: Vec<usize>,
    pub strips: Vec<CropStrip>,
}

#[derive(Default)]
pub(super) struct ScreenshotAnalyses {
    pub features: Arc<FeatureCache>,
    /// `None` if the operator cancelled it.
    inspection: Memo<Revision, Option<Arc<Inspection>>>,
    strips: Memo<StripPlan, Arc<EvidenceStrips>>,
    heatmap: Memo<ImageSource, Option<Arc<RgbaImage>>>,
}

impl ScreenshotAnalyses {
    /// Discards every result, and keeps the features, which do not refer to steps.
    pub fn clear_results(&mut self) {
        *self = Self { features: self.features.clone(), ..Self::default() };
    }
}

impl Application {
    /// The crops for the diagnosis that is shown, if it rests on screenshots.
    pub fn evidence_strips(&self) -> Option<&Arc<EvidenceStrips>> {
        self.analyses.screenshots.strips.get(&self.plan_strips()?)
    }

    /// The click likelihood of the selected step's screenshot, as a translucent image.
    pub fn heatmap(&self) -> Option<&Arc<RgbaImage>> {
        self.analyses.screenshots.heatmap.get(self.selected_image()?)?.as_ref()
    }

    fn selected_image(&self) -> Option<&ImageSource> {
        self.scored_run().run.steps[self.selected_index()?].image.as_ref()
    }

    fn plan_strips(&self) -> Option<StripPlan> {
        StripPlan::new(self.scored_run(), self.diagnosis()?)
    }

    pub(super) fn request_screenshot_analyses(&mut self, request: &AnalysisRequest) {
        let cache = self.analyses.screenshots.features.clone();
        if request.heatmap
            && let Some(image) = self.selected_image().cloned()
        {
            let render = move |image: &ImageSource| {
                Some(Arc::new(render_heatmap(&cache.load_features(image)?.click_map)))
            };
            self.analyses.screenshots.heatmap.request(
                image.clone(),
                &mut self.tasks,
                || image,
                render,
            );
        }
        if request.evidence_strips
            && let Some(plan) = self.plan_strips()
        {
            let get_input = || (self.document.scored_run().clone(), plan.clone());
            let render = |(scored_run, plan): &(ScoredRun, StripPlan)| {
                let strips = plan.render(scored_run, &ImageSource::decode);
                Arc::new(EvidenceStrips { step_indices: plan.step_indices.clone(), strips })
            };
            self.analyses.screenshots.strips.request(
                plan.clone(),
                &mut self.tasks,
                get_input,
                render,
            );
        }
    }

    /// Inspects the screenshots that the scores depend on, and applies a finished inspection.
    pub(super) fn request_inspection(&mut self) {
        if !self.scored_run().needs_inspection() {
            return;
        }
        let revision = self.revision();
        let screenshots = &mut self.analyses.screenshots;
        let cache = screenshots.features.clone();
        let scored_run = self.document.scored_run();
        // An inspection holds for later revisions too, so even an outdated one is applied.
        if let Some(Some(inspection)) = screenshots.inspection.take_new_result() {
            self.apply_inspection(inspection);
            return self.request_inspection();
        }
        screenshots.inspection.request_as(
            TaskKind::ReadScreenshots,
            revision,
            &mut self.tasks,
            || scored_run.clone(),
            move |scored_run, task| {
                let inspection =
                    scored_run.inspect_screenshots(&TaskFeatureSource::new(&cache, task));
                (!task.is_cancelled()).then(|| Arc::new(inspection))
            },
        );
    }
}
