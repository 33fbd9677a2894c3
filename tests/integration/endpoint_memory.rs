//! The probe that is saved with an endpoint, and its use by Ask and by evaluations.

use serde_json::{Value, json};
use tapscope::{
    analysis::Outcome,
    app::{
        EndpointCommand, SettingsCommand,
        workflow::{OriginalEndpoint, ProbeImages},
    },
    endpoint::{
        Api, AppliedSpace, AskResult, Endpoint, ResponseMode, SERVER_PRESETS, SavedProbe,
        SpaceReason, Variant,
    },
    geometry::{Point, Size, Space},
    store::Store,
};

use crate::support::{
    TestDirectory,
    application::TestApplication,
    create_png,
    server::{Answer, Request, Server},
};

const SCREEN_SIZE: Size = Size::new(1920, 1080);
const MAX_WIDTH: f64 = 1280.0;
/// Only the last is near enough to the origin to be hit without a correction.
const TARGET_CENTERS: [[i32; 2]; 4] = [[1200, 741], [600, 900], [1710, 300], [60, 45]];

/// A model with perfect grounding, behind a relay that caps the image width.
fn respond_through_relay(request: &Request) -> Answer {
    let body = request.body.to_string();
    let Some([x, y]) =
        TARGET_CENTERS.into_iter().find(|[x, _]| body.contains(&format!("Button {x}.")))
    else {
        return request.point_at_red(|width| (MAX_WIDTH / f64::from(width)).min(1.0));
    };
    let [width, height] = if body.contains("from 0 to 1000") { [1000, 1000] } else { [1280, 720] };
    request.reply(format!("({}, {})", x * width / 1920, y * height / 1080).into())
}

fn create_endpoint(server: &Server) -> Endpoint {
    Endpoint {
        api: Api::OpenaiChat,
        base_url: server.url.clone(),
        model: "m".into(),
        ..Endpoint::default()
    }
}

fn get_store(directory: &TestDirectory) -> Store {
    Store { directory: directory.path(".data") }
}

fn load_endpoint(directory: &TestDirectory, name: &str) -> Endpoint {
    get_store(directory).load::<Endpoint>().content.remove(name).unwrap()
}

/// A directory with `suite.jsonl`, and `endpoint` saved as "lab".
fn create_directory(endpoint: Endpoint) -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write("a.png", create_png(SCREEN_SIZE.width(), SCREEN_SIZE.height(), 80));
    let tasks = TARGET_CENTERS.map(|[x, y]| {
        json!({"image": "a.png", "instruction": format!("Button {x}."), "box": [x - 45, y - 30, x + 45, y + 30]})
    });
    directory.write_lines("suite.jsonl", &tasks);
    get_store(&directory).put("lab", Some(endpoint)).unwrap();
    directory
}

fn add_probe(endpoint: Endpoint, space: Space) -> Endpoint {
    let probe = SavedProbe::new(&endpoint, space, vec![SCREEN_SIZE]);
    Endpoint { probe: Some(Box::new(probe)), ..endpoint }
}

fn create_probed_directory(server: &Server) -> TestDirectory {
    create_directory(add_probe(create_endpoint(server), Space::grid(1000.0)))
}

fn open_suite(directory: &TestDirectory) -> TestApplication {
    TestApplication::with_run(directory, &directory.path("suite.jsonl"))
}

fn ask(application: &mut TestApplication, variant_name: &str) -> AskResult {
    application.execute(EndpointCommand::Ask {
        instruction: "Button 1200.".into(),
        variant_name: variant_name.into(),
        response_mode: ResponseMode::Text,
    });
    let step_id = application.state().selected_step().unwrap().step.id;
    application.state().endpoints().answers(step_id)[0].clone()
}

fn edit_endpoint(application: &mut TestApplication, name: &str, edit: impl Fn(&mut Endpoint)) {
    let mut endpoint = application.state().endpoints().saved["lab"].clone();
    let original = OriginalEndpoint { name: "lab".into(), endpoint: endpoint.clone() };
    edit(&mut endpoint);
    application.execute(EndpointCommand::Save {
        original: Some(Box::new(original)),
        name: name.into(),
        endpoint,
        key: None,
    });
}

#[test]
fn probe_of_a_1280_px_cap_corrects_the_evaluation() {
    let server = Server::new(respond_through_relay);
    let directory = create_directory(create_endpoint(&server));
    directory.run("probe --endpoint lab --size 1280x720 1920x1080").assert_success();
    let summary = directory.run("eval suite.jsonl --endpoint lab --out out --json").json();
    let pixel = &summary["variants"]["pixel"];
    assert_eq!([&pixel["hits"], &pixel["steps"], &pixel["corrected"]["hits"]], [1, 4, 4]);
    assert_eq!(pixel["diagnosis"]["verdict"], "wrong_space");
    assert_eq!(summary["variants"]["normalized"]["corrected"], Value::Null);
    assert_eq!([&summary["hits"], &summary["corrected"]["hits"]], [5, 8]);

    let text = directory.run("eval suite.jsonl --endpoint lab --out out --resume").stdout;
    let date = summary["probe"]["date"].as_str().unwrap();
    for expected in ["1 / 4 (25.0%)", "4 / 4 (100.0%)", "Wrong space", date] {
        assert!(text.contains(expected), "expected {expected:?} in {text}");
    }
    let list = directory.run("endpoint list").stdout;
    for expected in [date, summary["probe"]["space"].as_str().unwrap()] {
        assert!(list.contains(expected), "expected {expected:?} in {list}");
    }
}

#[test]
fn probe_of_a_1280_px_cap_corrects_the_answer_and_its_step() {
    let server = Server::new(respond_through_relay);
    let directory = create_directory(create_endpoint(&server));
    let mut application = open_suite(&directory);
    let compute_error =
        |answer: &AskResult| answer.click.unwrap().distance_to(Point::new(1200.0, 741.0)).round();
    assert_eq!(compute_error(&ask(&mut application, "pixel")), 470.0);

    application.execute(EndpointCommand::Probe(ProbeImages::Generated(vec![SCREEN_SIZE])));
    let answer = ask(&mut application, "pixel");
    assert_eq!(compute_error(&answer), 0.0);
    let scored_run = application.state().scored_run();
    assert_eq!(scored_run.scored_step(4).outcome, Outcome::Miss);
    assert_eq!(scored_run.scored_step(5).click(), answer.click);
}

#[test]
fn probe_does_not_apply_to_a_request_for_a_grid() {
    let server = Server::new(respond_through_relay);
    let directory = create_probed_directory(&server);
    let answer = ask(&mut open_suite(&directory), "normalized");
    assert_eq!(answer.applied_space.reason, SpaceReason::OtherUnit);
    assert_eq!(answer.outcome, Outcome::Hit);
}

#[test]
fn swapped_axes_apply_only_to_text() {
    let endpoint = add_probe(Endpoint::default(), Space { y_first: true, ..Space::grid(1000.0) });
    for (mode, expected) in [(ResponseMode::Text, true), (ResponseMode::Tool, false)] {
        let variant = Variant::from_name("pixel", mode).unwrap();
        assert_eq!(
            AppliedSpace::select(&endpoint, &variant, []).is_measured(),
            expected,
            "{mode:?}"
        );
    }
}

#[test]
fn unmeasured_size_is_named() {
    let endpoint = add_probe(Endpoint::default(), Space::PIXELS);
    let variant = Variant::from_name("pixel", ResponseMode::Text).unwrap();
    let text =
        AppliedSpace::select(&endpoint, &variant, [SCREEN_SIZE, Size::new(3840, 2160)]).to_string();
    assert!(text.ends_with("extrapolated to 3840×2160"), "{text}");
}

#[test]
fn every_server_preset_answers_a_request_for_text() {
    let server = Server::new(|request| match request.body.get("tools") {
        Some(_) => Answer::Reply(400, String::new(), "m does not support tools".into()),
        None => request.reply("(1200, 741)".into()),
    });
    let directory = create_directory(create_endpoint(&server));
    let mut application = open_suite(&directory);
    for (name, create_preset) in SERVER_PRESETS {
        edit_endpoint(&mut application, "lab", |endpoint| {
            *endpoint = Endpoint {
                base_url: server.url.clone(),
                model: "m".into(),
                key_variable: String::new(),
                ..create_preset()
            };
        });
        assert_eq!(ask(&mut application, "pixel").outcome, Outcome::Hit, "{name}");
    }
}

#[test]
fn probe_is_dropped_only_if_a_measured_setting_changes() {
    let server = Server::new(respond_through_relay);
    let url = &server.url;
    let directory = TestDirectory::new();
    for (flags, is_kept) in [
        (format!("openai-chat --base-url {url}/v1 --model m --key-variable LAB_KEY"), true),
        (format!("openai-chat --base-url {url} --model other"), false),
        (format!("openai-chat --base-url {url}/other --model m"), false),
        (format!("openai-responses --base-url {url} --model m"), false),
        (format!("openai-chat --base-url {url} --model m --detail low"), false),
        (format!(r#"openai-chat --base-url {url} --model m --extra {{"seed":1}}"#), false),
    ] {
        let endpoint = add_probe(create_endpoint(&server), Space::PIXELS);
        get_store(&directory).put("lab", Some(endpoint)).unwrap();
        directory.run(&format!("endpoint save lab --api {flags}")).assert_success();
        assert_eq!(load_endpoint(&directory, "lab").probe.is_some(), is_kept, "{flags}");
    }
}

#[test]
fn overrides_neither_apply_nor_replace_the_probe() {
    let server = Server::new(respond_through_relay);
    let directory = create_probed_directory(&server);
    let expected = load_endpoint(&directory, "lab");
    directory.run("probe --endpoint lab --model other --size 640x360").assert_success();
    assert_eq!(load_endpoint(&directory, "lab"), expected);
    let arguments =
        "eval suite.jsonl --endpoint lab --detail low --variants pixel --out out --json";
    assert_eq!(directory.run(arguments).json()["corrected"], Value::Null);
}

#[test]
fn later_probe_removes_the_space_only_if_it_gets_answers() {
    for (text, is_kept) in [("", true), ("(250, 250)", false)] {
        let server = Server::new(move |request| request.reply(text.into()));
        let directory = create_probed_directory(&server);
        directory.run("probe --endpoint lab --size 640x360");
        assert_eq!(load_endpoint(&directory, "lab").probe.is_some(), is_kept, "{text:?}");
    }
}

#[test]
fn edit_of_the_released_version_outdates_the_probe() {
    let server = Server::new(respond_through_relay);
    let directory = create_probed_directory(&server);
    let record = json!({"version": 1, "name": "lab", "set": {"model": "other"}});
    let journal = directory.read(".data/endpoints.jsonl");
    directory.write(".data/endpoints.jsonl", format!("{journal}{record}\n"));
    let list = directory.run("endpoint list --json").json();
    assert_eq!([&list["lab"]["model"], &list["lab"]["probe"]], [&json!("other"), &Value::Null]);
}

#[test]
fn two_windows_keep_each_others_edits() {
    let server = Server::new(respond_through_relay);
    let directory = create_directory(create_endpoint(&server));
    let mut first = open_suite(&directory);
    let mut second = open_suite(&directory);
    edit_endpoint(&mut first, "lab", |endpoint| endpoint.model = "other".into());
    first.execute(EndpointCommand::Probe(ProbeImages::Generated(vec![Size::new(640, 360)])));
    edit_endpoint(&mut second, "renamed", |endpoint| endpoint.key_variable = "LAB_KEY".into());
    first.execute(SettingsCommand::ReloadStore);

    let saved = &first.state().endpoints().saved;
    assert_eq!(saved.keys().collect::<Vec<_>>(), ["renamed"]);
    let endpoint = &saved["renamed"];
    assert_eq!([&endpoint.model, &endpoint.key_variable], ["other", "LAB_KEY"]);
    assert_eq!(endpoint.current_probe().map(|probe| probe.space), Some(Space::PIXELS));
}
