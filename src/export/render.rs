//! Annotated images.

use std::{io, sync::LazyLock};

use image::{Pixel, Rgba, RgbaImage, imageops};
use rayon::prelude::*;
use resvg::{tiny_skia, usvg};

use super::{
    FONT, content::select_notable_steps, redaction::PathRedactor, selection::format_step_name, svg,
};
use crate::{
    analysis::{ScoredRun, ScoredStep},
    geometry::Size,
    overlay,
    overlay::{HALO_COLOR, Role, View},
    support::resize_area,
};

// The layout of a contact sheet, in pixels.
const MAX_TILE_COUNT: usize = 24;
const MAX_TILE_SIZE: Size = Size::new(800, 800);
const MAX_ROW_WIDTH: u32 = 2500;
const TILE_MARGIN: u32 = 12;
const CAPTION_HEIGHT: u32 = 28;
const CAPTION_BASELINE_OFFSET: u32 = 8;

/// Replaces a missing screenshot, and shows through a transparent one.
pub const BACKGROUND_COLOR: Rgba<u8> = Rgba([58, 62, 72, 255]);
/// Above this long side, an image is viewed scaled down, so its overlay is scaled up.
const REFERENCE_LENGTH: f64 = 1100.0;
/// An image with a higher aspect ratio is assumed to be scrolled instead of scaled down further.
const MAX_ASPECT_RATIO: f64 = 2.5;

static FONTS: LazyLock<usvg::FontdbResolver> = LazyLock::new(|| {
    usvg::FontdbResolver::new(|| {
        let mut fonts = usvg::fontdb::Database::new();
        fonts.load_font_data(FONT.into());
        fonts
    })
});

/// Renders one step at its screenshot's size, or several as a contact sheet. If they do not all
/// fit, failures take priority.
pub fn render_image(scored_run: &ScoredRun, steps: &[usize]) -> io::Result<RgbaImage> {
    let redactor = PathRedactor::for_run(&scored_run.run);
    match steps {
        [] => Err(io::Error::other("there is no step to draw")),
        [index] => render_step(&scored_run.scored_step(*index), None, &redactor),
        _ if steps.len() <= MAX_TILE_COUNT => render_contact_sheet(scored_run, steps, &redactor),
        _ => {
            let steps = select_notable_steps(scored_run, steps, MAX_TILE_COUNT);
            render_contact_sheet(scored_run, &steps, &redactor)
        }
    }
}

/// Renders step `index`, scaled down to fit `max_size`.
pub fn render_preview(
    scored_run: &ScoredRun,
    index: usize,
    max_size: Size,
) -> io::Result<RgbaImage> {
    let redactor = PathRedactor::for_run(&scored_run.run);
    render_step(&scored_run.scored_step(index), Some(max_size), &redactor)
}

/// `steps` must not be empty.
fn render_contact_sheet(
    scored_run: &ScoredRun,
    steps: &[usize],
    redactor: &PathRedactor,
) -> io::Result<RgbaImage> {
    let tiles: Vec<_> = steps
        .par_iter()
        .map(|index| render_step(&scored_run.scored_step(*index), Some(MAX_TILE_SIZE), redactor))
        .collect::<Result<_, _>>()?;
    let tile_count = tiles.len() as u32;
    let cell_width = tiles.iter().map(RgbaImage::width).fold(0, u32::max) + TILE_MARGIN;
    let cell_height =
        tiles.iter().map(RgbaImage::height).fold(0, u32::max) + CAPTION_HEIGHT + TILE_MARGIN;
    let column_count = (MAX_ROW_WIDTH / cell_width).clamp(1, tile_count);
    let [red, green, blue] = HALO_COLOR;
    let mut sheet = RgbaImage::from_pixel(
        column_count * cell_width + TILE_MARGIN,
        tile_count.div_ceil(column_count) * cell_height,
        Rgba([red, green, blue, 255]),
    );
    let color = svg::format_color(Role::Element.color());
    let style = format!(r#"font-family="Inter" font-size="14" fill="{color}""#);
    let mut captions = String::new();
    for (position, (tile, index)) in (0..).zip(tiles.iter().zip(steps)) {
        let x = TILE_MARGIN + position % column_count * cell_width;
        let y = position / column_count * cell_height + CAPTION_HEIGHT;
        imageops::replace(&mut sheet, tile, x.into(), y.into());
        let caption = format!(
            "{}: {}",
            format_step_name(&scored_run.run, *index),
            scored_run.scores[*index].outcome.label()
        );
        let baseline = y - CAPTION_BASELINE_OFFSET;
        captions += &format!(r#"<text x="{x}" y="{baseline}" {style}>{caption}</text>"#);
    }
    draw_svg(sheet, &captions, 1.0)
}

/// The step's screenshot, scaled down to fit `max_size`, or a blank frame if it has none.
pub fn render_background(
    scored_step: &ScoredStep,
    max_size: Option<Size>,
) -> io::Result<RgbaImage> {
    let frame = overlay::frame_size(scored_step);
    let size = max_size.map_or(frame, |max_size| frame.shrunk_to_fit(max_size));
    let Some(image) = &scored_step.step.image else {
        return Ok(RgbaImage::from_pixel(size.width(), size.height(), BACKGROUND_COLOR));
    };
    let decoded = image
        .decode()
        .map_err(|error| io::Error::other(format!("{}: {error}", image.path().display())))?;
    let mut pixels = if decoded.size() == size {
        decoded.pixels
    } else {
        resize_area(&decoded.pixels, decoded.size().rect(), size)
    };
    for pixel in pixels.pixels_mut().filter(|pixel| pixel[3] < 255) {
        let mut blended = BACKGROUND_COLOR;
        blended.blend(pixel);
        *pixel = Rgba([blended[0], blended[1], blended[2], 255]);
    }
    Ok(pixels)
}

fn render_step(
    scored_step: &ScoredStep,
    max_size: Option<Size>,
    redactor: &PathRedactor,
) -> io::Result<RgbaImage> {
    let pixels = render_background(scored_step, max_size)?;
    let frame = overlay::frame_size(scored_step);
    let width = f64::from(pixels.width());
    let height = f64::from(pixels.height());
    let zoom =
        (width.max(height).min(MAX_ASPECT_RATIO * width.min(height)) / REFERENCE_LENGTH).max(1.0);
    let view = View::from_scale(frame, width / frame.to_f64_array()[0] / zoom);
    draw_svg(pixels, &svg::render_overlay(scored_step, &view, redactor), zoom as f32)
}

fn draw_svg(mut pixels: RgbaImage, elements: &str, zoom: f32) -> io::Result<RgbaImage> {
    let (width, height) = pixels.dimensions();
    let namespace = "http://www.w3.org/2000/svg";
    let document =
        format!(r#"<svg xmlns="{namespace}" width="{width}" height="{height}">{elements}</svg>"#);
    let resolvers = usvg::Resolvers { font: &*FONTS, ..usvg::Resolvers::default() };
    let tree = usvg::Tree::from_str(&document, &usvg::Options::default(), &resolvers)
        .map_err(io::Error::other)?;
    let mut canvas = tiny_skia::PixmapMut::from_bytes(&mut pixels, width, height)
        .ok_or_else(|| io::Error::other("the image is too large to draw on"))?;
    resvg::render(&tree, tiny_skia::Transform::from_scale(zoom, zoom), &mut canvas);
    Ok(pixels)
}
