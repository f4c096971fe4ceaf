//! The conditions under which the parts of a kind's file apply.
//!
//! A condition is facts joined by `and`, and such groups joined by `or`. Each may follow `not`.
//!
//! | Fact | Holds if |
//! |---|---|
//! | `time`, `3d`, `outer`, `heat` | The case, the mesh or the boundary is such, or the case has that kind |
//! | `density`, `physics.initial` | The key is given; in `[physics]` |
//! | `poisson > 0.47`, `plane == stress` | It is given as such a constant. There is also `<`. |
//! | `varying viscosity` | It is not one constant everywhere |

use super::key::Setting;
use crate::case::tree::Value;

/// What conditions ask about.
pub(super) struct Facts<'a> {
    pub(super) flags: Vec<&'a str>,
    pub(super) physics: &'a [Setting],
    /// Those of one table, or for the case as a whole those of all.
    pub(super) settings: Vec<&'a Setting>,
}

impl<'a> Facts<'a> {
    pub(super) fn hold(&self, condition: &str) -> bool {
        let words = Vec::from_iter(condition.split_whitespace());
        let mut groups = words.split(|&word| word == "or");
        groups.any(|group| group.split(|&word| word == "and").all(|fact| self.is_true(fact)))
    }

    pub(super) fn given(&self, name: &str) -> impl Iterator<Item = &'a Setting> {
        let (name, others) = name.strip_prefix("physics.").map_or((name, &self.settings[..]), |name| (name, &[]));
        others.iter().copied().chain(self.physics).filter(move |setting| setting.key.name == name)
    }

    fn is_true(&self, fact: &[&str]) -> bool {
        match *fact {
            [] => true,
            ["not", ..] => !self.is_true(&fact[1..]),
            ["varying", name] => {
                let first = self.given(name).next().and_then(|setting| setting.constant);
                self.given(name).any(|setting| first.is_none() || setting.constant != first)
            }
            [name] => self.flags.contains(&name) || self.given(name).next().is_some(),
            [name, comparison, other] => {
                self.given(name).any(|setting| match (setting.constant, other.parse::<f64>()) {
                    (Some(value), Ok(other)) if comparison == "<" => value < other,
                    (Some(value), Ok(other)) if comparison == ">" => value > other,
                    (Some(value), Ok(other)) => value == other,
                    _ => matches!(&setting.entry.value, Value::Text(choice) if choice == other),
                })
            }
            _ => false,
        }
    }
}
