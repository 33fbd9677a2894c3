//! An agent that reads a model's grid as pixels, in real Chromium, through `tapscope record`.

use serde_json::json;
use tapscope::geometry::Size;

use crate::{
    chromium::Chromium,
    proxy_sdks::{create_record_command, get_script_path},
    support::{self, CommandOutput, TestDirectory},
};

/// The label and the center of each button, in percent of the viewport.
const BUTTONS: [(&str, [u32; 2]); 8] = [
    ("Inbox", [14, 31]),
    ("Archive", [62, 12]),
    ("Reply", [41, 55]),
    ("Forward", [72, 44]),
    ("Delete", [23, 58]),
    ("Settings", [47, 27]),
    ("Print", [66, 57]),
    ("Search", [29, 14]),
];

/// One button is red. Any click appends to `hits` whether it hit that one, and colors the next.
fn create_page() -> String {
    let buttons = json!(BUTTONS);
    format!(
        "<body style='margin:0'><script>
        const hits = [];
        const buttons = {buttons}.map(([label, [x, y]]) => {{
            const button = document.body.appendChild(document.createElement('button'));
            button.textContent = label;
            button.style = `position:fixed; left:${{x}}%; top:${{y}}%; translate:-50% -50%;
                width:90px; height:32px; font-size:15px; border:1px solid #444`;
            return button;
        }});
        function paint() {{
            buttons.forEach((button, index) => {{
                button.style.background = index === hits.length ? '#f00' : '#ddd';
            }});
        }}
        addEventListener('click', event => {{
            hits.push(event.target === buttons[hits.length]);
            paint();
        }});
        paint()</script>"
    )
}

/// Runs the agent on a new page, and returns whether each click hit its button.
fn run_agent(chromium: &Chromium, directory: &TestDirectory, record_flags: &str) -> Vec<bool> {
    chromium.show(&create_page());
    let tab_url = format!("ws://127.0.0.1:{}/devtools/page/{}", chromium.port(), chromium.tab_id());
    let mut command = create_record_command(directory, "openai-chat", "", record_flags);
    command.arg(get_script_path("agent.py")).args([tab_url, BUTTONS.len().to_string()]);
    CommandOutput::capture(&mut command, b"").assert_success();
    support::from(&chromium.evaluate("hits"))
}

#[test]
fn diagnosed_correction_turns_the_misses_of_an_agent_into_hits() {
    let chromium = Chromium::start(Size::new(800, 600), 1.0, "");
    let directory = TestDirectory::new();
    let hits = run_agent(&chromium, &directory, "--out before");
    assert_eq!(hits, [false; BUTTONS.len()], "hits without correction");

    let diagnosis = directory.run("diagnose before --json").json();
    assert_eq!(diagnosis["space"], "grid:1000", "{diagnosis}");
    let space = diagnosis["space"].as_str().unwrap();

    let flags = format!("--out after --space {space} --rewrite-to pixels");
    let hits = run_agent(&chromium, &directory, &flags);
    assert_eq!(hits, [true; BUTTONS.len()], "hits with correction");
}
