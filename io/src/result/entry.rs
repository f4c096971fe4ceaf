//! The small things in a result file, which rank 0 has whole.

use hdf5::types::VarLenUnicode;

/// Grows when a reader of the previous version would misread a file.
pub(super) const FORMAT_VERSION: i32 = 1;

/// A dataset, an attribute of the file, or a link.
#[derive(Clone)]
pub(super) enum Entry {
    Attribute(i32),
    Spacing([f64; 3]),
    Integer(i64),
    Integers(Vec<i64>),
    Number(f64),
    /// Rows of a width, or a plain list.
    Numbers(Vec<f64>, Option<usize>),
    Text(String),
    Texts(Vec<String>),
    /// To the same path in another file.
    Link(String),
}

impl Entry {
    pub(super) fn write(&self, file: &hdf5::File, path: &str) -> hdf5::Result<()> {
        let unicode = |text: &String| text.parse::<VarLenUnicode>().map_err(|error| error.to_string());
        match self {
            Self::Attribute(value) => file.new_attr::<i32>().create(path)?.write_scalar(value),
            Self::Spacing(spacing) => file.new_attr_builder().with_data(spacing).create(path).map(drop),
            Self::Integer(value) => file.new_dataset::<i64>().create(path)?.write_scalar(value),
            Self::Integers(values) => file.new_dataset_builder().with_data(values).create(path).map(drop),
            Self::Number(value) => file.new_dataset::<f64>().create(path)?.write_scalar(value),
            Self::Numbers(values, width) => {
                let shape = width.map_or(vec![values.len()], |width| vec![values.len() / width, width]);
                file.new_dataset::<f64>().shape(shape).create(path)?.write_raw(values)
            }
            Self::Text(text) => file.new_dataset::<VarLenUnicode>().create(path)?.write_scalar(&unicode(text)?),
            Self::Texts(texts) => {
                let texts = texts.iter().map(unicode).collect::<Result<Vec<_>, _>>()?;
                file.new_dataset_builder().with_data(&texts).create(path).map(drop)
            }
            Self::Link(other) => file.link_external(other, &format!("/{path}"), path),
        }
    }
}
