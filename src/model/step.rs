//! One action, on the screenshot that the model was looking at.

use std::{
    borrow::Cow,
    path::Path,
    sync::{Arc, LazyLock},
};

use crate::{
    action::{Action, Call, Operation},
    geometry::{Image, Normalized, Points, Rect, Size, Space, Target, format_point},
    model::{ClickLabel, Element, Provenance, SourceFormat, StepId},
    support::{ImageSource, RawRecord},
};

/// What consecutive steps have in common.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    /// The file that the steps were read from.
    pub source: Arc<Path>,
    /// The path that users know `source` by, if that is a temporary file.
    pub container_path: Option<Arc<Path>>,
    pub format: SourceFormat,
    /// The model that acted.
    pub model: Option<String>,
    /// The prompt or protocol, where a run tries several.
    pub variant: Option<String>,
    /// The space that the trace declares.
    pub space: Option<Space>,
    /// The task that the steps work towards.
    pub episode: Option<Arc<Episode>>,
    /// The directory that held the episode in the run that this trace was exported from.
    pub episode_directory: Option<String>,
    /// Whether the harness reads `coord_scale`, as OpenApps does.
    pub reads_coord_scale: bool,
    /// Whether the steps come from a trace, or were added in the window.
    pub provenance: Provenance,
    /// Identifies the added screenshots that share a space and a diagnosis.
    pub case: Option<String>,
}

impl Origin {
    /// The origin of a step that tapscope creates, which has no file yet.
    pub fn generated(provenance: Provenance) -> Self {
        Self { provenance, ..Self::from_file(Path::new("").into(), SourceFormat::Generated) }
    }

    /// The path to show for the file that the steps were read from.
    pub fn display_path(&self) -> &Path {
        self.container_path.as_ref().unwrap_or(&self.source)
    }

    pub fn from_file(source: Arc<Path>, format: SourceFormat) -> Self {
        Self {
            source,
            container_path: None,
            format,
            model: None,
            variant: None,
            space: None,
            episode: None,
            episode_directory: None,
            reads_coord_scale: false,
            provenance: Provenance::Trace,
            case: None,
        }
    }
}

/// One attempt at a goal, in which each step follows from the last.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Episode {
    /// Its id or directory name.
    pub name: String,
    /// What the agent was asked to do.
    pub goal: Option<String>,
    /// Whether the trace says that it got there.
    pub success: Option<bool>,
}

impl Episode {
    /// The first line of its goal, or else its name.
    pub fn title(&self) -> &str {
        self.goal.as_deref().and_then(|goal| goal.trim().lines().next()).unwrap_or(&self.name)
    }
}

/// Where the harness really clicked.
#[derive(Clone, Debug, PartialEq)]
pub enum Executed {
    /// In screenshot pixels.
    Pixels(Points<Image>),
    /// On the 0–1000 plane, as Aiden's devices take it.
    Normalized(Points<Normalized>),
}

impl Executed {
    /// The points of an action that the harness ran as written, in pixels.
    pub fn from_predicted(action: &Action) -> Option<Self> {
        let points = action.points.iter().map(|point| point.cast_unit());
        (!action.points.is_empty()).then(|| Self::Pixels(points.collect()))
    }
}

/// The points that the agent received in place of the model's.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Rewritten {
    pub points: Vec<[f64; 2]>,
    /// The space that the agent reads `points` in.
    pub space: Space,
}

/// A failure that the trace records, with its message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// No answer came in time.
    Timeout(Box<str>),
    /// The transport or the endpoint failed.
    Error(Box<str>),
    /// The harness refused the model's answer.
    Rejected(Box<str>),
}

impl Failure {
    /// A timeout or an error, depending on `message`.
    pub fn from_message(message: &str) -> Self {
        let lowercase = message.to_lowercase();
        if ["deadline exceeded", "timeout", "timed out"]
            .iter()
            .any(|marker| lowercase.contains(marker))
        {
            Self::Timeout(message.into())
        } else {
            Self::Error(message.into())
        }
    }

    pub fn message(&self) -> &str {
        let (Self::Timeout(message) | Self::Error(message) | Self::Rejected(message)) = self;
        message
    }
}

/// One action, on the screenshot that the model was looking at.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// The key of its annotations.
    pub id: StepId,
    /// Its file, model and declared space.
    pub origin: Arc<Origin>,
    /// Its line in the file, from 1, or 0 if the format has no lines.
    pub line: u64,
    /// The trace's name for it.
    pub external_id: Option<String>,
    /// What the model was asked.
    pub instruction: Option<String>,
    /// The screenshot, if it is available.
    pub image: Option<ImageSource>,
    /// The screenshot's path as the trace gives it, with forward slashes.
    pub image_name: Option<String>,
    pub size: Option<Size>,
    /// The model's text or tool call.
    pub response: Option<String>,
    /// What the response asks for, in the model's own numbers.
    pub action: Action,
    /// Where the harness clicked.
    pub executed: Option<Executed>,
    /// The ground truth.
    pub target: Option<Target>,
    /// What the trace says went wrong.
    pub failure: Option<Failure>,
    /// Whether a model was asked. It was not for a suite's task or a lone image.
    pub is_attempted: bool,
    /// Whether scores, groups and step numbers include it. They omit the actions of an episode that
    /// use no pointer.
    pub is_counted: bool,
    pub record: RawRecord,
    metadata: Option<Box<StepMetadata>>,
}

/// The fields that few steps have, boxed to keep a [`Step`] small.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StepMetadata {
    /// The id that an importer computed before it changed the fields that ids derive from.
    pub pinned_id: Option<StepId>,
    /// What it does, if it uses no pointer.
    pub operation: Option<Operation>,
    /// The model's explanation of the action.
    pub reasoning: Option<String>,
    /// The trace's number for it within its episode. Several actions may share one.
    pub action_number: Option<u32>,
    /// The operator's judgments of its click.
    pub labels: Vec<ClickLabel>,
    /// What the agent received, if the proxy corrected the response.
    pub rewritten: Option<Rewritten>,
    /// The screen after the action.
    pub image_after: Option<ImageSource>,
    /// The controls on the screenshot.
    pub elements: Option<Arc<[Element]>>,
    /// The trace's own groups, such as the application.
    pub tags: Vec<(String, String)>,
    /// Whether the trace calls it a hit.
    pub recorded_hit: Option<bool>,
    /// How long the model took.
    pub latency_ms: Option<f64>,
    /// The task, where steps repeat one.
    pub task: Option<String>,
    /// Which repeat of the task this is, from 1.
    pub repeat: Option<u32>,
    /// The user's note.
    pub note: Option<String>,
    /// The space that a user chose for this step.
    pub chosen_space: Option<Space>,
    /// Whether the target is a user's.
    pub has_annotated_target: bool,
    /// The areas of other controls around a point target, once the screenshot has been inspected.
    pub target_neighbors: Option<Arc<[Rect<Image>]>>,
    /// A size that the trace gives and the image contradicts.
    pub declared_size: Option<Size>,
    /// The display size that the model's tool was declared with.
    pub declared_display: Option<Size>,
    /// Screenshot pixels for each pixel of the browser's viewport, when that is not 1.
    pub device_scale: Option<f64>,
    /// The rotation or mirroring that the screenshot's EXIF tag asks viewers to apply.
    pub exif_rotation: Option<crate::support::ExifOrientation>,
    /// A target's corners as fractions, until the size is known. Equal corners are a point target.
    pub target_fractions: Option<[f64; 4]>,
}

static EMPTY_METADATA: LazyLock<StepMetadata> = LazyLock::new(StepMetadata::default);

impl Step {
    /// A step that holds nothing yet.
    pub fn new(origin: Arc<Origin>) -> Self {
        Self {
            id: StepId::default(),
            origin,
            line: 0,
            external_id: None,
            instruction: None,
            image: None,
            image_name: None,
            size: None,
            response: None,
            action: Action::default(),
            executed: None,
            target: None,
            failure: None,
            is_attempted: true,
            is_counted: true,
            record: RawRecord::None,
            metadata: None,
        }
    }

    pub fn metadata(&self) -> &StepMetadata {
        self.metadata.as_deref().unwrap_or(&EMPTY_METADATA)
    }

    pub fn metadata_mut(&mut self) -> &mut StepMetadata {
        self.metadata.get_or_insert_default()
    }

    /// Sets its action or its operation, and its reasoning.
    pub fn set_call(&mut self, call: Call) {
        self.action = call.action;
        self.set_reasoning(call.reasoning.as_deref());
        if let Some(operation) = call.operation {
            self.set_operation(operation);
        }
    }

    /// Makes it an uncounted step that performs `operation`.
    pub fn set_operation(&mut self, operation: Operation) {
        self.is_counted = false;
        self.metadata_mut().operation = Some(operation);
    }

    /// Replaces its reasoning, unless `reasoning` is absent or blank.
    pub fn set_reasoning(&mut self, reasoning: Option<&str>) {
        if let Some(text) = reasoning.map(str::trim).filter(|text| !text.is_empty()) {
            self.metadata_mut().reasoning = Some(text.into());
        }
    }

    /// Sets its external id to `number`, which is also the trace's number for the action.
    pub fn set_numbered_id(&mut self, number: Option<String>) {
        self.metadata_mut().action_number = number.as_ref().and_then(|text| text.parse().ok());
        self.external_id = number;
    }

    /// The controls on the screenshot.
    pub fn elements(&self) -> &[Element] {
        self.metadata().elements.as_deref().unwrap_or_default()
    }

    /// Takes the image's real size, and remembers a claim that it contradicts.
    pub fn set_measured_size(&mut self, size: Size) {
        if let Some(declared) = self.size.replace(size).filter(|declared| *declared != size) {
            self.metadata_mut().declared_size = Some(declared);
        }
    }

    /// Records the size and the orientation that the screenshot's header gives.
    pub fn apply_image_header(&mut self, header: crate::support::ImageHeader) {
        self.set_measured_size(header.size);
        if header.orientation.is_some() {
            self.metadata_mut().exif_rotation = header.orientation;
        }
    }

    /// The last part of the screenshot's path.
    pub fn image_file_name(&self) -> Option<&str> {
        self.image_name.as_deref()?.rsplit('/').next()
    }

    /// What the step was meant to do: the instruction, else the reasoning, else its title.
    pub fn intent(&self) -> Cow<'_, str> {
        let reasoning = self.metadata().reasoning.as_deref().filter(|_| self.instruction.is_none());
        // Reasoning describes the screen first, and ends with its decision.
        let sentences = reasoning.into_iter().flat_map(|text| text.trim().rsplit('\n'));
        let last_sentence = sentences.flat_map(|line| line.rsplit(". ")).next();
        last_sentence.filter(|text| !text.is_empty()).map_or_else(|| self.title(), Cow::Borrowed)
    }

    /// A one-line label: the instruction, else the id, the image name or the action.
    pub fn title(&self) -> Cow<'_, str> {
        // In an episode, ids and image names are mere numbers, and the action says more.
        let is_in_episode = self.origin.episode.is_some();
        let id = if is_in_episode { None } else { self.external_id.as_deref() };
        let mut lines = [self.instruction.as_deref(), id]
            .into_iter()
            .flatten()
            .flat_map(str::lines)
            .map(str::trim);
        let action = || {
            if let Some(operation) = &self.metadata().operation {
                return operation.to_string().into();
            }
            let label = self.action.gesture.label();
            let location = self
                .action
                .primary_point()
                .map(|point| format!(" at {}", format_point(point, 3)))
                .unwrap_or_default();
            format!("{}{}{location}", label[..1].to_uppercase(), &label[1..]).into()
        };
        let image = if is_in_episode { None } else { self.image_file_name() };
        lines.find(|line| !line.is_empty()).or(image).map_or_else(action, Cow::Borrowed)
    }
}
