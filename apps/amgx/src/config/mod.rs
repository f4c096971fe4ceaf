//! Configurations. A parameter belongs to one scope, and no scope inherits from another.

mod keys;
mod parse;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::fmt;
use std::fs::File;
use std::io::Read;

use crate::call::{Code, Outcome, call};
use crate::handles::{Handle, Handles, Object};
use crate::pointers::{Out, Text};

pub(crate) const DEFAULT: &str = "default";

#[derive(Clone, Default)]
pub(crate) struct Config {
    /// By scope and key.
    settings: BTreeMap<(String, String), Setting>,
}

#[derive(Clone)]
struct Setting {
    value: String,
    /// For a solver, where its own parameters are.
    scope: String,
}

impl Object for Config {
    const KIND: &str = "config";
}

impl Config {
    fn get(&self, scope: &str, key: &str) -> Option<&Setting> {
        self.settings.get(&(scope.into(), key.into()))
    }

    pub(crate) fn word(&self, scope: &str, key: &str) -> Option<&str> {
        self.get(scope, key).map(|setting| &*setting.value)
    }

    pub(crate) fn number(&self, scope: &str, key: &str) -> Option<f64> {
        self.word(scope, key)?.parse().ok()
    }

    pub(crate) fn is_on(&self, scope: &str, key: &str) -> bool {
        self.number(scope, key).is_some_and(|number| number != 0.0)
    }

    /// Whether the values of a block go column by column.
    pub(crate) fn has_blocks_by_columns(&self) -> bool {
        self.word(DEFAULT, "block_format") == Some("COL_MAJOR")
    }

    /// The name and the scope of the outer solver, and of its preconditioner.
    pub(crate) fn solvers(&self) -> [(&str, &str); 2] {
        let named =
            |scope, key| self.get(scope, key).map_or(("AMG", DEFAULT), |solver| (&*solver.value, &*solver.scope));
        let outer = named(DEFAULT, "solver");
        [outer, named(outer.1, "preconditioner")]
    }

    /// The keys that are given, and for which we make our own choices.
    pub(crate) fn inner_keys(&self) -> BTreeSet<&str> {
        self.settings.keys().map(|(_, key)| &**key).filter(|key| !keys::is_followed(key)).collect()
    }

    /// Takes all of the parameters, or none.
    fn with(mut self, file: Option<Text>, options: Option<Text>) -> Outcome<Self> {
        if let Some(file) = file {
            let (path, mut text) = (file.path()?, Vec::new());
            let read = File::open(path).and_then(|file| file.take(parse::MAX_BYTES as u64 + 1).read_to_end(&mut text));
            read.map_err(|error| Code::IoError.because(format!("{} cannot be read: {error}", path.display())))?;
            self.add(&text, true)
                .map_err(|fault| Code::BadConfiguration.because(format!("{}: {fault}", path.display())))?;
        }
        if let Some(options) = options {
            let text = options.bytes("options").map_err(|error| Code::BadConfiguration.because(error))?;
            self.add(text, false).map_err(|fault| Code::BadConfiguration.because(fault))?;
        }
        Ok(self)
    }
}

/// In the flat form, a parameter a line.
impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.settings.iter().try_for_each(|((scope, key), setting)| match &*setting.scope {
            DEFAULT => writeln!(f, "{scope}:{key}={}", setting.value),
            new_scope => writeln!(f, "{scope}:{key}({new_scope})={}", setting.value),
        })
    }
}

fn create(handles: &mut Handles, out: Out<Handle>, file: Option<Text>, options: Option<Text>) -> Outcome {
    let config = Config::default().with(file, options)?;
    out.set(Handle::NULL)?;
    Ok(out.set(handles.add(config, Handle::NULL))?)
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_config_create(out: Out<Handle>, options: Text) -> Code {
    call("AMGX_config_create", Handle::NULL, |handles| create(handles, out, None, Some(options)))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_config_create_from_file(out: Out<Handle>, file: Text) -> Code {
    call("AMGX_config_create_from_file", Handle::NULL, |handles| create(handles, out, Some(file), None))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_config_create_from_file_and_string(out: Out<Handle>, file: Text, options: Text) -> Code {
    call("AMGX_config_create_from_file_and_string", Handle::NULL, |handles| {
        create(handles, out, Some(file), Some(options))
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_config_add_parameters(config: Out<Handle>, options: Text) -> Code {
    call("AMGX_config_add_parameters", Handle::NULL, |handles| {
        let config = handles.get::<Config>(config.get().unwrap_or(Handle::NULL))?;
        let extended = config.borrow().clone().with(None, Some(options))?;
        config.replace(extended);
        Ok(())
    })
}

/// AMGX's answer, though nothing here depends on it: 2 for classical AMG, else 1.
#[unsafe(no_mangle)]
extern "C" fn AMGX_config_get_default_number_of_rings(config: Handle, rings: Out<c_int>) -> Code {
    call("AMGX_config_get_default_number_of_rings", Handle::NULL, |handles| {
        let config = handles.get::<Config>(config)?;
        let config = config.borrow();
        let amg = config.solvers().into_iter().find(|&(name, _)| name == "AMG");
        let is_classical =
            amg.is_some_and(|(_, scope)| matches!(config.word(scope, "algorithm"), None | Some("CLASSICAL")));
        Ok(rings.set(if is_classical { 2 } else { 1 })?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_config_destroy(config: Handle) -> Code {
    call("AMGX_config_destroy", Handle::NULL, |handles| Ok(handles.remove::<Config>(config)?))
}
