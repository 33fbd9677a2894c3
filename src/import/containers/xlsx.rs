//! Converts each sheet of an Excel workbook to CSV.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufReader, Seek},
    path::{Path, PathBuf},
};

use calamine::{Data, DataRef, Reader, SheetType, Xlsx};

use super::{
    ContainerError,
    error::catch_decoder_panic,
    staging::{self, ByteBudget},
};
use crate::import::archive;

/// The characters that some file system forbids in a name.
const RESERVED_CHARACTERS: [char; 9] = ['/', '\\', ':', '*', '?', '"', '<', '>', '|'];

/// The non-empty cells of a sheet, by row index and column index.
type Cells = BTreeMap<(u32, u32), String>;

/// Whether the zip in `handle` is a workbook.
pub fn is_workbook(handle: &File) -> bool {
    zip::ZipArchive::new(BufReader::new(handle))
        .is_ok_and(|archive| archive.index_for_name("xl/workbook.xml").is_some())
}

/// Writes each sheet that has a cell to `{base_path}[{sheet name}]`, and returns those paths.
pub fn convert(
    mut input: File,
    base_path: &Path,
    budget: &ByteBudget,
) -> Result<Vec<PathBuf>, ContainerError> {
    archive::verify_zip_sizes(&input, budget)?;
    input.rewind()?;
    catch_decoder_panic("xlsx", || {
        let mut workbook = Xlsx::new(BufReader::new(input))?;
        let mut paths = Vec::new();
        for sheet in workbook.sheets_metadata().to_vec() {
            if sheet.typ != SheetType::WorkSheet {
                continue;
            }
            let cells = read_cells(&mut workbook, &sheet.name)?;
            if !cells.is_empty() {
                let path = choose_sheet_path(base_path, &sheet.name, paths.len());
                write_csv(&cells, &sheet.name, &path, budget)?;
                paths.push(path);
            }
        }
        if paths.is_empty() { Err(ContainerError::EmptyWorkbook) } else { Ok(paths) }
    })
}

fn choose_sheet_path(base_path: &Path, sheet_name: &str, sheet_index: usize) -> PathBuf {
    let mut path = base_path.as_os_str().to_owned();
    path.push(format!("[{}]", sheet_name.replace(RESERVED_CHARACTERS, "_")));
    // Two names may differ only in reserved characters.
    if Path::new(&path).exists() {
        path.push(format!("[{}]", sheet_index + 1));
    }
    path.into()
}

fn read_cells(
    workbook: &mut Xlsx<BufReader<File>>,
    sheet_name: &str,
) -> Result<Cells, ContainerError> {
    let mut reader = workbook.worksheet_cells_reader(sheet_name)?;
    let mut cells = Cells::new();
    // Shared strings let a small sheet expand without bound.
    let mut byte_count = 0;
    while let Some(cell) = reader.next_cell_with_formula()? {
        let text = match (cell.value, cell.formula) {
            // A library saves a formula without its result. It must not pass for an empty cell.
            (DataRef::Empty, Some(formula)) => format!("={formula}"),
            (value, _) => Data::from(value).to_string(),
        };
        byte_count += text.len() as u64;
        if byte_count > crate::support::file::MAX_RECORD_BYTES {
            return Err(ContainerError::MemberTooLarge(format!("sheet {sheet_name}")));
        }
        if !text.is_empty() {
            cells.insert(cell.pos, text);
        }
    }
    Ok(cells)
}

/// Writes the rectangle from cell A1 to the last non-empty row and column, as Excel does.
fn write_csv(
    cells: &Cells,
    sheet_name: &str,
    path: &Path,
    budget: &ByteBudget,
) -> Result<(), ContainerError> {
    let last_row = cells.keys().map(|(row, _)| *row).max().unwrap_or_default();
    let last_column = cells.keys().map(|(_, column)| *column).max().unwrap_or_default();
    let separator_count = (u64::from(last_row) + 1).saturating_mul(u64::from(last_column) + 1);
    let text_length: u64 = cells.values().map(|text| text.len() as u64).sum();
    let byte_count = separator_count.saturating_add(text_length);
    budget.consume_member(&format!("sheet {sheet_name}"), byte_count)?;
    let mut writer = csv::Writer::from_writer(staging::create_file(path)?);
    for row in 0..=last_row {
        let get_text = |column| cells.get(&(row, column)).map_or("", String::as_str);
        writer.write_record((0..=last_column).map(get_text)).map_err(io::Error::from)?;
    }
    Ok(writer.flush()?)
}
