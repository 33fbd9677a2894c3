//! Lower bound for the window benchmarks: a bare eframe window that prefetches the next image.
//!
//! `benches/run` runs it as `floor DIRECTORY`, on a run written by `make_run.py`.

use std::{
    env,
    path::{Path, PathBuf},
    thread::{self, JoinHandle},
};

use eframe::egui::{self, ColorImage, TextureHandle};

struct BareViewer {
    run_directory: PathBuf,
    next_index: usize,
    decoder: Option<JoinHandle<ColorImage>>,
    texture: Option<TextureHandle>,
}

fn spawn_decoder(run_directory: &Path, index: usize) -> JoinHandle<ColorImage> {
    let path = run_directory.join(format!("{index:06}.png"));
    thread::spawn(move || {
        let image = image::open(&path)
            .unwrap_or_else(|error| panic!("cannot decode {}: {error}", path.display()))
            .into_rgba8();
        let size = [image.width() as usize, image.height() as usize];
        ColorImage::from_rgba_premultiplied(size, &image)
    })
}

impl BareViewer {
    fn show_next_image(&mut self, context: &egui::Context) {
        let decoder = self.decoder.take().expect("a decoder is always pending");
        let image = decoder.join().expect("the decoder thread panicked");
        self.texture = Some(context.load_texture("step", image, Default::default()));
        self.next_index += 1;
        self.decoder = Some(spawn_decoder(&self.run_directory, self.next_index));
    }
}

impl eframe::App for BareViewer {
    fn ui(&mut self, ui: &mut egui::Ui, _: &mut eframe::Frame) {
        if self.texture.is_none() || ui.input(|input| input.key_pressed(egui::Key::ArrowRight)) {
            self.show_next_image(ui.ctx());
        }
        if let Some(texture) = &self.texture {
            egui::CentralPanel::default()
                .show(ui, |ui| ui.add(egui::Image::new(texture).shrink_to_fit()));
        }
    }
}

fn main() -> eframe::Result {
    let run_directory = PathBuf::from(env::args().nth(1).expect("usage: floor DIRECTORY"));
    let decoder = Some(spawn_decoder(&run_directory, 0));
    let viewer = BareViewer { run_directory, next_index: 0, decoder, texture: None };
    let options = eframe::NativeOptions {
        renderer: eframe::Renderer::Glow,
        viewport: egui::ViewportBuilder::default().with_inner_size([1440.0, 900.0]),
        ..Default::default()
    };
    eframe::run_native("floor", options, Box::new(|_| Ok(Box::new(viewer))))
}
