//! The bytes that pickles hold of meshes and fields.

use halogrid::{Cause, Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub(crate) fn encoded(image: &impl Serialize) -> Result<Vec<u8>> {
    bincode::serde::encode_to_vec((VERSION, image), bincode::config::legacy())
        .map_err(|error| Cause::Internal.error(format!("an object cannot be pickled: {error}")))
}

pub(crate) fn decoded<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let refusal = |cause: &str| Error::Input(format!("the pickle {cause}; to keep a mesh or a field, write a result"));
    let config = bincode::config::legacy();
    let (version, length): (String, _) =
        bincode::serde::decode_from_slice(bytes, config).map_err(|_| refusal("is damaged"))?;
    if version != VERSION {
        return Err(refusal(&format!("is of Halogrid {version}, and only that version reads it")));
    }
    bincode::serde::decode_from_slice(&bytes[length..], config)
        .map(|(image, _)| image)
        .map_err(|_| refusal("is damaged"))
}
