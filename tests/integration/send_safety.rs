//! Where an input lands, and when it needs confirmation. Uses no device.

use std::{assert_matches, sync::Arc};

use image::{
    DynamicImage, Rgba, RgbaImage,
    codecs::jpeg::JpegEncoder,
    imageops::{self, FilterType},
};
use proptest::prelude::*;
use tapscope::{
    action::Gesture,
    device::{ConfirmationReason, FakeDevice, Input, InputRequest, InputSource, PlanError},
    geometry::{Crop, Point, Size},
    support::{DecodedImage, ImageSource, resize_area},
};

use crate::support::{TestDirectory, create_png, fixture_path};

const SCREEN: Size = Size::new(1080, 2400);
/// The size of drawn screens, which is small so that the tests are quick without optimization.
const DRAWN_SIZE: Size = Size::new(540, 1200);
/// Near the left edge of the button that [`draw_screen`] draws.
const TAP: [f64; 2] = [45.0, 600.0];
const TOUCH_AREA_CHANGED: Result<(), ConfirmationReason> =
    Err(ConfirmationReason::TouchAreaChanged);

struct Theme {
    background: [u8; 3],
    button: [u8; 3],
    text: [u8; 3],
}

const LIGHT: Theme = Theme { background: [250; 3], button: [30, 90, 220], text: [255; 3] };
const DARK: Theme = Theme { background: [18; 3], button: [44; 3], text: [150; 3] };

fn tap([x, y]: [f64; 2]) -> Input {
    Input::press(Gesture::Tap, Point::new(x, y))
}

fn crop(x: u32, y: u32, width: u32, height: u32) -> Option<Crop> {
    Some(Crop { origin: Point::new(x.into(), y.into()), size: Size::new(width, height) })
}

fn plan_tap(point: [f64; 2], source: InputSource, crop: Option<Crop>) -> Result<String, PlanError> {
    let device = FakeDevice::new("fake", Size::new(1, 1));
    Ok(InputRequest::new(tap(point), source, crop).plan_for(&device, SCREEN)?.command())
}

fn fill_rect(image: &mut RgbaImage, [x, y, width, height]: [u32; 4], [red, green, blue]: [u8; 3]) {
    let patch = RgbaImage::from_pixel(width, height, Rgba([red, green, blue, 255]));
    imageops::replace(image, &patch, x.into(), y.into());
}

/// Draws a word in 15 px type, which is 11 sp on a drawn screen.
fn draw_label(image: &mut RgbaImage, label: &str, [x, y]: [i64; 2], [red, green, blue]: [u8; 3]) {
    let mask = image::open(fixture_path(&format!("labels/{label}.png"))).unwrap();
    let mask =
        mask.resize_exact(mask.width() / 2, mask.height() / 2, FilterType::Triangle).into_luma8();
    let text = RgbaImage::from_fn(mask.width(), mask.height(), |x, y| {
        Rgba([red, green, blue, mask[(x, y)][0]])
    });
    imageops::overlay(image, &text, x, y);
}

fn draw_screen(theme: &Theme, label: &str) -> RgbaImage {
    let [red, green, blue] = theme.background;
    let pixels = [red, green, blue, 255].repeat(DRAWN_SIZE.area() as usize);
    let mut image = RgbaImage::from_raw(DRAWN_SIZE.width(), DRAWN_SIZE.height(), pixels).unwrap();
    fill_rect(&mut image, [30, 565, 480, 70], theme.button);
    draw_label(&mut image, label, [246, 590], theme.text);
    image
}

fn draw_marker(image: &mut RgbaImage, [center_x, center_y]: [u32; 2]) {
    for y in center_y - 25..center_y + 25 {
        for x in center_x - 25..center_x + 25 {
            let distance = f64::from(x.abs_diff(center_x)).hypot(y.abs_diff(center_y).into());
            if (20.0..23.0).contains(&distance) {
                image[(x, y)] = Rgba([255, 0, 0, 255]);
            }
        }
    }
}

fn to_decoded(image: &RgbaImage) -> Arc<DecodedImage> {
    let mut decoded = DecodedImage::new(&create_png(1, 1, 0)).unwrap();
    decoded.pixels.clone_from(image);
    Arc::new(decoded)
}

/// Resizes `image` to `width` and compresses it, as a harness does.
fn to_jpeg(image: &RgbaImage, width: u32, filter: FilterType, quality: u8) -> Arc<DecodedImage> {
    let height = width * image.height() / image.width();
    let image = DynamicImage::from(image.clone()).resize_exact(width, height, filter);
    let mut bytes = Vec::new();
    image.write_with_encoder(JpegEncoder::new_with_quality(&mut bytes, quality)).unwrap();
    Arc::new(DecodedImage::new(&bytes).unwrap())
}

/// Checks a tap at `point`, in pixels of `live`.
fn check_tap(
    recorded: Arc<DecodedImage>,
    live: &RgbaImage,
    point: [f64; 2],
) -> Result<(), ConfirmationReason> {
    let scale = f64::from(recorded.pixels.width()) / f64::from(live.width());
    InputRequest::new(
        tap(point.map(|value| value * scale)),
        InputSource::Screenshot(recorded),
        None,
    )
    .check_screen(Some(&to_decoded(live)))
}

fn draw_pillarboxed_screenshot() -> InputSource {
    let mut image = RgbaImage::from_raw(1920, 1080, [0, 0, 0, 255].repeat(1920 * 1080)).unwrap();
    fill_rect(&mut image, [717, 0, 486, 1080], [200; 3]);
    InputSource::Screenshot(to_decoded(&image))
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn crop_never_moves_a_tap_on_a_screenshot_of_the_whole_screen(
        (left, top, scale) in (0..540u32, 0..1200u32, 1..60u32),
        (x, y) in (0..1080u32, 0..2400u32),
    ) {
        let crop = crop(left, top, 9 * scale, 20 * scale);
        let actual = plan_tap([x.into(), y.into()], InputSource::Size(SCREEN), crop);
        prop_assert_eq!(actual, Ok(format!("tap {x} {y}")));
    }
}

#[test]
fn crop_inside_a_bezel_is_the_screen() {
    let source = InputSource::Size(Size::new(800, 1300));
    let actual = plan_tap([370.0, 620.0], source, crop(100, 20, 540, 1200));
    assert_eq!(actual.unwrap(), "tap 540 1200");
}

#[test]
fn area_between_black_bars_is_the_screen_with_or_without_a_crop() {
    let source = draw_pillarboxed_screenshot();
    for crop in [None, crop(717, 0, 486, 1080), crop(717, 540, 243, 540), crop(800, 0, 90, 90)] {
        let actual = plan_tap([960.0, 540.0], source.clone(), crop);
        assert_eq!(actual.unwrap(), "tap 540 1200", "{crop:?}");
    }
}

#[test]
fn crop_of_a_rotated_screen_is_refused() {
    let actual =
        plan_tap([9.0, 9.0], InputSource::Size(SCREEN.transposed()), crop(0, 0, 486, 1080));
    assert_matches!(actual, Err(PlanError::AspectRatioMismatch { .. }));
}

#[test]
fn changed_button_needs_confirmation() {
    let [recorded, live] = ["recorded", "live"].map(|name| {
        ImageSource::file(fixture_path(&format!("changed-button/{name}.png"))).decode().unwrap()
    });
    let actual = check_tap(Arc::new(recorded), &live.pixels, [540.0, 1200.0]);
    assert_eq!(actual, TOUCH_AREA_CHANGED);
}

#[test]
fn small_label_of_a_wide_button_is_compared_at_any_resolution() {
    for (name, theme) in [("light", LIGHT), ("dark", DARK)] {
        let unchanged = draw_screen(&theme, "save");
        for width in [540, 486] {
            let recorded = to_jpeg(&unchanged, width, FilterType::Triangle, 75);
            for (label, expected) in
                [("save", Ok(())), ("send", TOUCH_AREA_CHANGED), ("erase", TOUCH_AREA_CHANGED)]
            {
                let actual = check_tap(recorded.clone(), &draw_screen(&theme, label), TAP);
                assert_eq!(actual, expected, "{name} theme, width {width}, label {label}");
            }
        }
    }
}

#[test]
fn toggle_that_changes_only_color_needs_confirmation() {
    let [recorded, live] = [[90, 90, 90], [40, 100, 170]].map(|color| {
        let mut image = draw_screen(&DARK, "save");
        fill_rect(&mut image, [450, 587, 45, 25], color);
        image
    });
    assert_eq!(check_tap(to_decoded(&recorded), &live, TAP), TOUCH_AREA_CHANGED);
}

#[test]
fn resizing_and_jpeg_noise_need_no_confirmation() {
    for name in ["phone-settings", "phone-shop"] {
        let path = format!("{}/assets/demo/{name}.png", env!("CARGO_MANIFEST_DIR"));
        let screenshot = ImageSource::file(path).decode().unwrap();
        for (screen_size, width, filter, quality) in [
            (DRAWN_SIZE, 540, FilterType::Nearest, 40),
            (SCREEN, 540, FilterType::Nearest, 80),
            (SCREEN, 486, FilterType::Lanczos3, 50),
            (SCREEN, 324, FilterType::Triangle, 70),
        ] {
            let live = resize_area(&screenshot.pixels, screenshot.size().rect(), screen_size);
            let capture = to_decoded(&live);
            let recorded = to_jpeg(&live, width, filter, quality);
            // 12 evenly spaced taps, so that every row is in a touch area.
            let events = (0..12).flat_map(|row| tap([9.0, f64::from(row * width) / 5.4]).events);
            let input = Input { gesture: Gesture::Points, events: events.collect() };
            let request = InputRequest::new(input, InputSource::Screenshot(recorded), None);
            let actual = request.check_screen(Some(&capture));
            assert_eq!(actual, Ok(()), "{name}, width {width}, {filter:?}, quality {quality}");
        }
    }
}

#[test]
fn clock_cursor_and_distant_change_need_no_confirmation() {
    let recorded = to_decoded(&draw_screen(&LIGHT, "save"));
    for (name, rect, point) in [
        ("clock", [30, 12, 45, 20], [45.0, 85.0]),
        ("cursor", [150, 450, 3, 28], [150.0, 465.0]),
        ("distant change", [150, 200, 150, 30], TAP),
    ] {
        let mut live = draw_screen(&LIGHT, "save");
        fill_rect(&mut live, rect, [0, 90, 220]);
        assert_eq!(check_tap(recorded.clone(), &live, point), Ok(()), "{name}");
    }
}

#[test]
fn tap_marker_is_ignored_but_the_label_under_it_is_compared() {
    let mut marked = draw_screen(&LIGHT, "save");
    draw_marker(&mut marked, [270, 600]);
    for recorded in [to_decoded(&marked), to_jpeg(&marked, 486, FilterType::Triangle, 80)] {
        for (label, expected) in [("save", Ok(())), ("erase", TOUCH_AREA_CHANGED)] {
            let actual = check_tap(recorded.clone(), &draw_screen(&LIGHT, label), [270.0, 600.0]);
            assert_eq!(actual, expected, "label {label}, size {}", recorded.size());
        }
    }
}

#[test]
fn red_label_is_not_classified_as_a_tap_marker() {
    let live = draw_screen(&LIGHT, "save");
    let mut recorded = live.clone();
    draw_label(&mut recorded, "erase", [248, 290], [230, 0, 0]);
    assert_eq!(check_tap(to_decoded(&recorded), &live, [270.0, 300.0]), TOUCH_AREA_CHANGED);
}

#[test]
fn end_of_a_drag_is_checked() {
    let input = Input::stroke(Gesture::Drag, [Point::new(45.0, 150.0), TAP.into()], None);
    let source = InputSource::Screenshot(to_decoded(&draw_screen(&LIGHT, "save")));
    let live = to_decoded(&draw_screen(&LIGHT, "erase"));
    assert_eq!(
        InputRequest::new(input, source, None).check_screen(Some(&live)),
        TOUCH_AREA_CHANGED
    );
}

#[test]
fn live_view_click_is_checked_only_around_its_point() {
    let source = InputSource::LiveFrame(to_decoded(&draw_screen(&LIGHT, "save")));
    let request = InputRequest::new(tap(TAP), source, None);
    for (label, expected) in [("save", Ok(())), ("erase", TOUCH_AREA_CHANGED)] {
        let mut live = draw_screen(&LIGHT, label);
        fill_rect(&mut live, [0, 50, 540, 300], [0; 3]);
        assert_eq!(request.check_screen(Some(&to_decoded(&live))), expected, "label {label}");
    }
}

#[test]
fn step_without_a_usable_screenshot_needs_confirmation() {
    let directory = TestDirectory::new();
    let live = to_decoded(&draw_screen(&LIGHT, "save"));
    let check_step = |image| {
        let source = InputSource::Step { size: DRAWN_SIZE, image, markers: Vec::new() };
        InputRequest::new(tap(TAP), source, None).check_screen(Some(&live))
    };
    assert_eq!(check_step(None), Err(ConfirmationReason::MissingScreenshot));
    for path in [directory.path("absent.png"), directory.write("corrupt.png", "not an image")] {
        let actual = check_step(Some(ImageSource::file(path)));
        assert_matches!(actual, Err(ConfirmationReason::UnreadableScreenshot(_)));
    }
}
