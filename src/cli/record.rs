//! `tapscope record`.

use std::{
    ffi::OsString,
    net::SocketAddr,
    path::PathBuf,
    process::{Command, ExitStatus},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::{Context, Result};
use serde_json::json;

use super::{
    endpoint_arguments::UpstreamArguments,
    error::ChildFailed,
    output::{Output, print_message},
    space_arguments::{SpaceArguments, resolve_space},
};
use crate::{
    endpoint::proxy::{Correction, Proxy, ProxyConfig, ProxyEvent},
    support::pluralize,
    trace::Recorder,
};

#[derive(clap::Args)]
pub struct RecordArguments {
    #[command(flatten)]
    upstream: UpstreamArguments,
    /// The directory of the run. An earlier recording there is continued
    #[arg(long = "out", value_name = "DIR")]
    output_directory: PathBuf,
    /// The loopback address to listen on; port 0 takes any free port
    #[arg(long = "listen", value_name = "ADDRESS", default_value = "127.0.0.1:0")]
    listen_address: SocketAddr,
    #[command(flatten)]
    space: SpaceArguments,
    /// Convert the points in each response from --space to this space
    #[arg(long = "rewrite-to", value_name = "TEXT")]
    agent_space: Option<String>,
    /// The agent. It runs with the API's base URL variables pointing at the proxy
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl RecordArguments {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let config = ProxyConfig {
            endpoint: self.upstream.resolve()?,
            listen_address: self.listen_address,
            recorder: Recorder { directory: self.output_directory.clone() },
            space: self.space.resolve()?,
            correction: self.resolve_correction()?,
        };
        let action_count = Arc::new(AtomicUsize::new(0));
        let counter = action_count.clone();
        let proxy = Proxy::start(config, move |event| match event {
            ProxyEvent::Recorded { step_count } => {
                _ = counter.fetch_add(step_count, Ordering::Relaxed)
            }
            failure => print_message(failure),
        })?;
        let directory = self.output_directory.display();
        let base_url = proxy.base_url();
        let Some((program, arguments)) = self.command.split_first() else {
            let json = json!({"base_url": base_url, "listen": proxy.address(), "out": directory.to_string()});
            output.print_result(&json, |output| output.print_line(&base_url))?;
            output.flush()?;
            print_message(format_args!(
                "give the agent that base URL. Recording into {directory} until Ctrl-C"
            ));
            loop {
                std::thread::park();
            }
        };
        // Standard output belongs to the agent.
        let status = Command::new(program).args(arguments).envs(proxy.list_variables()).status();
        let status = status.with_context(|| format!("cannot run {}", program.display()))?;
        proxy.flush();
        match action_count.load(Ordering::Relaxed) {
            0 => print_message(format_args!(
                "no action was recorded. If the agent sets its own base URL, use --listen and point it there"
            )),
            count if self.agent_space.is_none() => print_message(format_args!(
                "recorded {} into {directory}. `tapscope diagnose` finds their space, and \
                 --space SPACE --rewrite-to pixels then corrects the agent",
                pluralize(count, "action")
            )),
            count => print_message(format_args!(
                "recorded {} into {directory}",
                pluralize(count, "action")
            )),
        }
        if status.success() { Ok(()) } else { Err(ChildFailed(to_exit_code(status)).into()) }
    }

    fn resolve_correction(&self) -> Result<Option<Correction>> {
        let Some(agent_space) = &self.agent_space else { return Ok(None) };
        let model_space = self.space.resolve()?.context(
            "--rewrite-to needs the model's space: pass --space TEXT. `tapscope diagnose` finds it in a recording",
        )?;
        Ok(Some(Correction { model_space, agent_space: resolve_space(agent_space)? }))
    }
}

/// The status as a shell reports it.
fn to_exit_code(status: ExitStatus) -> i32 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal;
    }
    status.code().unwrap_or(1)
}
