//! The tags of elements, and the names of sets of tags.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

/// The index of a set of tags in [`Groups::tags`].
pub type Label = u32;

/// The groups of one dimension.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Groups {
    /// The tags of each label, ascending.
    pub tags: Vec<Vec<i32>>,
    /// The tags of each name.
    pub names: BTreeMap<String, BTreeSet<i32>>,
    /// The tags of the facets that were outer ones until their parts were merged.
    pub merged_tags: BTreeSet<i32>,
    #[serde(skip)]
    labels: HashMap<Vec<i32>, Label>,
    /// The labels that have each tag, from the first use until a label is added.
    #[serde(skip)]
    labels_by_tag: OnceLock<BTreeMap<i32, Vec<Label>>>,
}

impl Groups {
    /// The label of a set of tags.
    pub fn label(&mut self, tags: &[i32]) -> Label {
        // Serialization leaves the map out.
        if self.labels.is_empty() {
            self.labels.extend(self.tags.iter().cloned().zip(0..));
        }
        if let Some(&label) = self.labels.get(tags) {
            return label;
        }
        self.labels_by_tag.take();
        let set = Vec::from_iter(BTreeSet::from_iter(tags.iter().copied()));
        *self.labels.entry(set).or_insert_with_key(|set| {
            self.tags.push(set.clone());
            self.tags.len() as Label - 1
        })
    }

    /// The label of an element that was listed once with each of `labels`.
    pub fn union(&mut self, labels: impl Iterator<Item = Label>) -> Label {
        let tags: Vec<_> = labels.flat_map(|label| self.tags[label as usize].clone()).collect();
        self.label(&tags)
    }

    /// The label for elements of a file that tags none: 1, unless that might give them a name.
    pub fn default_label(&mut self) -> Label {
        self.label(if self.names.is_empty() { &[1] } else { &[] })
    }

    /// Adds a tag to the group of this name.
    pub fn name(&mut self, name: &str, tag: i32) {
        self.names.entry(name.into()).or_default().insert(tag);
    }

    /// The labels that have each tag.
    pub fn labels_by_tag(&self) -> &BTreeMap<i32, Vec<Label>> {
        self.labels_by_tag.get_or_init(|| {
            let mut labels = BTreeMap::<_, Vec<_>>::new();
            for (label, tags) in (0..).zip(&self.tags) {
                tags.iter().for_each(|&tag| labels.entry(tag).or_default().push(label));
            }
            labels
        })
    }

    /// The labels that have any of `tags`.
    pub fn labels_with<'a>(&self, tags: impl IntoIterator<Item = &'a i32>) -> BTreeSet<Label> {
        tags.into_iter().filter_map(|tag| self.labels_by_tag().get(tag)).flatten().copied().collect()
    }

    /// The lowest tag of a label, or 0 if it has none.
    #[inline]
    pub fn lowest_tag(&self, label: Label) -> i32 {
        self.tags[label as usize].first().copied().unwrap_or(0)
    }

    /// Each name with each of its tags.
    pub fn named_tags(&self) -> impl Iterator<Item = (&String, i32)> {
        self.names.iter().flat_map(|(name, tags)| tags.iter().map(move |&tag| (name, tag)))
    }
}
