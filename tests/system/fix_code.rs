//! Runs the code of each fix in Python and Node.js, against `Space` on random sizes.

use std::fmt::Write;

use fastrand::Rng;
use serde_json::json;
use tapscope::{
    analysis::ExecutionError,
    export::Fix,
    geometry::{PRESETS, Point, Size, Space},
};

use crate::support::{CommandOutput, TestDirectory, from};

const UNITS: [&str; 10] = [
    "pixels",
    "normalized",
    "grid:640x480",
    "scale:0.6,0.45",
    "ratio:2.625",
    "aligned:448x448",
    "resize:long_edge,max_edge=1280",
    "resize:short_edge,max_edge=720",
    "resize:area,max_pixels=1150000",
    "resize:smart_resize,factor=32,min_pixels=900000,max_pixels=1310720",
];
const MODIFIERS: [&str; 9] = [
    "",
    "+yx",
    "+turn:90",
    "+yx+turn:270+offset:12.5,-30",
    "+letterbox:1024x768",
    "+letterbox:896x896+turn:90+crop:40,60,700,500",
    "+turn:180+crop:10,20,900,600",
    "+then:claude-4.6",
    "+undo:bins:1000",
];
const CALLS_PER_FIX: usize = 40;
const TOLERANCE: f64 = 1e-6;

/// A function of a fix, with arguments and the results that they must give.
struct Case {
    fix: Fix,
    /// In Python, then in JavaScript.
    function_names: [&'static str; 2],
    arguments: Vec<[f64; 4]>,
    expected: Vec<[f64; 2]>,
}

fn create_conversion_case(space: Space, rng: &mut Rng) -> Case {
    let mut arguments = Vec::new();
    let mut expected = Vec::new();
    for index in 0..CALLS_PER_FIX {
        // Multiples of 14 give the halves at which rounding rules differ.
        let multiple = if index % 4 == 0 { 14 } else { 1 };
        let [width, height] = [(); 2].map(|()| rng.u32(60..5200) / multiple * multiple);
        let point = Point::new(rng.f64() * 1000.0, rng.f64() * 1000.0);
        if let Ok(mapping) = space.mapping_for(Size::new(width, height)) {
            arguments.push([point.x, point.y, width.into(), height.into()]);
            expected.push(mapping.image_from_model(point).to_array());
        }
    }
    let fix = Fix::new(&space, Size::new(1920, 1080));
    Case { fix, function_names: ["to_pixels", "toPixels"], arguments, expected }
}

fn create_correction_case(scale: [f64; 2], offset: [f64; 2], viewport: Option<Size>) -> Case {
    let error = ExecutionError {
        scale,
        offset,
        size: Size::new(400, 700),
        step_count: 1,
        compared_count: 1,
        is_systematic: true,
        viewport,
        displacement: 50.0,
    };
    let expected = [120.0, 345.0];
    let [x, y] = [0, 1].map(|axis| scale[axis] * expected[axis] + offset[axis]);
    Case {
        fix: Fix::for_execution_error(&Space::grid(1000.0), &error),
        function_names: ["correct_click", "correctClick"],
        arguments: vec![[x, y, 400.0, 700.0]],
        expected: vec![expected],
    }
}

fn list_cases() -> Vec<Case> {
    let mut rng = Rng::with_seed(1);
    let units = UNITS.into_iter().chain(PRESETS.iter().map(|preset| preset.name));
    let spaces = units.flat_map(|unit| MODIFIERS.map(|modifiers| format!("{unit}{modifiers}")));
    let mut cases: Vec<_> =
        spaces.map(|space| create_conversion_case(space.parse().unwrap(), &mut rng)).collect();
    cases.extend([
        create_correction_case([2.0, 2.0], [0.0, 0.0], None),
        create_correction_case([1.0, 1.0], [0.0, -45.0], None),
        create_correction_case([1.04, 0.8], [12.0, -3.5], None),
        create_correction_case([3.2, 720.0 / 700.0], [0.0, 0.0], Some(Size::new(1280, 720))),
    ]);
    cases
}

/// Runs `script`, which prints one JSON list of points for each of `cases`.
fn assert_results(program: &str, script: &str, cases: &[Case]) {
    let directory = TestDirectory::new();
    let path = directory.write("script", script);
    let output = CommandOutput::capture(directory.program(program).arg(path), b"");
    let lines = crate::support::json_lines(&output.assert_success().stdout);
    assert_eq!(lines.len(), cases.len());
    for (line, case) in lines.iter().zip(cases) {
        let results: Vec<[f64; 2]> = from(line);
        assert_eq!(results.len(), case.expected.len());
        for ((actual, expected), arguments) in
            results.iter().zip(&case.expected).zip(&case.arguments)
        {
            let error = (actual[0] - expected[0]).hypot(actual[1] - expected[1]);
            let code = &case.fix.python;
            assert!(
                error < TOLERANCE,
                "{arguments:?}: expected {expected:?}, got {actual:?}\n{code}"
            );
        }
    }
}

#[test]
fn python_matches_the_space_at_every_size() {
    let cases = list_cases();
    let mut script = "import json\n".to_owned();
    for Case { fix, function_names: [name, _], arguments, .. } in &cases {
        // An empty scope shows that the code needs no import from outside.
        writeln!(script, "scope = {{}}\nexec({}, scope)", json!(fix.python)).unwrap();
        let calls = json!(arguments);
        let call = format!("scope['{name}'](x, y, int(width), int(height))");
        writeln!(script, "print(json.dumps([{call} for x, y, width, height in {calls}]))").unwrap();
    }
    assert_results("python3", &script, &cases);
}

#[test]
fn javascript_matches_the_space_at_every_size() {
    let cases = list_cases();
    let mut script = "'use strict';\n".to_owned();
    for Case { fix, function_names: [_, name], arguments, .. } in &cases {
        let results = format!("{}.map((call) => {name}(...call))", json!(arguments));
        writeln!(script, "{{\n{}\nconsole.log(JSON.stringify({results}));\n}}", fix.javascript)
            .unwrap();
    }
    assert_results("node", &script, &cases);
}
