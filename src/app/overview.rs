//! Computes the overview of the open run, and the diagnosis of each of its groups.

use super::{
    AnalysisRequest, Application, TaskKind, document::Revision, memo::Memo,
    screenshots::TaskFeatureSource,
};
use crate::analysis::{Diagnosis, Overview, diagnose_run};

#[derive(Clone, Copy, PartialEq)]
struct OverviewKey {
    revision: Revision,
    screen_revision: u64,
}

#[derive(Default)]
pub(super) struct OverviewAnalyses {
    overview: Memo<OverviewKey, Overview>,
    diagnoses: Memo<Revision, Vec<Diagnosis>>,
}

impl Application {
    /// It may predate the latest edit or append.
    pub fn overview(&self) -> Option<&Overview> {
        self.analyses.overview.overview.latest()
    }

    /// The diagnosis of each group, most severe first. It may predate the latest edit or append.
    pub fn run_diagnoses(&self) -> Option<&[Diagnosis]> {
        self.analyses.overview.diagnoses.latest().map(Vec::as_slice)
    }

    pub(super) fn request_overview(&mut self, request: &AnalysisRequest) {
        let revision = self.revision();
        let scored_run = self.document.scored_run();
        let analyses = &mut self.analyses;
        let is_same_edit = |previous: &Revision| previous.edit_count == revision.edit_count;
        // The rows of episodes show their anomaly counts.
        if request.overview || !scored_run.run.episodes.is_empty() {
            let key = OverviewKey { revision, screen_revision: analyses.screens.revision() };
            let memo = &mut analyses.overview.overview;
            let is_growing = |previous: &OverviewKey| {
                is_same_edit(&previous.revision)
                    && (previous.revision != revision || analyses.screens.is_running())
            };
            match memo.remaining_cooldown(&key, is_growing) {
                Some(delay) => self.tasks.request_poll(delay),
                None => memo.request(
                    key,
                    &mut self.tasks,
                    || (scored_run.clone(), analyses.screens.findings().clone()),
                    |(scored_run, screens)| Overview::new(scored_run, screens),
                ),
            }
        }
        if request.overview && !request.defers_background_work {
            let cache = analyses.screenshots.features.clone();
            let memo = &mut analyses.overview.diagnoses;
            match memo.remaining_cooldown(&revision, is_same_edit) {
                Some(delay) => self.tasks.request_poll(delay),
                None => memo.request_as(
                    TaskKind::ReadScreenshots,
                    revision,
                    &mut self.tasks,
                    || scored_run.clone(),
                    move |scored_run, task| {
                        diagnose_run(scored_run, &TaskFeatureSource::new(&cache, task))
                    },
                ),
            }
        }
    }
}
