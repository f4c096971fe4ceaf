//! The two forms of a configuration: JSON, and `scope:key(new_scope)=value` with commas between.

use halogrid::Launch;
use serde_json::{Map, Value};

use super::{Config, DEFAULT, Setting, keys};
use crate::log;

/// The most of a configuration that is read.
pub(super) const MAX_BYTES: usize = 1 << 20;
const MAX_WORD_BYTES: usize = 200;

impl Config {
    /// Adds the parameters in `text`. In a file, the end of a line separates them too.
    pub(super) fn add(&mut self, text: &[u8], is_file: bool) -> Result<(), String> {
        if text.len() > MAX_BYTES {
            return Err(format!("it is longer than {MAX_BYTES} bytes, which no configuration is"));
        }
        let text = String::from_utf8_lossy(text);
        let text = text.trim_start_matches('\u{feff}').trim_start();
        if text.starts_with('{') {
            let object = serde_json::from_str(text).map_err(|error| format!("the JSON is malformed: {error}"))?;
            return self.add_object(&object, DEFAULT, &mut Vec::new());
        }
        let lines = text.split(|end| is_file && matches!(end, '\n' | '\r'));
        let entries = lines.flat_map(|line| line.split('#').next().unwrap_or_default().split([',', ';']));
        entries.map(str::trim).filter(|entry| !entry.is_empty()).try_for_each(|entry| self.add_entry(entry))
    }

    fn add_entry(&mut self, entry: &str) -> Result<(), String> {
        let malformed = || {
            let shown = String::from_iter(entry.chars().take(MAX_WORD_BYTES)).escape_debug().to_string();
            format!("`{shown}` is not like key=value or scope:key(new_scope)=value, with commas between")
        };
        let (name, value) = entry.split_once('=').filter(|(_, value)| !value.contains('=')).ok_or_else(malformed)?;
        let (scope, name) = name.split_once(':').unwrap_or((DEFAULT, name));
        let (key, new_scope) = match name.split_once('(') {
            Some((key, rest)) => (key, rest.trim_end().strip_suffix(')').ok_or_else(malformed)?),
            None => (name, DEFAULT),
        };
        self.set(scope.trim(), key.trim(), value.trim(), new_scope.trim())
    }

    /// An inner object is a solver: its `solver` is the value of its key, and the rest is in its scope.
    fn add_object(&mut self, object: &Map<String, Value>, scope: &str, opened: &mut Vec<String>) -> Result<(), String> {
        for (key, value) in object.iter().filter(|(key, _)| *key != "scope") {
            match value {
                Value::String(word) => self.set(scope, key, word, DEFAULT)?,
                Value::Number(number) => self.set(scope, key, &number.to_string(), DEFAULT)?,
                Value::Object(inner) => {
                    let word = |name| inner.get(name).and_then(Value::as_str);
                    let solver =
                        word("solver").ok_or_else(|| format!("the object `{key}` must name its \"solver\""))?;
                    let new_scope = word("scope").map_or_else(|| format!("{scope}_sub_{key}"), String::from);
                    if opened.contains(&new_scope) {
                        return Err(format!("two solvers have the scope `{new_scope}`; give each its own"));
                    }
                    opened.push(new_scope.clone());
                    self.set(scope, key, solver, &new_scope)?;
                    let rest = inner.iter().filter(|(key, _)| *key != "solver").map(|(k, v)| (k.clone(), v.clone()));
                    self.add_object(&rest.collect(), &new_scope, opened)?;
                }
                Value::Bool(_) if keys::is_followed(key) && Launch::holds_root() => {
                    log::complain(format!("warning: as in AMGX, `{key}: {value}` is passed over; write 1 or 0"));
                }
                // AMGX passes over these, so files use them for comments.
                Value::Null | Value::Bool(_) | Value::Array(_) => {}
            }
        }
        Ok(())
    }

    fn set(&mut self, scope: &str, key: &str, value: &str, new_scope: &str) -> Result<(), String> {
        if [scope, key, value, new_scope].iter().any(|word| word.is_empty() || word.len() > MAX_WORD_BYTES) {
            return Err(format!("a scope, a key or a value is empty, or longer than {MAX_WORD_BYTES} bytes"));
        }
        let value = value.to_ascii_uppercase();
        keys::check(key, &value)?;
        if key == "block_format" && scope != DEFAULT {
            return Err(format!("block_format is in the scope `{scope}`; as in AMGX, give it in the default scope"));
        }
        self.settings.insert((scope.into(), key.into()), Setting { value, scope: new_scope.into() });
        Ok(())
    }
}
