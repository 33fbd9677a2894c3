//! BrowserGym's pickles, read as data and never run. They hold API keys, so only named
//! fields are exposed.

use std::{io, path::Path, thread};

use serde_pickle::{DeOptions, HashableValue, Value};

use crate::{action::MAX_DEPTH, support::file};

/// The opcodes that start a list, a tuple, a dict or a set.
const CONTAINER_OPCODES: &[u8] = b"](}\x85\x86\x87\x8f";
/// Stack headroom for the parser itself, in nesting levels.
const BASE_STACK_LEVELS: usize = 1024;
const STACK_BYTES_PER_LEVEL: usize = if cfg!(debug_assertions) { 8192 } else { 1024 };

pub struct Pickle(Value);

impl Pickle {
    pub fn read(path: &Path) -> io::Result<Self> {
        let bytes = if path.extension().is_some_and(|extension| extension == "gz") {
            file::read_capped(flate2::read::GzDecoder::new(file::open(path)?))?
        } else {
            file::read(path)?
        };
        // The parser recurses with no limit, so it gets a stack as deep as the file could nest.
        let levels = bytes.iter().filter(|byte| CONTAINER_OPCODES.contains(byte)).count();
        let parser = thread::Builder::new()
            .stack_size((levels + BASE_STACK_LEVELS) * STACK_BYTES_PER_LEVEL)
            .spawn(move || {
                let options = DeOptions::new().replace_unresolved_globals();
                let value =
                    serde_pickle::value_from_slice(&bytes, options).map_err(io::Error::other)?;
                if is_within_depth(&value, MAX_DEPTH) {
                    Ok(Self(value))
                } else {
                    Err(io::Error::other(format!("nested past the limit of {MAX_DEPTH} levels")))
                }
            })?;
        parser.join().unwrap_or_else(|_| Err(io::Error::other("invalid pickle data")))
    }

    /// The text or number at the end of a path of attribute names and list indices.
    pub fn get_scalar(&self, path: &[&str]) -> Option<String> {
        let leaf = path.iter().try_fold(&self.0, |value, name| get_child(value, name))?;
        match unwrap_leaf(leaf) {
            Value::String(text) => Some(text.clone()),
            Value::I64(number) => Some(number.to_string()),
            Value::F64(number) => Some(number.to_string()),
            _ => None,
        }
    }
}

fn is_within_depth(value: &Value, levels: usize) -> bool {
    let is_shallow = |inner| levels > 0 && is_within_depth(inner, levels - 1);
    match value {
        Value::List(items) | Value::Tuple(items) => items.iter().all(is_shallow),
        Value::Dict(fields) => fields.values().all(is_shallow),
        _ => true,
    }
}

fn get_field<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
    let Value::Dict(fields) = value else { return None };
    fields.get(&HashableValue::String(name.into()))
}

/// omegaconf keeps a container's children in `_content`.
fn get_child<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
    match get_field(value, "_content").unwrap_or(value) {
        Value::List(items) | Value::Tuple(items) => items.get(name.parse::<usize>().ok()?),
        container => get_field(container, name),
    }
}

/// omegaconf keeps a leaf's value in `_val`.
fn unwrap_leaf(value: &Value) -> &Value {
    get_field(value, "_val").unwrap_or(value)
}
