//! What a screen reader gets from the window.

use egui::{Key, accesskit::Role};
use egui_kittest::kittest::{NodeT, Queryable};

use super::open_grounding_run;
use crate::support::TestDirectory;

const CONTROL_ROLES: [Role; 8] = [
    Role::Button,
    Role::CheckBox,
    Role::RadioButton,
    Role::ComboBox,
    Role::SpinButton,
    Role::TextInput,
    Role::MultilineTextInput,
    Role::PasswordInput,
];
/// The clicks that open each view or dialog, starting from the previous one.
const CLICK_SEQUENCES: [&[&str]; 13] = [
    &["Other explanations"],
    &["Coordinate space:"],
    &["Coordinate space:", "Offset, crop, rotation and more…", "Use a crop"],
    &["File", "Export…"],
    &["File", "Compare with…"],
    &["Overview"],
    &["Gallery"],
    &["Help", "Command palette…"],
    &["Calibrate"],
    &["Endpoint"],
    &["Ask"],
    &["Evaluate"],
    &["Add an endpoint…"],
];
/// Every view has more controls than this, so a query that finds fewer is faulty.
const MIN_CONTROL_COUNT: usize = 8;

#[test]
fn every_control_has_an_accessible_name() {
    let directory = TestDirectory::new();
    let mut window = open_grounding_run(&directory);
    for clicks in CLICK_SEQUENCES {
        window.click_each(clicks);
        let controls = window.harness.query_all_by(|node| CONTROL_ROLES.contains(&node.role()));
        let names: Vec<_> =
            controls.map(|control| control.accesskit_node().label().unwrap_or_default()).collect();
        assert!(names.len() > MIN_CONTROL_COUNT, "controls after {clicks:?}: {names:?}");
        for name in &names {
            assert!(name.contains(char::is_alphanumeric), "{name:?} after {clicks:?}: {names:?}");
        }
        window.press_key(Key::Escape);
    }
}
