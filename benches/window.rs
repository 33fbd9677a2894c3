//! Times the window's work on a run, with no display: `cargo bench --bench window -- RUN`.
//!
//! Each metric runs from the input until no work is left, and leaves out painting.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use egui::{Event, Key, Modifiers};
use egui_kittest::kittest::Queryable;

#[path = "../tests/support/mod.rs"]
mod support;

use support::{TestDirectory, window::Window};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const FRAME_INTERVAL: Duration = Duration::from_millis(4);

/// Prints the median of five times that `act` takes, each after `prepare`, and the longest frame.
fn time(window: &mut Window, name: &str, prepare: fn(&mut Window), act: impl Fn(&mut Window)) {
    let mut longest_frame = Duration::ZERO;
    let mut run_frame = |window: &mut Window| {
        let started = Instant::now();
        window.harness.step();
        longest_frame = longest_frame.max(started.elapsed());
    };
    let mut times = [0.0; 5].map(|_| {
        prepare(window);
        let started = Instant::now();
        act(window);
        run_frame(window);
        while window.is_busy() {
            std::thread::sleep(FRAME_INTERVAL);
            run_frame(window);
        }
        started.elapsed().as_secs_f64() * 1000.0
    });
    times.sort_by(f64::total_cmp);
    println!("{name}\t{:.0} ({:.0})", times[2], longest_frame.as_secs_f64() * 1000.0);
}

fn fling(window: &mut Window) {
    window.harness.event(Event::MouseWheel {
        unit: egui::MouseWheelUnit::Point,
        phase: egui::TouchPhase::Move,
        delta: egui::vec2(0.0, -3000.0),
        source: egui::MouseWheelSource::Wheel,
        modifiers: Modifiers::NONE,
    });
    // The content moves in the frames after the wheel does.
    window.harness.run_steps(3);
}

fn main() {
    let run = std::env::args()
        .skip(1)
        .find(|word| word != "--bench")
        .unwrap_or(tapscope::import::DEMO.into());
    let data_directory = TestDirectory::new();
    let window = &mut Window::open(&data_directory, &[Path::new(&run)]);
    window.click("Inspect");
    let click = |label: &'static str| {
        move |window: &mut Window| {
            window
                .harness
                .get_all_by_label_contains(label)
                .next_back()
                .expect(label)
                .click_accesskit()
        }
    };
    let typed = |text: &'static str| {
        move |window: &mut Window| window.harness.event(Event::Text(text.into()))
    };

    time(window, "lay out a frame", |_| {}, |_| {});
    let over_the_list =
        |window: &mut Window| window.send_event(Event::PointerMoved(egui::pos2(100.0, 500.0)));
    time(window, "fling the list: every thumbnail", over_the_list, fling);
    time(
        window,
        "change the space: rescore",
        |_| {},
        |window| {
            let scored_run = window.app().scored_run();
            std::hint::black_box(scored_run.rescored(
                scored_run.annotations.clone(),
                Some(tapscope::geometry::Space::grid(1024.0)),
            ));
        },
    );
    time(
        window,
        "change the space: rescore, list and diagnose",
        |window| window.fill("coord_scale", "102"),
        typed("4"),
    );
    window.submit("coord_scale", "1000");
    time(window, "search", |window| window.fill("Search", " "), typed("batt"));
    window.submit("Search", " ");
    let unfiltered = |window: &mut Window| {
        window.press_key(Key::Escape);
        window.click_each(&["Filter", "All steps", "Filter"]);
    };
    time(window, "filter", unfiltered, click("Anomalies"));
    window.click("All steps");
    time(window, "sort by error", |_| {}, click("Sort by error"));
    window.click("Gallery");
    let over_the_gallery =
        |window: &mut Window| window.send_event(Event::PointerMoved(egui::pos2(800.0, 500.0)));
    time(window, "fling the gallery: every crop", over_the_gallery, fling);
    let relabel = |window: &mut Window| {
        window.click("Inspect");
        window.press_key(Key::ArrowRight);
        window.press_key(Key::X);
    };
    time(window, "overview", relabel, click("Overview"));
    let inspect = |window: &mut Window| {
        window.press_shortcut(Modifiers::COMMAND, Key::Num1);
        window.submit("Note", &format!("{:?}", Instant::now()));
        window.press_key(Key::Escape);
    };
    time(window, "calibrate and plot", inspect, click("Calibrate"));
    let closed = |window: &mut Window| {
        window.press_key(Key::Escape);
        window.submit("coord_scale", &fastrand::u32(990..1010).to_string());
    };
    time(window, "run metrics", closed, |window| window.harness.key_press(Key::U));
}
