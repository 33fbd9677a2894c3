//! Why a container could not be unpacked or converted.

use std::{io, panic};

use super::Compression;

#[derive(Debug, thiserror::Error)]
pub enum ContainerError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Zip(#[from] zip::result::ZipError),
    #[error("cannot read the tar archive: {0}")]
    Tar(#[source] io::Error),
    #[error("cannot decompress the {0} data: {1}")]
    Decompression(Compression, #[source] io::Error),
    #[error("cannot read the workbook: {0}")]
    Xlsx(#[from] calamine::XlsxError),
    #[error("cannot read the Parquet file: {0}")]
    Parquet(#[from] parquet::errors::ParquetError),
    #[error("the {0} data is corrupt, or uses an unsupported feature")]
    DecoderPanicked(&'static str),
    #[error("{0} unpacks past the limit of 1 GiB")]
    MemberTooLarge(String),
    #[error("the file unpacks past the limit of 16 GiB")]
    TotalTooLarge,
    #[error("{0} is larger than its declared size")]
    SizeMismatch(String),
    #[error("{}", crate::import::sink::TOO_MANY_STEPS)]
    TooManyRows,
    #[error("nested past the limit of {} levels", crate::action::MAX_DEPTH)]
    TooDeep,
    #[error("an archive inside an archive or a compressed file is not read; unpack it first")]
    NestedArchive,
    #[error("the file is compressed twice; decompress it once first")]
    NestedCompression,
    #[error("row {row_number} has {cell_count} cells under {column_count} column names")]
    RowLengthMismatch { row_number: usize, cell_count: usize, column_count: usize },
    #[error("every sheet of the workbook is empty")]
    EmptyWorkbook,
    #[error(
        "this is a list of rows without column names, as pandas writes with orient=\"values\"; \
         write it with orient=\"records\""
    )]
    UnnamedColumns,
}

impl ContainerError {
    /// Whether the file is intact, and holds no run.
    pub fn is_unrecognized(&self) -> bool {
        matches!(self, Self::EmptyWorkbook | Self::UnnamedColumns)
    }
}

/// Runs `decode`, whose library asserts on some corrupt input, and turns a panic into an error.
pub fn catch_decoder_panic<T>(
    format_name: &'static str,
    decode: impl FnOnce() -> Result<T, ContainerError>,
) -> Result<T, ContainerError> {
    panic::catch_unwind(panic::AssertUnwindSafe(decode))
        .unwrap_or(Err(ContainerError::DecoderPanicked(format_name)))
}
