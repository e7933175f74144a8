//! A server under measurement.

use std::fs;
use std::net::SocketAddr;
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, ensure};

/// Linux counts processor time in hundredths of a second, whatever its own clock does.
const TICK: Duration = Duration::from_millis(10);

/// It is killed when dropped.
pub(crate) struct Process {
    pub(crate) child: Child,
    pub(crate) address: SocketAddr,
}

/// Any process, to measure.
pub(crate) struct Pid(pub(crate) u32);

impl Process {
    pub(crate) fn cpu(&self) -> anyhow::Result<Duration> {
        Pid(self.child.id()).cpu()
    }

    pub(crate) fn resident_mib(&self) -> anyhow::Result<f64> {
        Pid(self.child.id()).resident_mib()
    }

    pub(crate) fn peak_mib(&self) -> anyhow::Result<f64> {
        Pid(self.child.id()).peak_mib()
    }

    /// Asks it to end, as a service manager would, and waits.
    pub(crate) fn stop(mut self) -> anyhow::Result<()> {
        Command::new("sh").args(["-c", &format!("kill {}", self.child.id())]).status()?;
        let status = self.child.wait()?;
        ensure!(status.success(), "the server ended with {status}");
        Ok(())
    }
}

impl Pid {
    /// User and system time of all its threads so far.
    pub(crate) fn cpu(&self) -> anyhow::Result<Duration> {
        let stat = self.read("stat")?;
        let (_, fields) = stat.rsplit_once(')').context("/proc gives no processor time")?;
        let ticks: Result<u32, _> = fields.split_whitespace().skip(11).take(2).map(str::parse::<u32>).sum();
        Ok(TICK * ticks?)
    }

    pub(crate) fn resident_mib(&self) -> anyhow::Result<f64> {
        self.memory("VmRSS:")
    }

    pub(crate) fn peak_mib(&self) -> anyhow::Result<f64> {
        self.memory("VmHWM:")
    }

    fn memory(&self, key: &str) -> anyhow::Result<f64> {
        let status = self.read("status")?;
        let kib = status.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next());
        Ok(kib.context("the server has ended")?.parse::<f64>()? / 1024.0)
    }

    fn read(&self, name: &str) -> anyhow::Result<String> {
        fs::read_to_string(format!("/proc/{}/{name}", self.0)).context("measuring needs Linux's /proc")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
