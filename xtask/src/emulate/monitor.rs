//! Drives a QEMU through its machine protocol, on its standard input and output.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{ChildStdin, ChildStdout, Command, Output, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

pub struct Monitor {
    input: ChildStdin,
    replies: Lines<BufReader<ChildStdout>>,
    has_powered_off: bool,
}

impl Monitor {
    /// Starts QEMU, lends its monitor to `drive`, and then ends it. A guest that powers off keeps
    /// its screen and its registers until then.
    pub fn drive(
        qemu: &mut Command,
        drive: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Output> {
        qemu.args(["-S", "-no-shutdown", "-qmp", "stdio"]);
        let mut child =
            qemu.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let mut monitor =
            Self { input, replies: BufReader::new(output).lines(), has_powered_off: false };
        let started = ["qmp_capabilities", "cont"]
            .into_iter()
            .try_for_each(|it| monitor.ask(it, json!({})).map(drop));
        let driven = started.and_then(|()| drive(&mut monitor));
        // It may have ended already.
        let _ = monitor.ask("quit", json!({}));
        let output = child.wait_with_output()?;
        driven
            .with_context(|| format!("QEMU: {}", String::from_utf8_lossy(&output.stderr).trim()))?;
        Ok(output)
    }

    fn next(&mut self) -> Result<Value> {
        let reply: Value = serde_json::from_str(&self.replies.next().context("QEMU has ended")??)?;
        self.has_powered_off |= reply["event"] == "SHUTDOWN";
        Ok(reply)
    }

    fn ask(&mut self, command: &str, arguments: Value) -> Result<Value> {
        writeln!(self.input, "{}", json!({ "execute": command, "arguments": arguments }))?;
        loop {
            let mut reply = self.next()?;
            ensure!(reply.get("error").is_none(), "{command}: {reply}");
            if let Some(result) = reply.get_mut("return") {
                return Ok(result.take());
            }
        }
    }

    /// The answer to a command of the human monitor, such as `info registers`.
    pub fn say(&mut self, line: &str) -> Result<String> {
        let answer = self.ask("human-monitor-command", json!({ "command-line": line }))?;
        Ok(answer.as_str().unwrap_or_default().to_owned())
    }

    pub fn wait_for_power_off(&mut self) -> Result<()> {
        while !self.has_powered_off {
            self.next()?;
        }
        Ok(())
    }

    /// Saves the screen as a PPM file if the path ends so, and else as a PNG file.
    pub fn save_screen(&mut self, path: &Path) -> Result<()> {
        let format = if path.extension().is_some_and(|it| it == "ppm") { "ppm" } else { "png" };
        self.ask("screendump", json!({ "filename": path, "format": format })).map(drop)
    }
}
