//! Runs, episodes, steps and annotations. Nothing here performs I/O.

mod annotations;
mod diagnostic;
mod element;
mod field_mapping;
mod ids;
mod import_report;
mod label;
mod losses;
mod mapping_problem;
mod provenance;
mod run;
mod source_format;
mod step;
mod update;

pub use annotations::{Annotation, Annotations, StructuralEdit};
pub use diagnostic::{Diagnostic, Severity};
pub use element::Element;
pub use field_mapping::{
    FieldAssignment, FieldMapping, FieldRole, InvalidAssignment, format_mapping_flags,
};
pub use ids::{ContentHash, EpisodeId, GroupId, RunId, StepId};
pub(crate) use import_report::ReportEntry;
pub use import_report::{
    EpisodeWithoutClicks, ImportReport, MappingSource, TableReport, UnreadFile, UnusedField,
};
pub use label::{ClickLabel, Judgment};
pub use losses::UnreadableInput;
pub use mapping_problem::{Ambiguity, MappingProblem};
pub use provenance::Provenance;
pub use run::{Batch, EpisodeSpan, Group, MAX_STEPS, Run, TRACE_FILE_NAME};
pub use source_format::SourceFormat;
pub use step::{Episode, Executed, Failure, Origin, Rewritten, Step, StepMetadata};
pub use update::RunUpdate;
pub(crate) use update::Splice;
