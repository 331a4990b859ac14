//! The report of a sweep: its cases and findings, and their text.

use std::{collections::BTreeMap, fmt, path::PathBuf, str::FromStr};

use super::fault::Fault;
use crate::model::status::Status;

/// Names the one case that a sweep runs.
pub(super) const CASE_VARIABLE: &str = "SAGA_CASE";
const NO_FAULT: &str = "no-fault";
/// How many findings are printed in full.
const MAX_DETAILED_FINDINGS: usize = 3;

/// One run: which input, and which faults at which calls. Displays as `fatal@pay,crash@hold:revert`.
#[derive(Debug, Clone, Default)]
pub(super) struct Case {
    pub input: usize,
    pub faults: Vec<(Fault, String)>,
}

impl Case {
    /// The same, with one more fault.
    pub fn and(&self, fault: Fault, site: String) -> Self {
        let mut next = self.clone();
        next.faults.push((fault, site));
        next
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let input = (self.input > 0).then(|| format!("input{}", self.input + 1));
        let faults = self.faults.iter().map(|(fault, site)| format!("{fault}@{site}"));
        let parts: Vec<_> = input.into_iter().chain(faults).collect();
        f.pad(&if parts.is_empty() { NO_FAULT.to_owned() } else { parts.join(",") })
    }
}

impl FromStr for Case {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut case = Self::default();
        for part in text.split(',').map(str::trim).filter(|part| *part != NO_FAULT) {
            let input = part.strip_prefix("input").and_then(|n| n.parse::<usize>().ok());
            let fault = part.split_once('@').and_then(|(name, site)| {
                let fault = Fault::ALL.iter().find(|fault| fault.name().eq_ignore_ascii_case(name));
                Some((*fault?, site.to_owned()))
            });
            match (input, fault) {
                (Some(number @ 1..), _) => case.input = number - 1,
                (_, Some(fault)) => case.faults.push(fault),
                _ => {
                    let known: Vec<_> = Fault::ALL.iter().map(|fault| fault.name()).collect();
                    let known = known.join(", ");
                    return Err(format!("{part:?} is not FAULT@STEP. The faults are {known}"));
                }
            }
        }
        Ok(case)
    }
}

/// One run of a sweep that went wrong.
#[derive(Debug, Clone)]
pub struct Finding {
    pub(super) case: Case,
    pub(super) status: Status,
    pub(super) message: String,
    pub(super) timeline: String,
}

impl Finding {
    /// The text that [`Sweep::only`](super::Sweep::only) and `SAGA_CASE` take to run it alone.
    pub fn case(&self) -> String {
        self.case.to_string()
    }

    /// Its last fault, with the call that it hit, such as `charge:revert`.
    ///
    /// Earlier faults only lead to that call. There is none if the saga goes wrong by itself.
    pub fn fault(&self) -> Option<(Fault, &str)> {
        self.case.faults.last().map(|(fault, site)| (*fault, site.as_str()))
    }

    /// Why it failed, in the words of the invariant or of the sweep.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The history of the saga and its branches, with an arrow at each fault.
    pub fn timeline(&self) -> &str {
        &self.timeline
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "--- {} ---\n", self.case)?;
        for (index, (fault, site)) in self.case.faults.iter().enumerate() {
            writeln!(
                f,
                "{} `{site}`, {}.",
                if index == 0 { "At" } else { "Then at" },
                fault.description()
            )?;
        }
        writeln!(f, "The saga is {}, and:\n", self.status)?;
        for text in [&self.message, &self.timeline] {
            text.lines().try_for_each(|line| writeln!(f, "    {line}"))?;
            writeln!(f)?;
        }
        if let Some((fault, _)) = self.fault() {
            writeln!(f, "{}", fault.advice())?;
        }
        let thread = std::thread::current();
        let test = thread.name().filter(|name| *name != "main").unwrap_or_default();
        writeln!(f, "Run it alone: {CASE_VARIABLE}='{}' cargo test {test}", self.case)
    }
}

/// What a [`Sweep`](super::Sweep) found. Displays as the text that a failing sweep panics with.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct SweepReport {
    /// The saga's stored name.
    pub saga: &'static str,
    /// How many times it was run.
    pub runs: usize,
    /// The runs that went wrong, those with the fewest faults first.
    pub findings: Vec<Finding>,
    /// The runs that did not end with the saga finished, and do not count as failures, by reason.
    pub unfinished: BTreeMap<String, Vec<String>>,
    /// The edges (`a -> b`), compensations (`a:revert`) and confirms (`a:confirm`) that never ran,
    /// and the declared signals (`signal a`) that the sweep was not given.
    pub unreached: Vec<String>,
    /// How many more runs went on from a [snapshot](super::Sweep::snapshot).
    pub resumed: usize,
    /// Why sagas that earlier code stored could not go on. Each names the change and the fix.
    pub breaking_changes: Vec<String>,
    /// The snapshot that it wrote, because none had the shape of today's data.
    pub new_snapshot: Option<PathBuf>,
}

impl SweepReport {
    /// Whether it has no finding and no breaking change.
    pub fn is_clean(&self) -> bool {
        self.findings.is_empty() && self.breaking_changes.is_empty()
    }
}

impl fmt::Display for SweepReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { saga, runs, findings, .. } = self;
        if !self.breaking_changes.is_empty() {
            writeln!(f, "the snapshot of `{saga}` fails\n")?;
        }
        self.breaking_changes.iter().try_for_each(|change| writeln!(f, "{change}\n"))?;
        match findings.len() {
            0 => writeln!(f, "the sweep of `{saga}` found nothing wrong in {runs} runs")?,
            wrong => writeln!(f, "the sweep of `{saga}` went wrong in {wrong} of {runs} runs")?,
        }
        if self.resumed > 0 && self.is_clean() {
            writeln!(f, "{} more went on from snapshots", self.resumed)?;
        }
        if let Some(path) = &self.new_snapshot {
            writeln!(f, "It wrote {}: commit that file.", path.display())?;
        }
        // One mistake shows up under many faults, so print only one run for each distinct message.
        let mut printed = Vec::new();
        let mut others = Vec::new();
        for finding in findings {
            if printed.len() < MAX_DETAILED_FINDINGS && !printed.contains(&finding.message()) {
                printed.push(finding.message());
                write!(f, "\n{finding}")?;
            } else {
                others.push(finding.case());
            }
        }
        list(f, "Also wrong", &others)?;
        for (reason, cases) in &self.unfinished {
            list(f, &format!("Unfinished, because {reason}"), cases)?;
        }
        list(f, "Never reached", &self.unreached)
    }
}

fn list(f: &mut fmt::Formatter<'_>, title: &str, items: &[String]) -> fmt::Result {
    if !items.is_empty() {
        writeln!(f, "\n{title}:")?;
    }
    items.iter().try_for_each(|item| writeln!(f, "    {item}"))
}
