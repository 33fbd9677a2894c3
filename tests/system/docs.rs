//! Runs the `sh`, `python` and `js` code blocks of the docs against a mock device and model.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use crate::{
    rig::{rig_path, run_on_newest_sdk},
    support::{BINARY, CommandOutput, TestDirectory, create_png},
};

/// Guards against a parsing fault that would make the test pass by running nothing.
const MIN_BLOCK_COUNT: usize = 10;

struct CodeBlock<'a> {
    interpreter: &'static str,
    code: &'a str,
}

fn list_pages() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    fs::read_dir(root.join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .chain([root.join("README.md")])
        .collect()
}

fn extract_runnable_blocks(markdown: &str) -> Vec<CodeBlock<'_>> {
    let fenced_blocks = markdown.split("```").skip(1).step_by(2);
    fenced_blocks
        .filter_map(|block| {
            let (language, code) = block.split_once('\n')?;
            let interpreter = match language {
                "sh" => "bash -exo pipefail",
                "python" => "python3",
                "js" => "node",
                _ => return None,
            };
            Some(CodeBlock { interpreter, code })
        })
        .collect()
}

/// Runs `blocks` in order in one directory, with the mock model's address in `$URL`.
fn run_blocks(blocks: &[CodeBlock]) -> CommandOutput {
    let directory = TestDirectory::new();
    directory.write("1.png", create_png(1920, 1080, 200));
    let mut script = String::new();
    for (index, block) in blocks.iter().enumerate() {
        let path = directory.write(&format!("block-{index}"), block.code);
        script += &format!("{} {}\n", block.interpreter, path.display());
    }
    let binary_directory = Path::new(BINARY).parent().unwrap();
    let mut command = directory.program(rig_path("with_model.py"));
    command
        .args(["--long-edge", "1568", "--", "env", "URL={url}", "sh", "-ec", &script])
        .env("PATH", format!("{}:{}", binary_directory.display(), env::var("PATH").unwrap()));
    CommandOutput::capture(&mut command, b"")
}

#[test]
fn every_code_block_succeeds() {
    run_on_newest_sdk(|_| {
        let mut block_count = 0;
        for page in list_pages() {
            let markdown = fs::read_to_string(&page).unwrap();
            let blocks = extract_runnable_blocks(&markdown);
            block_count += blocks.len();
            let output = run_blocks(&blocks);
            assert_eq!(output.status, 0, "{}:\n{}", page.display(), output.stderr);
        }
        assert!(block_count >= MIN_BLOCK_COUNT, "found only {block_count} code blocks");
    });
}
