//! Comparing episodes by outcome.

use proptest::prelude::*;
use serde_json::{Value, json};
use tapscope::app::workflow::{ComparisonSide, RunComparison};

use crate::support::{TestDirectory, score_path};

/// A one-step episode. Its instruction is `path`, so steps of different paths do not match.
fn make_episode(id: &str, goal: &str, success: impl Into<Value>, path: &str) -> Value {
    json!({
        "episode": id, "goal": goal, "success": success.into(), "instruction": path,
        "size": [100, 100], "space": "pixels", "point": [5, 5],
    })
}

fn write_runs(steps_a: &[Value], steps_b: &[Value]) -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write_lines("a.jsonl", steps_a);
    directory.write_lines("b.jsonl", steps_b);
    directory
}

fn compare_steps(steps_a: &[Value], steps_b: &[Value]) -> RunComparison {
    let directory = TestDirectory::new();
    let [a, b] = [("a.jsonl", steps_a), ("b.jsonl", steps_b)].map(|(name, steps)| {
        ComparisonSide::from_run(score_path(directory.write_lines(name, steps)))
    });
    RunComparison::new(a, b)
}

/// The numbers of matched, fixed, broken and ambiguous episodes.
fn count_episodes(directory: &TestDirectory, arguments: &str) -> [u64; 4] {
    let result = directory.run(&format!("compare {arguments} --json")).json();
    ["matched", "fixed", "broken", "ambiguous"].map(|key| result["episodes"][key].as_u64().unwrap())
}

#[test]
fn episodes_match_by_id_in_any_order() {
    let directory = write_runs(
        &[make_episode("x", "Save", true, "a"), make_episode("y", "Print", false, "a")],
        &[make_episode("y", "Print it", true, "b"), make_episode("x", "Save it", false, "b")],
    );
    assert_eq!(count_episodes(&directory, "a.jsonl b.jsonl"), [2, 1, 1, 0]);
    let output = directory.run("compare a.jsonl b.jsonl");
    assert_eq!(output.status, 0, "{}", output.stderr);
    assert!(output.stdout.contains("Broken episodes"), "{}", output.stdout);
}

#[test]
fn episodes_with_new_ids_match_by_goal() {
    let directory = write_runs(
        &[make_episode("x", "Save", false, "a")],
        &[make_episode("z", "Save", true, "b")],
    );
    assert_eq!(count_episodes(&directory, "a.jsonl b.jsonl"), [1, 1, 0, 0]);
}

#[test]
fn renumbered_episodes_match_by_goal() {
    let directory = write_runs(
        &[make_episode("run-1", "Save", true, "a"), make_episode("run-2", "Print", false, "a")],
        &[make_episode("run-1", "Print", false, "b"), make_episode("run-2", "Save", true, "b")],
    );
    assert_eq!(count_episodes(&directory, "a.jsonl b.jsonl"), [2, 0, 0, 0]);
}

#[test]
fn equal_numbers_with_different_goals_do_not_match() {
    let directory = write_runs(
        &[make_episode("1", "Save", true, "a")],
        &[make_episode("1", "Print", true, "b")],
    );
    assert_eq!(directory.run("compare a.jsonl b.jsonl").status, 1);
}

#[test]
fn directory_separates_episodes_with_one_id() {
    let directory = TestDirectory::new();
    for (path, success) in
        [("a/mail", true), ("a/maps", false), ("b/new/mail", false), ("b/new/maps", true)]
    {
        directory
            .write_lines(&format!("{path}/trace.jsonl"), &[make_episode("x", "Go", success, path)]);
    }
    assert_eq!(count_episodes(&directory, "a b"), [2, 1, 1, 0]);
}

#[test]
fn episodes_that_share_a_goal_are_reported_as_ambiguous() {
    let directory = write_runs(
        &[make_episode("p", "Save", true, "a"), make_episode("q", "Save", false, "a")],
        &[make_episode("r", "Save", false, "b"), make_episode("s", "Save", true, "b")],
    );
    assert_eq!(count_episodes(&directory, "a.jsonl b.jsonl"), [2, 0, 0, 2]);
    let stdout = directory.run("compare a.jsonl b.jsonl").stdout;
    assert!(stdout.contains("Ambiguous: 2 of 2 matched episodes"), "{stdout}");
}

#[test]
fn variants_of_one_run_compare_their_own_episodes() {
    let steps = [("old", false), ("new", true), ("other", false)].map(|(variant, success)| {
        let mut step = make_episode("x", "Save", success, variant);
        step["variant"] = variant.into();
        step
    });
    let directory = write_runs(&steps, &[]);
    assert_eq!(count_episodes(&directory, "a.jsonl --variant-a old --variant-b new"), [1, 1, 0, 0]);
}

#[test]
fn another_path_to_the_same_outcome_passes_the_gate() {
    let directory = write_runs(
        &[make_episode("x", "Save", true, "a")],
        &[make_episode("x", "Save", true, "b")],
    );
    let output = directory.run("compare a.jsonl b.jsonl --fail-on-regression");
    assert_eq!(output.status, 0, "{}", output.stderr);
}

#[test]
fn lost_success_fails_the_gate() {
    for success in [json!(false), Value::Null] {
        write_runs(
            &[make_episode("x", "Save", true, "a")],
            &[make_episode("x", "Save", success, "a")],
        )
        .run("compare a.jsonl b.jsonl --fail-on-regression")
        .assert_failure(1, "1 episode broken");
    }
}

#[test]
fn missing_episode_fails_the_gate() {
    let steps = [make_episode("x", "Save", true, "a"), make_episode("y", "Print", false, "a")];
    write_runs(&steps, &steps[..1])
        .run("compare a.jsonl b.jsonl --fail-on-regression")
        .assert_failure(1, "1 episode missing from B");
}

#[test]
fn missing_step_of_an_episode_with_no_outcome_fails_the_gate() {
    let steps = ["open", "save"].map(|path| make_episode("x", "Save", Value::Null, path));
    write_runs(&steps, &steps[..1])
        .run("compare a.jsonl b.jsonl --fail-on-regression")
        .assert_failure(1, "1 step missing from B");
}

#[test]
fn step_leads_to_its_pair_of_episodes() {
    let steps_a =
        [("x", "a"), ("y", "a"), ("y", "b")].map(|(id, path)| make_episode(id, id, true, path));
    let comparison = compare_steps(&steps_a, &[make_episode("y", "y", false, "c")]);
    assert_eq!(comparison.find_episode_pair(0), None);
    assert_eq!(comparison.find_episode_pair(2).unwrap().step_ranges, [1..3, 0..1]);
}

proptest! {
    #![proptest_config(crate::seeded(24))]

    #[test]
    fn net_change_equals_the_change_in_successes(
        episodes in prop::collection::vec((0..3_u8, any::<bool>(), any::<bool>()), 1..8),
    ) {
        let mut steps_a = Vec::new();
        let mut steps_b = Vec::new();
        let mut expected = 0;
        for (index, (goal, success_a, success_b)) in episodes.iter().enumerate() {
            let goal = format!("Goal {goal}");
            steps_a.push(make_episode(&format!("a{index}"), &goal, *success_a, "a"));
            steps_b.insert(0, make_episode(&format!("b{index}"), &goal, *success_b, "b"));
            expected += isize::from(*success_b) - isize::from(*success_a);
        }
        let actual = compare_steps(&steps_a, &steps_b).comparison.episodes;
        prop_assert_eq!(actual.matched, episodes.len());
        prop_assert_eq!(actual.fixed as isize - actual.broken as isize, expected);
    }
}
