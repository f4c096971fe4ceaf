//! A matrix of capacitances or inductances: each column is the answer to a case in which one terminal is driven.

use halogrid::Result;

use super::given::Table;
use super::key::Setting;
use super::{Kinds, Section, StoredForm};
use crate::case::tree::{Entry, Value, nearest};
use crate::case::{Named, Statement};

/// What a key such as `output.capacitance` asks for.
pub(crate) struct Matrix {
    pub(crate) name: String,
    /// Boundaries or materials, each with the case that drives it and with the size of that drive.
    pub(crate) terminals: Vec<Named<(Statement, f64)>>,
    /// The answer of a boundary is the flow into the mesh. That of a material is the monitor of its name.
    pub(crate) is_of_boundaries: bool,
}

impl Kinds {
    /// The kind whose matrix an entry of `[output]` asks for.
    pub(super) fn matrix_form(&self, entry: &Entry) -> Option<(&StoredForm, &Entry)> {
        let mut matrices = self.forms.iter().filter_map(|form| Some((&**form, form.matrix.as_ref()?)));
        matrices.find(|(_, matrix)| {
            matrix.find("name").and_then(|name| name.word().ok()).is_some_and(|name| entry.is(name))
        })
    }

    pub(in crate::case) fn matrix(&self, root: &Entry) -> Result<Option<Matrix>> {
        let mut asked = root.entries_of("output")?.iter();
        let Some((entry, (form, table))) = asked.find_map(|entry| Some((entry, self.matrix_form(entry)?))) else {
            return Ok(None);
        };
        if self.forms.len() > 1 || root.find("time").or(root.find("modes")).is_some() {
            return Err(entry.place().error(format!("is for a steady case of the kind `{}` alone", form.name)));
        }
        let [_, drive, off, response] = table.pick(["name", "drive", "off", "response"])?;
        let (drive, off) = (table.needs(drive, "drive")?.word()?, table.needs(off, "off")?.words()?);
        let section = if response.is_some() { Section::Materials } else { Section::Boundaries };
        let key = form.keys(section).iter().find(|key| key.name == drive);
        let key = key.ok_or_else(|| table.place().error("drives no key of the kind"))?;
        let setting =
            |value| Setting { key: key.clone(), entry: entry.with(Value::Number(value)), constant: Some(value) };

        let (mut idle, names) = (self.clone(), entry.items().iter().map(Entry::group).collect::<Result<Vec<_>>>()?);
        for setting in idle.tables.iter_mut().flatten().flat_map(|table| &mut table.settings[0]) {
            if off.contains(&setting.key.name) {
                (setting.entry.value, setting.constant) = (Value::Number(0.0), Some(0.0));
            }
        }
        let mut places = Vec::new();
        for Named { name, place, .. } in &names {
            let (all, tables) = (&self.tables[section as usize], &mut idle.tables[section as usize]);
            let at = tables.iter().position(|table| table.header.key == *name).unwrap_or(tables.len());
            let is_driven = |table: &&Table| table.settings[0].iter().any(|setting| setting.key.name == drive);
            if places.contains(&at) {
                return Err(place.error(format!("lists `{name}` twice; give each once")));
            } else if section == Section::Boundaries {
                let header = Entry { key: name.clone(), ..entry.with(Value::Table(Vec::new())) };
                tables.extend((at == tables.len()).then_some(Table { header, settings: Vec::new() }));
                tables[at].settings = vec![vec![setting(0.0)]];
            } else if all.get(at).filter(is_driven).is_none() {
                let advice = nearest(name, all.iter().filter(is_driven).map(|table| &*table.header.key));
                return Err(place.error(format!("lists `{name}`, which is no material with a `{}`; {advice}", key.key)));
            }
            places.push(at);
        }
        let mut root = root.clone();
        root.children().retain(|table| !table.is("output") && !table.is("adapt"));
        if let Some(response) = response {
            let own = |key: &str, value| Entry { key: key.into(), ..entry.with(value) };
            let integral = own("integral", Value::Text(format!("{}.{}", form.name, response.word()?)));
            let monitor = |part: &Named<()>| {
                own(&part.name, Value::Table(vec![integral.clone(), own("in", Value::Text(part.name.clone()))]))
            };
            let monitors = own("monitors", Value::Table(names.iter().map(monitor).collect()));
            root.children().push(own("output", Value::Table(vec![monitors])));
        }
        // A terminal is driven as in the case, where that gives it a constant. This counts if the case is nonlinear.
        let terminal = |(name, &at): (&Named<()>, &usize)| {
            let given = self.tables[section as usize].get(at).into_iter().flat_map(|table| &table.settings[0]);
            let given = given.filter(|own| own.key.name == drive).find_map(|own| own.constant);
            let (size, mut kinds) = (given.filter(|&size| size != 0.0).unwrap_or(1.0), idle.clone());
            let settings = kinds.tables[section as usize][at].settings[0].iter_mut();
            settings.filter(|own| own.key.name == drive).for_each(|own| *own = setting(size));
            name.with((Statement { root: root.clone(), kinds: Some(kinds) }, size))
        };
        Ok(Some(Matrix {
            name: entry.key.to_lowercase(),
            terminals: names.iter().zip(&places).map(terminal).collect(),
            is_of_boundaries: response.is_none(),
        }))
    }
}
