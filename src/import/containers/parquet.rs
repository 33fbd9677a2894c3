//! Converts Parquet to JSON Lines, one row group at a time. Embedded images become data URLs.

use std::{fs::File, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use parquet::{
    file::{
        metadata::ParquetMetaData,
        reader::{FileReader, SerializedFileReader},
    },
    record::{Field, Row, reader::RowIter},
};
use serde::{Serialize, Serializer};

use super::{
    ContainerError,
    error::catch_decoder_panic,
    staging::{ByteBudget, LineWriter, MAX_UNPACKED_BYTES},
};
use crate::{action::MAX_DEPTH, model::MAX_STEPS, support::detect_image_format};

/// The number of values of a column that are decoded at once. Each may be a screenshot.
const BATCH_SIZE: usize = 32;

pub fn has_signature(head: &[u8]) -> bool {
    // Binary data follows the signature, unlike in text that starts with these letters.
    matches!(head, [b'P', b'A', b'R', b'1', next, ..] if next.is_ascii_control() && !next.is_ascii_whitespace())
}

pub fn convert(input: File, output_path: &Path, budget: &ByteBudget) -> Result<(), ContainerError> {
    catch_decoder_panic("Parquet", || {
        let reader = SerializedFileReader::new(input)?;
        check_limits(reader.metadata())?;
        let mut output = LineWriter::create(output_path, budget)?;
        let mut line = Vec::new();
        for row in RowIter::from_file_into(Box::new(reader)).with_batch_size(BATCH_SIZE) {
            line.clear();
            serde_json::to_writer(&mut line, &JsonRow(&row?)).map_err(std::io::Error::from)?;
            output.write_line(&line)?;
        }
        output.finish()
    })
}

/// Checks the sizes that the footer declares, before anything is decompressed.
fn check_limits(metadata: &ParquetMetaData) -> Result<(), ContainerError> {
    let mut row_count = 0u64;
    let mut byte_count = 0u64;
    for group in metadata.row_groups() {
        row_count = row_count.saturating_add(group.num_rows().cast_unsigned());
        for column in group.columns() {
            byte_count = byte_count.saturating_add(column.uncompressed_size().cast_unsigned());
        }
    }
    let columns = metadata.file_metadata().schema_descr().columns();
    if row_count > MAX_STEPS as u64 {
        Err(ContainerError::TooManyRows)
    } else if byte_count > MAX_UNPACKED_BYTES {
        Err(ContainerError::TotalTooLarge)
    } else if columns.iter().any(|column| column.path().parts().len() > MAX_DEPTH) {
        Err(ContainerError::TooDeep)
    } else {
        Ok(())
    }
}

struct JsonRow<'a>(&'a Row);

impl Serialize for JsonRow<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let columns = self.0.get_column_iter();
        serializer.collect_map(columns.map(|(name, field)| (name, JsonField(field))))
    }
}

struct JsonField<'a>(&'a Field);

impl Serialize for JsonField<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Field::Null => serializer.serialize_none(),
            Field::Bool(value) => value.serialize(serializer),
            Field::Byte(value) => value.serialize(serializer),
            Field::Short(value) => value.serialize(serializer),
            Field::Int(value) => value.serialize(serializer),
            Field::Long(value) => value.serialize(serializer),
            Field::UByte(value) => value.serialize(serializer),
            Field::UShort(value) => value.serialize(serializer),
            Field::UInt(value) => value.serialize(serializer),
            Field::ULong(value) => value.serialize(serializer),
            Field::Float16(value) => value.to_f32().serialize(serializer),
            Field::Float(value) => value.serialize(serializer),
            Field::Double(value) => value.serialize(serializer),
            Field::Str(text) => text.serialize(serializer),
            Field::Bytes(bytes) => format_bytes(bytes.data()).serialize(serializer),
            Field::Group(row) => match find_image_field(row) {
                // A damaged image stays an image, so that its step reports it.
                Some(Field::Bytes(bytes)) => format_data_url(bytes.data()).serialize(serializer),
                Some(field) => Self(field).serialize(serializer),
                None => JsonRow(row).serialize(serializer),
            },
            Field::ListInternal(list) => serializer.collect_seq(list.elements().iter().map(Self)),
            Field::MapInternal(map) => {
                let entries = map.entries().iter();
                serializer.collect_map(entries.map(|(key, value)| (format_key(key), Self(value))))
            }
            Field::Decimal(_)
            | Field::Date(_)
            | Field::TimeMillis(_)
            | Field::TimeMicros(_)
            | Field::TimestampMillis(_)
            | Field::TimestampMicros(_) => serializer.collect_str(self.0),
        }
    }
}

/// The content of a Hugging Face `Image` struct: its `bytes`, or else its `path`.
fn find_image_field(row: &Row) -> Option<&Field> {
    let get_field = |expected: &str| {
        row.get_column_iter().find_map(|(name, field)| (name == expected).then_some(field))
    };
    match (row.len(), get_field("bytes")?, get_field("path")) {
        (2, Field::Null, path) => path,
        (2, bytes, Some(_)) | (1, bytes, None) => Some(bytes),
        _ => None,
    }
}

fn format_key(key: &Field) -> String {
    match key {
        Field::Str(text) => text.clone(),
        other => other.to_string(),
    }
}

/// A binary value as a data URL if it is an image, else as text if it is UTF-8.
fn format_bytes(bytes: &[u8]) -> String {
    if detect_image_format(bytes).is_some() {
        return format_data_url(bytes);
    }
    str::from_utf8(bytes).map_or_else(|_| format!("<{} bytes>", bytes.len()), Into::into)
}

fn format_data_url(bytes: &[u8]) -> String {
    let media_type = detect_image_format(bytes).map_or("image/*", |format| format.to_mime_type());
    let mut url = format!("data:{media_type};base64,");
    BASE64_STANDARD.encode_string(bytes, &mut url);
    url
}
