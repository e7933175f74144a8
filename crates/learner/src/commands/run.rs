//! `hearthgate-learner run`.

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::{io, mem, thread};

use anyhow::ensure;
use hearthgate_depot::{Depot, Kubo};
use hearthgate_gateway::learning::Data;
use hearthgate_learner::{Learner, Options};
use thread_priority::{ThreadPriority, set_current_thread_priority};
use tracing::Level;

use crate::{EXPORT_OPTIONS, Place};

/// On the library's scale of 0 to 99, which makes it a niceness of 10.
const PRIORITY: u8 = 22;
const USUAL_MOST_THREADS: usize = 4;

#[derive(clap::Args)]
pub(crate) struct Run {
    /// How many threads train on images [default: half the cores, and at most 4]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
    /// The RPC address of your Kubo node, for tasks that keep their weights in IPFS
    #[arg(long, value_name = "URL", env = "HEARTHGATE_IPFS")]
    ipfs: Option<String>,
    /// A folder with ResNet-50's model.safetensors [default: fetched from Hugging Face, when a task needs it]
    #[arg(long, value_name = "DIR", env = "HEARTHGATE_RESNET")]
    resnet: Option<PathBuf>,
    /// error, warn, info or debug
    #[arg(long, default_value = "info")]
    pub(crate) log_level: Level,
    /// Stop when standard input is closed, as it is when the parent process dies
    #[arg(long, hide = true)]
    until_input_ends: bool,
    /// Forecast from this export, which something keeps up to date. No task gets it [default: the gateway's meter]
    #[arg(long, value_name = "FILE")]
    export: Option<PathBuf>,
    #[command(flatten, next_help_heading = EXPORT_OPTIONS)]
    options: hearthgate_meter::Options,
}

impl Run {
    pub(crate) fn run(self, place: &Place) -> anyhow::Result<()> {
        // Linux keeps a priority for each thread, and a new one inherits it, so this comes before any is started.
        // It fails only if the priority is lower already.
        _ = PRIORITY.try_into().map(|priority| set_current_thread_priority(ThreadPriority::Crossplatform(priority)));
        let usual = || (thread::available_parallelism().map_or(1, NonZero::get) / 2).clamp(1, USUAL_MOST_THREADS);
        let threads = self.threads.map_or_else(usual, usize::from);
        rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?;

        let ipfs = self.ipfs.as_deref().map(Kubo::new).transpose()?.map(|kubo| Arc::new(kubo) as Arc<dyn Depot>);
        match &self.export {
            Some(file) => drop(hearthgate_learner::read_days(file, &self.options)?),
            None => ensure!(self.options == Default::default(), "the options for reading an export need --export"),
        }
        let export = self.export.map(|path| Data::Export { path, options: Box::new(self.options) });
        let home = place.open()?;

        let (ended, input) = tokio::sync::oneshot::channel();
        if self.until_input_ends {
            thread::spawn(move || ended.send(io::copy(&mut io::stdin(), &mut io::sink())));
        }
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let stop = hearthgate_program::stop_signal()?;
            let learner = Learner::start(&home, Options { ipfs, resnet: self.resnet, export })?;
            tracing::info!(home = %home.dir().display(), threads, "started");
            tokio::select! {
                () = stop => {}
                _ = input, if self.until_input_ends => {}
            }
            // Dropping it would wait for a transfer or for images to load. Ending is no worse than a crash.
            mem::forget(learner);
            Ok(())
        })
    }
}
