//! Requests a frame from another thread.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

/// Until it is attached it does nothing, since the first frame is drawn in any case.
#[derive(Clone, Default)]
pub struct Waker(Arc<OnceLock<egui::Context>>);

impl Waker {
    pub fn attach(&self, egui_ctx: &egui::Context) {
        self.0.get_or_init(|| egui_ctx.clone());
    }

    pub fn request_repaint_after(&self, delay: Duration) {
        if let Some(egui_ctx) = self.0.get() {
            egui_ctx.request_repaint_after(delay);
        }
    }
}
