//! The system's file dialogs, awaited off the UI thread.

use std::{
    path::PathBuf,
    sync::mpsc::{self, Receiver, Sender},
    time::Duration,
};

use rfd::{AsyncFileDialog, FileHandle};

use super::{state::PathPurpose, waker::Waker};
use crate::{app::logging, support::runtime};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathKind {
    File,
    Directory,
}

#[derive(Clone, Copy, Debug)]
pub enum DialogPurpose {
    Input(PathPurpose),
    Export,
}

pub enum DialogOutcome {
    Picked(Vec<PathBuf>),
    Cancelled,
    /// The system has no file dialog, as on Linux without a desktop portal or zenity.
    Unavailable,
}

pub struct DialogResult {
    pub purpose: DialogPurpose,
    pub outcome: DialogOutcome,
}

pub struct FileDialogs {
    waker: Waker,
    sender: Sender<DialogResult>,
    receiver: Receiver<DialogResult>,
    open_count: usize,
}

impl FileDialogs {
    pub fn new(waker: Waker) -> Self {
        let (sender, receiver) = mpsc::channel();
        Self { waker, sender, receiver, open_count: 0 }
    }

    pub fn pick_paths(&mut self, purpose: PathPurpose, kind: PathKind) {
        let purpose = DialogPurpose::Input(purpose);
        match kind {
            PathKind::File => self.open(purpose, || AsyncFileDialog::new().pick_files()),
            PathKind::Directory => self.open(purpose, || AsyncFileDialog::new().pick_folders()),
        }
    }

    pub fn pick_export_path(&mut self, file_name: String) {
        self.open(DialogPurpose::Export, || {
            let dialog = AsyncFileDialog::new().set_file_name(file_name).save_file();
            async { dialog.await.map(|file| vec![file]) }
        });
    }

    pub fn try_receive(&mut self) -> Option<DialogResult> {
        let result = self.receiver.try_recv().ok()?;
        self.open_count -= 1;
        Some(result)
    }

    pub fn is_any_open(&self) -> bool {
        self.open_count > 0
    }

    /// `create_dialog` runs on the calling thread, since macOS requires the main thread for it.
    fn open<F>(&mut self, purpose: DialogPurpose, create_dialog: impl FnOnce() -> F)
    where
        F: Future<Output = Option<Vec<FileHandle>>> + Send + 'static,
    {
        // rfd returns `None` both on cancellation and on failure, and logs an error on failure.
        let previous_error_count = logging::count_errors("rfd");
        let dialog = create_dialog();
        let sender = self.sender.clone();
        let waker = self.waker.clone();
        self.open_count += 1;
        runtime::spawn_blocking(move || {
            let outcome = match runtime::block_on(dialog) {
                Some(files) => {
                    DialogOutcome::Picked(files.iter().map(|file| file.path().into()).collect())
                }
                None if logging::count_errors("rfd") > previous_error_count => {
                    DialogOutcome::Unavailable
                }
                None => DialogOutcome::Cancelled,
            };
            if sender.send(DialogResult { purpose, outcome }).is_ok() {
                waker.request_repaint_after(Duration::ZERO);
            }
        });
    }
}
