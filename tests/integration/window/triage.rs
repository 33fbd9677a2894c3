//! The overview, the tree of episodes and the filmstrip.

use egui::{Key, Modifiers};
use egui_kittest::kittest::Queryable;
use tapscope::analysis::Anomaly;

use crate::support::{
    TestDirectory,
    screens::{SCREEN_SIZE, write_episodes},
    window::Window,
};

pub fn open_episodes(directory: &TestDirectory, space: &str) -> Window {
    Window::open(directory, &[&write_episodes(directory, "run", space)])
}

fn inspect_episodes(directory: &TestDirectory) -> Window {
    let mut window = open_episodes(directory, "pixels");
    window.click("Inspect");
    window
}

fn get_selected_goal(window: &Window) -> String {
    window.selected_step().step.origin.episode.as_ref().unwrap().title().into()
}

fn list_goals(window: &Window) -> Vec<&str> {
    window.app().step_list().episodes.iter().map(|listed| listed.summary.episode.title()).collect()
}

#[test]
fn run_of_several_episodes_opens_on_its_overview() {
    let directory = TestDirectory::new();
    let window = open_episodes(&directory, "pixels");
    for text in ["2 of 4 episodes succeeded (50.0%)", "Success by directory", "Plot of all clicks"]
    {
        window.assert_text(text);
    }
}

#[test]
fn run_opens_on_a_screenshot_of_a_failed_episode() {
    let directory = TestDirectory::new();
    let window = open_episodes(&directory, "pixels");
    assert_eq!(get_selected_goal(&window), "Delete the draft");
    assert!(window.selected_step().step.image.is_some());
}

#[test]
fn overview_applies_a_diagnosis_in_one_click() {
    let directory = TestDirectory::new();
    let mut window = open_episodes(&directory, "grid:1000");
    window.click("Apply to");
    let space = window.app().scored_run().group_space(0).space;
    assert_eq!(space.mapping_for(SCREEN_SIZE).unwrap().model_size().map(f64::round), [1000.0; 2]);
    assert_eq!(window.app().scored_run().counts().protocol_failures, 0);
}

#[test]
fn failure_count_of_a_directory_leads_to_its_episodes() {
    let directory = TestDirectory::new();
    let mut window = open_episodes(&directory, "pixels");
    window.click("1 failed");
    assert_eq!(list_goals(&window), ["Add a pivot"]);
    assert_eq!(get_selected_goal(&window), "Add a pivot");
    window.click("Remove the filter: In office");
    assert_eq!(list_goals(&window), ["Delete the draft", "Add a pivot"]);
}

#[test]
fn each_anomaly_count_is_the_length_of_its_list() {
    let directory = TestDirectory::new();
    let mut window = open_episodes(&directory, "grid:1000");
    let counts = window.app().overview().unwrap().anomaly_counts.clone();
    assert!(counts.iter().any(|(anomaly, _)| *anomaly == Anomaly::OutOfBounds), "{counts:?}");
    for (anomaly, count) in counts {
        window.click_each(&["Overview", &format!("{}: {count}", anomaly.label())]);
        assert_eq!(window.app().step_list().steps.len(), count, "{anomaly:?}");
    }
}

#[test]
fn anomaly_counts_are_those_of_the_command_line() {
    let directory = TestDirectory::new();
    let window = open_episodes(&directory, "grid:700");
    let overview = window.app().overview().unwrap();
    let create_json = |summary: &tapscope::analysis::EpisodeSummary| {
        serde_json::json!([summary.episode.name, 5, summary.count_anomalies(&overview.anomalies)])
    };
    let expected: Vec<_> = overview.episodes.iter().map(create_json).collect();
    let json = directory.run("episodes run --json").json();
    let actual: Vec<_> = (json.as_array().unwrap().iter())
        .map(|row| serde_json::json!([row["id"], row["action_count"], row["anomaly_count"]]))
        .collect();
    assert_eq!(actual, expected);
    assert!(overview.anomaly_counts.iter().any(|(anomaly, _)| *anomaly == Anomaly::OnBackground));
}

#[test]
fn dot_of_the_plot_leads_to_its_step() {
    let directory = TestDirectory::new();
    let mut window = open_episodes(&directory, "pixels");
    let dot = window.app().overview().unwrap().plot.as_ref().unwrap().dots[0].clone();
    let plot = window.harness.get_by_label("Plot of all clicks").rect();
    // The frame is centered, with a margin of 4% on each side.
    let scale = plot.height() / 1.08 / SCREEN_SIZE.height() as f32;
    let offset = (dot.point - SCREEN_SIZE.rect().center()).to_f32() * scale;
    window.click_position(plot.center() + egui::vec2(offset.x, offset.y));
    assert_eq!(window.app().selected_index(), Some(dot.step_indices[0]));
    window.assert_text("1 click from the plot");
}

#[test]
fn only_the_selected_episode_is_expanded_and_it_collapses() {
    let directory = TestDirectory::new();
    let mut window = inspect_episodes(&directory);
    assert_eq!(window.app().rows().len(), 4 + 5);
    window.assert_text("Step 4: Type “text 1”");
    window.click("Episode Delete the draft: Failed, 5 actions");
    assert_eq!(window.app().rows().len(), 4);
    window.click("Episode Add a pivot");
    window.assert_text("Step 4: Type “text 2”");
}

#[test]
fn keys_move_between_episodes() {
    let directory = TestDirectory::new();
    let mut window = inspect_episodes(&directory);
    for (key, expected) in [
        (Key::J, "Add a pivot"),
        (Key::J, "Delete the draft"),
        (Key::PageUp, "Archive the mail"),
        (Key::PageDown, "Delete the draft"),
    ] {
        window.press_key(key);
        assert_eq!(get_selected_goal(&window), expected, "after {key:?}");
    }
}

#[test]
fn search_covers_outcome_goal_directory_reasoning_and_action() {
    let directory = TestDirectory::new();
    let mut window = inspect_episodes(&directory);
    for (search, expected) in [
        ("succeeded office", "Rename the sheet"),
        ("PIVOT", "Add a pivot"),
        ("use 16.", "Rename the sheet"),
        ("type “text 0", "Archive the mail"),
    ] {
        window.fill("Search", search);
        assert_eq!(list_goals(&window), [expected], "{search}");
    }
}

#[test]
fn first_action_shows_the_screenshot_after_it_and_its_reasoning() {
    let directory = TestDirectory::new();
    let mut window = inspect_episodes(&directory);
    window.click("Frame 1");
    window.assert_text("This is the screen after it");
    window.assert_text("Reasoning");
}

#[test]
fn filmstrip_scrubs_and_plays_to_the_end_of_the_episode() {
    let directory = TestDirectory::new();
    let mut window = inspect_episodes(&directory);
    let track = window.harness.get_by_label("Position in the episode").rect();
    window.drag_pointer(track.center(), track.left_center());
    assert_eq!(window.app().selected_index(), Some(5));
    window.press_key(Key::Space);
    window.wait_until("the episode ends", |window| window.app().selected_index() == Some(9));
    window.wait_for_text("Play the episode");
}

#[test]
fn two_runs_are_shown_side_by_side_and_compared_by_outcome() {
    let directory = TestDirectory::new();
    let mut window = inspect_episodes(&directory);
    let other = write_episodes(&directory, "other", "grid:500");
    directory.write("other/mail/task-1/result.txt", "1.0");
    window.click_each(&["File", "Compare with…", "Choose the run…"]);
    window.submit("Path", other.to_str().unwrap());
    window.wait_for_text("Screenshot of B: other");
    window.assert_text("Screenshot of A: run");
    window.click("1 episode fixed");
    assert_eq!(list_goals(&window), ["Delete the draft"]);
}

#[test]
fn palette_runs_a_command_and_finds_an_episode() {
    let directory = TestDirectory::new();
    let mut window = open_episodes(&directory, "pixels");
    window.press_shortcut(Modifiers::COMMAND, Key::K);
    window.submit("Command", "rename sheet");
    assert_eq!(get_selected_goal(&window), "Rename the sheet");
    window.press_shortcut(Modifiers::COMMAND, Key::K);
    window.submit("Command", "galle");
    window.assert_text("12 clicks");
}

#[test]
fn recent_run_has_a_summary_and_a_thumbnail() {
    let directory = TestDirectory::new();
    drop(open_episodes(&directory, "pixels"));
    let window = Window::open(&directory, &[]);
    window.assert_text("run, 2 of 4 episodes succeeded");
    let recent = window.app().settings().list_recent_runs().next().unwrap();
    assert_eq!(recent.thumbnail().unwrap().decode().unwrap().size(), SCREEN_SIZE);
}

#[test]
fn stuck_agent_is_an_anomaly_and_its_response_is_found() {
    let directory = TestDirectory::new();
    let actions =
        ["pyautogui.moveTo(9, 9); pyautogui.click(9, 9)"; 2].into_iter().chain(["WAIT"; 4]);
    let create_line = |(number, action): (u32, &str)| {
        let response = (action == "WAIT").then_some("click(failed)");
        serde_json::json!({"step_num": number, "action": action, "response": response, "screenshot_file": "a.png"})
    };
    let path =
        directory.write_lines("a/traj.jsonl", &Vec::from_iter((1..).zip(actions).map(create_line)));
    let mut window = Window::open(&directory, &[&path]);
    let counts = &window.app().overview().unwrap().anomaly_counts;
    assert_eq!(*counts, [(Anomaly::Loop, 2), (Anomaly::Repeated, 1)]);
    window.fill("Search", "click(failed)");
    assert_eq!(window.app().step_list().steps.len(), 4);
}

#[test]
fn export_offers_the_selected_episode_and_all_listed_steps() {
    let directory = TestDirectory::new();
    let mut window = inspect_episodes(&directory);
    window.click_each(&["Episodes", "Failed episodes (2)", "File", "Export…"]);
    window.assert_text("This episode");
    window.assert_text("The 10 listed");
}

#[test]
fn list_shows_the_selected_row_when_it_first_appears() {
    let directory = TestDirectory::new();
    let mut window = Window::open(&directory, &[std::path::Path::new(tapscope::import::DEMO)]);
    window.click("Inspect");
    let is_selected = |node: &egui_kittest::kittest::AccessKitNode| {
        node.toggled() == Some(egui::accesskit::Toggled::True)
            && node.role() == egui::Role::ListBoxOption
            && node.label().is_some_and(|label| label.starts_with("Step "))
    };
    let row = window.harness.get_by(is_selected).rect();
    // The list leaves room for one more row.
    let viewport = window.harness.ctx.content_rect().shrink2(egui::vec2(0.0, row.height()));
    assert!(viewport.contains_rect(row), "{row:?} is outside {viewport:?}");
}
