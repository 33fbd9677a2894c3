//! Synthetic screenshots with controls at known positions.

use image::{Rgba, RgbaImage};
use serde_json::{Value, json};
use tapscope::{
    geometry::{Image, Point, Size, Space},
    support::encode_png,
};

use super::TestDirectory;

pub const SCREEN_SIZE: Size = Size::new(640, 400);
const LABEL_WIDTH: u32 = 48;
const LABEL_HEIGHT: u32 = 12;
const LABEL_COUNT: usize = 12;

/// Draws a word, as vertical strokes, around each of `centers`.
pub fn draw_labels(size: Size, centers: &[Point<Image>]) -> Vec<u8> {
    let mut pixels = RgbaImage::from_pixel(size.width(), size.height(), Rgba([250, 250, 250, 255]));
    for center in centers {
        let left = center.x as u32 - LABEL_WIDTH / 2;
        let top = center.y as u32 - LABEL_HEIGHT / 2;
        for x in (left..left + LABEL_WIDTH).filter(|x| (x - left) % 5 < 3) {
            (top..top + LABEL_HEIGHT).for_each(|y| pixels[(x, y)] = Rgba([20, 20, 20, 255]));
        }
    }
    encode_png(&pixels).unwrap()
}

/// Writes `count` screenshots with random labels, and returns the center of one label on each.
pub fn write_screens(directory: &TestDirectory, count: usize) -> Vec<Point<Image>> {
    let mut rng = fastrand::Rng::with_seed(5);
    let write_screen = |index| {
        let draw_center = |_| {
            let x = rng.u32(LABEL_WIDTH..SCREEN_SIZE.width() - LABEL_WIDTH);
            let y = rng.u32(LABEL_HEIGHT..SCREEN_SIZE.height() - LABEL_HEIGHT);
            Point::new(x.into(), y.into())
        };
        let centers: Vec<_> = (0..LABEL_COUNT).map(draw_center).collect();
        directory.write(&format!("{index}.png"), draw_labels(SCREEN_SIZE, &centers));
        centers[0]
    };
    (0..count).map(write_screen).collect()
}

/// The trace of a model that predicts `clicks` in `space`, with no targets. `extra` gives further
/// keys for each step, from its click.
pub fn create_lines(
    clicks: &[Point<Image>],
    space: &str,
    extra: impl Fn(Point<Image>) -> Value,
) -> Vec<Value> {
    let mapping = space.parse::<Space>().unwrap().mapping_for(SCREEN_SIZE).unwrap();
    let create_line = |(index, click): (usize, &Point<Image>)| {
        let mut line = extra(*click);
        line["image"] = json!(format!("{index}.png"));
        line["point"] = json!(mapping.model_from_image(*click).round());
        line
    };
    clicks.iter().enumerate().map(create_line).collect()
}

/// Writes `t.jsonl`: ten untargeted clicks in `space`, which the trace declares to be pixels.
pub fn write_untargeted_run(directory: &TestDirectory, space: &str) -> Vec<Point<Image>> {
    let clicks = write_screens(directory, 10);
    directory.write_lines("t.jsonl", &create_lines(&clicks, space, |_| json!({"space": "pixels"})));
    clicks
}

/// The outcome and the directory of each episode of [`write_episodes`].
const EPISODES: [(&str, &str, bool); 4] = [
    ("mail", "Archive the mail", true),
    ("mail", "Delete the draft", false),
    ("office", "Add a pivot", false),
    ("office", "Rename the sheet", true),
];
const CLICKS_PER_EPISODE: usize = 3;

/// Writes four OSWorld episodes to the directory `name`, whose clicks are in `space` and were
/// executed as pixels. Each has three clicks, the first with no screenshot, then types and ends.
pub fn write_episodes(directory: &TestDirectory, name: &str, space: &str) -> std::path::PathBuf {
    let screen_count = CLICKS_PER_EPISODE + 2;
    let clicks = write_screens(directory, EPISODES.len() * screen_count + 1);
    let mapping = space.parse::<Space>().unwrap().mapping_for(SCREEN_SIZE).unwrap();
    for (episode_index, (domain, goal, success)) in EPISODES.into_iter().enumerate() {
        let path = format!("{name}/{domain}/task-{episode_index}");
        let create_line = |offset: usize| {
            let screen_index = episode_index * screen_count + offset;
            let point = mapping.model_from_image(clicks[screen_index]).round();
            let action = match offset {
                ..CLICKS_PER_EPISODE => format!("pyautogui.click({}, {})", point.x, point.y),
                CLICKS_PER_EPISODE => format!("pyautogui.typewrite('text {episode_index}')"),
                _ => "DONE".into(),
            };
            let file_name = format!("step_{}.png", offset + 1);
            let next_screen = std::fs::read(directory.path(&format!("{}.png", screen_index + 1)));
            directory.write(&format!("{path}/{file_name}"), next_screen.unwrap());
            let response = format!("I will use control {screen_index}.\n```python\n{action}\n```");
            json!({
                "step_num": offset + 1, "action": action, "response": response,
                "screenshot_file": file_name, "instruction": goal,
            })
        };
        let lines: Vec<_> = (0..screen_count).map(create_line).collect();
        directory.write_lines(&format!("{path}/traj.jsonl"), &lines);
        directory.write(&format!("{path}/result.txt"), if success { "1.0" } else { "0.0" });
    }
    directory.path(name)
}
