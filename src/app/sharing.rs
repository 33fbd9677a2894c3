//! Exports the open run, and renders parts of it for the clipboard.

use super::{Application, Event, Notice, ShareCommand, TaskKind, workflow::RunComparison};

use crate::export::{self, ExportFormat, ExportOptions, ExportProgress};

impl Application {
    pub(super) fn share(&mut self, command: ShareCommand) {
        let scored_run = self.scored_run().clone();
        let cache = self.analyses.screenshots.features.clone();
        // The window's own inspection may not have finished.
        let settle_scores = move || scored_run.into_inspected(&*cache);
        let selected: Vec<usize> = self.selected_index().into_iter().collect();
        match command {
            ShareCommand::Export { step_indices, path, overwrite } => {
                let is_report = ExportFormat::from_path(&path) == Some(ExportFormat::Html);
                let comparison = self.comparison().filter(|_| is_report).cloned();
                self.tasks.spawn(TaskKind::Export, move |task| {
                    let scored_run = settle_scores();
                    let report_progress = |ExportProgress { completed, total }| {
                        task.report_progress(completed, Some(total));
                    };
                    let options = ExportOptions {
                        cancellation: task.cancellation.clone(),
                        on_progress: Some(&report_progress),
                        comparison: comparison.as_ref().map(RunComparison::as_report_comparison),
                    };
                    match export::export(&scored_run, &step_indices, &path, overwrite, &options) {
                        Ok(()) => {
                            let is_counted =
                                |index: &&usize| scored_run.run.steps[**index].is_counted;
                            let step_count = step_indices.iter().filter(is_counted).count();
                            task.send_always(Event::Notice(Notice::Exported { step_count, path }));
                            Ok(())
                        }
                        Err(_) if task.is_cancelled() => Ok(()),
                        Err(error) => Err(error.into()),
                    }
                });
            }
            ShareCommand::RenderSelectedStep => {
                self.tasks.spawn(TaskKind::Background, move |task| {
                    task.send(Event::ImageRendered(export::render_image(
                        &settle_scores(),
                        &selected,
                    )?));
                    Ok(())
                });
            }
            ShareCommand::SummarizeSelectedStep => self.share(ShareCommand::Summarize(selected)),
            ShareCommand::Summarize(step_indices) => {
                self.tasks.spawn(TaskKind::Background, move |task| {
                    let summary = export::format_summary(&settle_scores(), &step_indices);
                    task.send(Event::SummaryFormatted(summary));
                    Ok(())
                });
            }
        }
    }
}
