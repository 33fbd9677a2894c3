//! The frame loop: handle the application's events, draw the panels, execute their commands.

use std::{path::PathBuf, sync::Arc, time::Duration};

use egui::{ColorImage, ThemePreference, Ui};
use image::RgbaImage;

use super::{
    command::{Command, Field},
    context::PanelContext,
    file_dialog::{DialogOutcome, DialogPurpose, DialogResult, FileDialogs},
    forms::Forms,
    input,
    key_repeat::KeyRepeatDetector,
    layout,
    loader::{self, ImageLoader},
    notifications::NotificationKind,
    state::{Dialog, PathPurpose, Toggle, Tool, View, ViewState, Zoom},
    textures::TextureCache,
    theme,
    waker::Waker,
    widgets,
};
use crate::{
    analysis::EpisodeCounts,
    app::{
        self, AfterSend, Application, CaseChoice, DeviceCommand, DocumentCommand, Edit,
        EpisodeFilter, Event, LiveView, MappingCommand, Navigation, Notice, Observer, TaskKind,
        ThemeChoice, logging, workflow::OpenRequest,
    },
    device::DeviceProvider,
    store::Store,
    support::{ImageSource, redaction},
};

/// A narrower window hides the step list by default, in points.
const MIN_WIDE_WINDOW_WIDTH: f32 = 1200.0;
/// How long each step of a playing episode is shown, in seconds.
const PLAYBACK_INTERVAL: f64 = 0.8;

/// The window's [`eframe::App`].
pub struct App {
    application: Application,
    state: ViewState,
    forms: Forms,
    textures: TextureCache,
    file_dialogs: FileDialogs,
    #[cfg(target_os = "linux")]
    clipboard: Option<super::clipboard::X11Clipboard>,
    key_repeat: KeyRepeatDetector,
    waker: Waker,
    title: String,
}

struct WindowObserver {
    waker: Waker,
    loader: ImageLoader,
}

impl Observer for WindowObserver {
    fn request_poll(&self, delay: Duration) {
        // egui answers a request without a delay with two frames.
        self.waker.request_repaint_after(delay.max(Duration::from_nanos(1)));
    }

    fn preload_image(&self, image: &ImageSource) {
        self.loader.preload(image);
    }

    fn wait_for_preloaded_image(&self) {
        self.loader.wait_for_first_image();
    }
}

impl App {
    /// Starts opening the paths of `request`, if it has any. It needs no window yet.
    pub fn new(
        request: OpenRequest,
        store: Store,
        device_provider: Arc<dyn DeviceProvider>,
    ) -> Self {
        let waker = Waker::default();
        let loader = ImageLoader::new(&waker);
        let observer = WindowObserver { waker: waker.clone(), loader: loader.clone() };
        let mut application = Application::new(store, device_provider, Arc::new(observer));
        if !request.paths.is_empty() {
            application.execute(DocumentCommand::Open(request));
        }
        Self {
            application,
            state: ViewState::default(),
            forms: Forms::default(),
            textures: TextureCache::new(loader),
            file_dialogs: FileDialogs::new(waker.clone()),
            #[cfg(target_os = "linux")]
            clipboard: None,
            key_repeat: KeyRepeatDetector::default(),
            waker,
            title: String::new(),
        }
    }

    /// Takes over the clipboard shortcuts where the toolkit's fail, and returns whether it has.
    pub(super) fn take_over_clipboard(&mut self) -> bool {
        cfg_select! {
            target_os = "linux" => {
                self.clipboard = super::clipboard::X11Clipboard::new(&self.waker);
                self.clipboard.is_some()
            }
            _ => false,
        }
    }

    /// Connects the application to its window.
    pub fn attach(self, egui_ctx: &egui::Context) -> Self {
        theme::install(egui_ctx);
        self.waker.attach(egui_ctx);
        self
    }

    pub fn application(&self) -> &Application {
        &self.application
    }

    /// Whether background work is running that will change what is shown.
    pub fn is_busy(&self) -> bool {
        self.application.is_busy()
            || self.textures.loader().is_busy()
            || self.file_dialogs.is_any_open()
    }

    /// Executes `commands`, then brings the events and analyses up to date.
    fn update(&mut self, commands: Vec<Command>, egui_ctx: &egui::Context) {
        for command in commands {
            if !(self.key_repeat.has_repeat() && command.requires_fresh_press()) {
                self.execute(command, egui_ctx);
            }
        }
        self.select_automatic_view();
        self.advance_playback(egui_ctx);
        self.synchronize_live_view();
        let is_confirming = self.application.devices().pending_confirmation().is_some();
        self.synchronize_dialog(
            &Dialog::ConfirmSend,
            is_confirming,
            DeviceCommand::DiscardSend.into(),
        );
        let is_mapping = self.application.mapping_editor().is_some();
        self.synchronize_dialog(&Dialog::Mapping, is_mapping, MappingCommand::Cancel.into());
        let mut request = self.state.to_analysis_request(&self.forms.query);
        request.defers_background_work = self.textures.loader().is_loading_first_image();
        self.application.request_analyses(&request);
    }

    fn execute(&mut self, command: Command, egui_ctx: &egui::Context) {
        if !matches!(command, Command::App(app::Command::Settings(_))) {
            self.state.is_view_automatic = false;
        }
        match command {
            Command::App(command) => {
                match command {
                    app::Command::Navigate(_) => self.state.next_frame_time = None,
                    app::Command::Device(DeviceCommand::Search) => {
                        self.state.send_controls_choice = Some(true)
                    }
                    app::Command::Device(DeviceCommand::Replay(_)) => {
                        self.state.next_frame_time = None;
                        self.state.enable(Toggle::LiveScreen)
                    }
                    _ => {}
                }
                self.application.execute(command);
            }
            Command::ToggleStepList => {
                self.state.step_list_choice = Some(!self.state.shows_step_list())
            }
            Command::TogglePlayback => self.toggle_playback(egui_ctx),
            Command::ShowSendControls(is_shown) => self.state.send_controls_choice = Some(is_shown),
            Command::ShowSteps(query) => {
                self.forms.query = query;
                self.state.step_list_choice = Some(true);
                self.show_view(View::Inspect);
                self.application.execute(Navigation::FirstMatch);
            }
            Command::Label(judgment) => {
                self.application.execute(Edit::SetLabel(judgment));
                if self.state.view == View::Gallery && judgment.is_some() {
                    self.application.execute(Navigation::Clicks(1));
                }
            }
            Command::MoveRows(offset) => {
                let column_count = self.forms.gallery.column_count.cast_signed();
                self.application.execute(Navigation::Clicks(offset * column_count));
            }
            Command::Browse(purpose, kind) => self.file_dialogs.pick_paths(purpose, kind),
            Command::BrowseExport(file_name) => self.file_dialogs.pick_export_path(file_name),
            Command::UsePaths(purpose, paths) => self.use_paths(purpose, paths),
            Command::DropPaths(paths) => self.use_paths(self.infer_drop_purpose(&paths), paths),
            Command::PasteImage(image) => self.paste_image(&image),
            Command::ShowView(view) => self.show_view(view),
            Command::ShowEndpointTab(tab) => self.state.endpoint_tab = tab,
            Command::OpenDialog(dialog) => self.state.set_dialog(Some(dialog)),
            Command::CloseDialog => self.state.set_dialog(None),
            Command::SelectTool(tool) => self.state.tool = tool,
            Command::Toggle(toggle) => self.state.toggle(toggle),
            Command::ToggleFollowLatest => {
                let follows_latest = self.application.follows_latest();
                self.application.execute(DocumentCommand::FollowLatest(!follows_latest));
            }
            Command::Zoom(zoom) => self.state.request_zoom(zoom),
            Command::Focus(field) => {
                if !field.is_shown_in(self.state.view) {
                    self.show_view(View::Inspect);
                }
                match field {
                    Field::Search => self.state.step_list_choice = Some(true),
                    Field::Response | Field::Target => self.state.enable(Toggle::SidePanel),
                    Field::CoordScale => {}
                }
                egui_ctx.memory_mut(|memory| memory.request_focus(widgets::field_id(field.name())));
            }
            Command::SendReviewedStep => self.send_reviewed_step(),
            Command::CopyText { text, description } => self.copy_text(&text, description, egui_ctx),
            Command::CopyLog => self.copy_text(&logging::read_log(), "the log", egui_ctx),
            Command::DismissNotification(index) => self.state.notifications.dismiss(index),
            Command::Escape => self.escape(egui_ctx),
        }
    }

    fn handle_event(&mut self, event: Event, egui_ctx: &egui::Context) {
        let notifications = &mut self.state.notifications;
        match event {
            Event::Notice(notice) => notifications.show_info(notice),
            Event::Error(error) => notifications.show_error(format_args!("{error:#}")),
            Event::SaveFailed(diagnostic) => notifications.show_save_error(diagnostic),
            Event::SaveRecovered => {
                notifications.dismiss_all(NotificationKind::SaveError);
                notifications.show_info("All annotations are saved now");
            }
            Event::RunOpened if self.state.view != View::Calibrate => {
                self.show_view(View::Inspect);
                self.state.is_view_automatic = true;
            }
            Event::ScreenshotAdded
                if matches!(self.state.view, View::Device | View::Overview | View::Gallery) =>
            {
                self.show_view(View::Inspect)
            }
            Event::RunOpened | Event::ScreenshotAdded => {}
            Event::RunClosed => {
                // These name the previous run's directories and steps.
                self.forms.query.directory = None;
                self.forms.query.steps = None;
                self.forms.query.episodes = EpisodeFilter::All;
                self.state.next_frame_time = None;
                self.state.tool = self.state.view.default_tool();
                self.state.request_zoom(Zoom::Fit);
            }
            Event::FilesChanged(paths) => self.textures.invalidate(&paths),
            Event::BoxFormatRequired { example } => {
                self.state.set_dialog(Some(Dialog::BoxFormat { example }))
            }
            Event::MappingEditorOpened => self.state.set_dialog(Some(Dialog::Mapping)),
            Event::ConfirmationRequired => {
                self.state.set_dialog(Some(Dialog::ConfirmSend));
            }
            Event::ResponseAdded => self.state.tool = Tool::TargetPoint,
            Event::ThemeChanged => egui_ctx.set_theme(match self.application.settings().theme {
                ThemeChoice::System => ThemePreference::System,
                ThemeChoice::Light => ThemePreference::Light,
                ThemeChoice::Dark => ThemePreference::Dark,
            }),
            Event::ImageRendered(pixels) => {
                egui_ctx.copy_image(loader::to_color_image(&pixels));
                notifications.show_info("Copied the annotated image");
            }
            Event::SummaryFormatted(summary) => self.copy_text(&summary, "the summary", egui_ctx),
        }
    }

    fn handle_dialog_result(&mut self, result: DialogResult) {
        match (result.purpose, result.outcome) {
            (_, DialogOutcome::Cancelled) => {}
            (DialogPurpose::Input(purpose), DialogOutcome::Picked(paths)) => {
                self.use_paths(purpose, paths)
            }
            (DialogPurpose::Input(purpose), DialogOutcome::Unavailable) => {
                self.state
                    .notifications
                    .show_info("No file dialog could open here, so type the path");
                self.state.set_dialog(Some(Dialog::Path(purpose)));
            }
            (DialogPurpose::Export, DialogOutcome::Picked(mut paths)) => {
                self.state.export_path = paths.pop()
            }
            (DialogPurpose::Export, DialogOutcome::Unavailable) => {
                self.state
                    .notifications
                    .show_error("no file dialog could open; type the path instead");
            }
        }
    }

    /// Keeps `dialog` and the application's state that it shows from outliving each other.
    /// `cancel_command` discards that state.
    fn synchronize_dialog(
        &mut self,
        dialog: &Dialog,
        is_pending: bool,
        cancel_command: app::Command,
    ) {
        let is_shown = self.state.dialog() == Some(dialog);
        if is_shown && !is_pending {
            self.state.set_dialog(None);
        } else if is_pending && !is_shown && !self.application.has_events() {
            self.application.execute(cancel_command);
        }
    }

    /// A run of several episodes opens on its overview.
    fn select_automatic_view(&mut self) {
        if self.state.is_view_automatic {
            let has_several =
                EpisodeCounts::from_run(&self.application.scored_run().run).total() > 1;
            if has_several {
                self.show_view(View::Overview);
            }
            self.state.is_view_automatic =
                !has_several && self.application.find_task(TaskKind::Open).is_some();
        }
    }

    /// The steps of the selected episode that follow the selected one.
    fn list_remaining_steps(&self) -> Option<std::ops::Range<usize>> {
        let index = self.application.selected_index()?;
        Some(index + 1..self.application.scored_run().run.find_episode(index)?.step_range.end)
    }

    fn toggle_playback(&mut self, egui_ctx: &egui::Context) {
        let run = &self.application.scored_run().run;
        let span = self.application.selected_index().and_then(|index| run.find_episode(index));
        let Some(first_index) = span.map(|span| span.step_range.start) else { return };
        if self.state.next_frame_time.take().is_some() {
            return;
        }
        self.show_view(View::Inspect);
        if self.list_remaining_steps().is_some_and(|steps| steps.is_empty()) {
            self.application.execute(Navigation::Step(first_index));
        }
        self.state.next_frame_time = Some(egui_ctx.time() + PLAYBACK_INTERVAL);
    }

    fn advance_playback(&mut self, egui_ctx: &egui::Context) {
        let Some(due_time) = self.state.next_frame_time else { return };
        let now = egui_ctx.time();
        match self.list_remaining_steps().and_then(|mut steps| steps.next()) {
            None => self.state.next_frame_time = None,
            Some(index) if now >= due_time => {
                self.application.execute(Navigation::Step(index));
                self.state.next_frame_time = Some(now + PLAYBACK_INTERVAL);
            }
            Some(_) => egui_ctx.request_repaint_after_secs((due_time - now) as f32),
        }
    }

    fn show_view(&mut self, view: View) {
        if view != self.state.view {
            self.state.next_frame_time = None;
            self.state.view = view;
            self.state.tool = view.default_tool();
            self.synchronize_live_view();
        }
    }

    fn synchronize_live_view(&mut self) {
        let (live_view, command) = if self.state.view == View::Device {
            (LiveView::Alone, DeviceCommand::ShowLiveView)
        } else if self.state.shows_live_beside_step(&self.application) {
            (LiveView::BesideStep, DeviceCommand::ShowLiveBesideStep)
        } else {
            (LiveView::Hidden, DeviceCommand::HideLiveView)
        };
        if self.application.devices().live_view() != live_view {
            self.application.execute(command);
        }
    }

    fn use_paths(&mut self, purpose: PathPurpose, paths: Vec<PathBuf>) {
        self.state.set_dialog(None);
        self.application.execute(match purpose {
            PathPurpose::Open => DocumentCommand::Open(OpenRequest::from_paths(paths)),
            PathPurpose::Join => DocumentCommand::Join(paths),
            PathPurpose::Compare => DocumentCommand::CompareWithPaths(paths),
        });
    }

    fn infer_drop_purpose(&self, paths: &[PathBuf]) -> PathPurpose {
        let is_element_dump =
            |path: &PathBuf| path.extension().is_some_and(|extension| extension == "xml");
        let has_step = self.application.selected_index().is_some();
        match self.state.dialog() {
            Some(Dialog::Path(purpose)) => *purpose,
            _ if has_step && paths.iter().all(is_element_dump) => PathPurpose::Join,
            _ => PathPurpose::Open,
        }
    }

    fn paste_image(&mut self, image: &ColorImage) {
        let [width, height] = image.resolution().map(|side| side as u32);
        let bytes = image.pixels().iter().flat_map(egui::Color32::to_srgba_unmultiplied).collect();
        if let Some(pixels) = RgbaImage::from_raw(width, height, bytes) {
            self.add_screenshot(pixels);
        }
    }

    fn add_screenshot(&mut self, pixels: RgbaImage) {
        // Calibration collects several screenshots for one case.
        let case =
            if self.state.view == View::Calibrate { CaseChoice::Selected } else { CaseChoice::New };
        self.application.execute(DocumentCommand::AddScreenshot(Arc::new(pixels), case));
    }

    fn send_reviewed_step(&mut self) {
        if self.state.shows_send_controls(&self.application) {
            self.application.execute(DeviceCommand::SendStep(AfterSend::Stay));
        } else {
            self.state.send_controls_choice = Some(true);
            self.state.enable(Toggle::SidePanel);
            self.show_view(View::Inspect);
            self.application.execute(DeviceCommand::Search);
            self.state.notifications.show_info(Notice::SendNotReviewed);
        }
    }

    fn copy_text(&mut self, text: &str, description: &str, egui_ctx: &egui::Context) {
        egui_ctx.copy_text(redaction::redact(text).into_owned());
        self.state.notifications.show_info(format_args!("Copied {description}"));
    }

    fn escape(&mut self, egui_ctx: &egui::Context) {
        let was_armed = self.application.devices().is_armed();
        self.application.execute(DeviceCommand::Disarm);
        self.application.execute(DeviceCommand::CancelReplay);
        if self.state.dialog().is_none() && !egui_ctx.text_edit_focused() {
            self.state.tool = Tool::Pan;
            if !was_armed {
                self.state.notifications.dismiss_all(NotificationKind::Error);
            }
        }
    }

    fn receive_background_results(&mut self, egui_ctx: &egui::Context) {
        for event in self.application.poll() {
            self.handle_event(event, egui_ctx);
        }
        while let Some(result) = self.file_dialogs.try_receive() {
            self.handle_dialog_result(result);
        }
        #[cfg(target_os = "linux")]
        match self.clipboard.as_ref().and_then(|clipboard| clipboard.try_receive(egui_ctx)) {
            Some(Ok(pixels)) if self.state.dialog().is_none() => self.add_screenshot(pixels),
            Some(Err(error)) => self
                .state
                .notifications
                .show_error(format_args!("cannot paste the image: {error:#}")),
            _ => {}
        }
        self.state.notifications.remove_expired();
    }

    fn update_title(&mut self, egui_ctx: &egui::Context) {
        let run = &self.application.scored_run().run;
        let title = if run.roots.is_empty() {
            "tapscope".into()
        } else {
            format!("{} – tapscope", run.name())
        };
        if title != self.title {
            egui_ctx.send_viewport_cmd(egui::ViewportCommand::Title(title.clone()));
            self.title = title;
        }
    }
}

impl eframe::App for App {
    fn ui(&mut self, ui: &mut Ui, _: &mut eframe::Frame) {
        let egui_ctx = &ui.ctx().clone();
        egui_ctx.input(|input| self.key_repeat.update(input));
        self.state.is_narrow = egui_ctx.content_rect().width() < MIN_WIDE_WINDOW_WIDTH;
        self.receive_background_results(egui_ctx);
        if !egui_ctx.text_edit_focused() && !egui_ctx.input(|input| input.pointer.any_down()) {
            self.application.execute(Edit::EndGesture);
        }
        // Shortcuts are executed before drawing, so that their effect shows in the same frame.
        self.update(input::read_commands(egui_ctx, &self.application, &self.state), egui_ctx);
        self.textures.receive(egui_ctx);
        self.forms.begin_frame(&self.application);

        let mut commands = Vec::new();
        let mut ctx = PanelContext {
            app: &self.application,
            state: &self.state,
            forms: &mut self.forms,
            textures: &mut self.textures,
            tokens: theme::tokens(ui),
            commands: &mut commands,
        };
        layout::window_ui(ui, &mut ctx);

        self.textures.submit_requests();
        let has_preview_changed = self.forms.end_frame();
        let has_query_changed = *self.application.query() != self.forms.query;
        let has_commands = !commands.is_empty();
        self.update(commands, egui_ctx);
        if has_commands || has_preview_changed || has_query_changed || self.application.has_events()
        {
            egui_ctx.request_repaint();
        }
        self.update_title(egui_ctx);
    }

    #[cfg(target_os = "linux")]
    fn raw_input_hook(&mut self, egui_ctx: &egui::Context, input: &mut egui::RawInput) {
        if let Some(clipboard) = &self.clipboard {
            clipboard.translate_shortcuts(egui_ctx, input);
        }
    }

    // Panels paint no background: without a GPU, each full-size fill costs milliseconds.
    fn clear_color(&self, visuals: &egui::Visuals) -> [f32; 4] {
        visuals.panel_fill.to_normalized_gamma_f32()
    }

    fn on_exit(&mut self, _: Option<&eframe::glow::Context>) {
        self.application.shut_down();
    }
}
