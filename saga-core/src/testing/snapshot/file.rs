//! The files of a snapshot: one for each shape that a saga's stored data has had.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::sample::Sample;
use crate::model::{graph::Graph, json::Json};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct SnapshotFile {
    format: u32,
    /// It tells a saga that was given another name from another saga.
    pub rust_type: String,
    pub graph: Graph,
    pub branch_graphs: Vec<Graph>,
    pub samples: Vec<Sample>,
}

impl SnapshotFile {
    pub fn new(
        rust_type: &str,
        graph: Graph,
        branch_graphs: Vec<Graph>,
        samples: Vec<Sample>,
    ) -> Self {
        Self { format: FORMAT, rust_type: rust_type.to_owned(), graph, branch_graphs, samples }
    }

    /// Every snapshot in the folder, by name. An error names the file.
    pub fn read_all(folder: &Path) -> Result<Vec<(PathBuf, Self)>, String> {
        let paths =
            fs::read_dir(folder).and_then(|entries| entries.map(|it| Ok(it?.path())).collect());
        let mut paths: Vec<PathBuf> = match paths {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            listed => {
                listed.map_err(|error| format!("{} cannot be read: {error}", folder.display()))?
            }
        };
        paths.retain(|path| path.extension().is_some_and(|it| it.eq_ignore_ascii_case("json")));
        paths.sort();
        let read = |path: PathBuf| match Self::read(&path) {
            Ok(file) => Ok((path, file)),
            Err(why) => Err(format!(
                "{} is not a snapshot: {why}\nRestore it from version control, or move it out of the folder.",
                path.display()
            )),
        };
        paths.into_iter().map(read).collect()
    }

    fn read(path: &Path) -> Result<Self, crate::BoxError> {
        #[derive(Deserialize)]
        struct AnyFormat {
            format: u32,
        }

        let json = Json::from_slice(&fs::read(path)?)?;
        match json.parse::<AnyFormat>()?.format {
            FORMAT => Ok(json.parse()?),
            other => Err(format!("it has format {other}, and this release reads {FORMAT}").into()),
        }
    }

    /// It appears whole, since other tests may be reading the folder.
    pub fn write(&self, folder: &Path) -> io::Result<PathBuf> {
        let Graph { name, version, .. } = &self.graph;
        let path = folder.join(format!("{name}.v{version}.{}.json", &self.shape()[..8]));
        let unfinished = path.with_extension(format!("{:x}.tmp", rand::random::<u64>()));
        fs::create_dir_all(folder)?;
        fs::write(&unfinished, serde_json::to_string_pretty(self)? + "\n")?;
        fs::rename(unfinished, &path).map(|()| path)
    }

    /// A digest of the graphs, and of the fields and variants that the samples hold.
    pub fn shape(&self) -> String {
        let graphs = self.branch_graphs.iter().chain([&self.graph]);
        let mut facts: BTreeSet<_> = graphs.map(|graph| graph.id().0.to_string()).collect();
        for sample in &self.samples {
            let states = sample.calls.iter().map(|call| (&call.saga, &call.state));
            for (saga, state) in states.chain([(&self.graph.name, &sample.input)]) {
                describe(&format!("{saga} {}", state.revision), Some(&state.json), &mut facts);
            }
            for call in &sample.calls {
                describe(&call.step, call.callback.as_ref().map(|it| &it.payload), &mut facts);
                if let Some(event) = &call.event {
                    describe(word(event.name()), event.payload(), &mut facts);
                }
            }
        }
        blake3::hash(Vec::from_iter(facts).join("\n").as_bytes()).to_hex().to_string()
    }
}

/// Text that may be a field's or a variant's name. Ids and dates are not part of a shape.
fn word(text: &str) -> &str {
    let is_word = text.chars().all(|c| c.is_alphabetic() || matches!(c, '_' | '-'));
    if is_word { text } else { "*" }
}

fn describe(root: &str, json: Option<&Json>, facts: &mut BTreeSet<String>) {
    let value = json.and_then(|json| json.parse().ok()).unwrap_or(Value::Null);
    let mut open = vec![(root.to_owned(), &value)];
    while let Some((path, value)) = open.pop() {
        let kind = match value {
            Value::Object(fields) => {
                open.extend(fields.iter().map(|(key, it)| (format!("{path}.{}", word(key)), it)));
                "{}"
            }
            Value::Array(items) => {
                open.extend(items.iter().map(|item| (path.clone(), item)));
                "[]"
            }
            Value::String(text) => word(text),
            Value::Number(_) => "0",
            Value::Bool(_) => "?",
            Value::Null => "",
        };
        facts.insert(format!("{path} {kind}"));
    }
}
