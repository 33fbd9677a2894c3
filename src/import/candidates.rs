//! Finds the points, boxes and sizes among a table's fields, and compares them row by row.

use super::{
    BoxFormat,
    field_name::{FieldName, Term},
    fields::Field,
    json::{Numbers, RawJson},
    table::parse_cell,
};

/// The share of rows in which two candidates must be equal to count as one.
const MIN_AGREEMENT: f64 = 0.8;
/// The axis words of a box's four columns.
const CORNER_AXES: [[&str; 4]; 4] = [
    ["x1", "y1", "x2", "y2"],
    ["x0", "y0", "x1", "y1"],
    ["xmin", "ymin", "xmax", "ymax"],
    ["left", "top", "right", "bottom"],
];
const FIRST_CORNER_AXES: [[&str; 2]; 3] = [["x1", "y1"], ["xmin", "ymin"], ["left", "top"]];
const EXTENT_AXES: [[&str; 2]; 2] = [["w", "h"], ["width", "height"]];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Point,
    Box,
    Size,
    /// Text or a tool call. Its numbers are those of its action's first point.
    Response,
}

/// One field, or several columns of one number each, that may fill a role.
#[derive(Clone)]
pub struct Candidate {
    pub paths: Vec<String>,
    pub shape: Shape,
    pub name: FieldName,
    /// The trace key that its first path is documented to have.
    pub documented_key: Option<&'static str>,
    /// The numbers of each row.
    pub values: Vec<Option<Numbers>>,
}

impl Candidate {
    pub fn new(field: &Field, shape: Shape, values: Vec<Option<Numbers>>) -> Self {
        Self {
            paths: vec![field.path.clone()],
            shape,
            name: field.name.clone(),
            documented_key: field.documented_key,
            values,
        }
    }

    fn from_columns(columns: &[&Field], shape: Shape) -> Self {
        let get_numbers = |row_index: usize| {
            columns.iter().map(|column| parse_cell(column.values[row_index]?, "").ok()).collect()
        };
        let values = (0..columns[0].values.len()).map(get_numbers).collect();
        let paths = columns.iter().map(|column| column.path.clone()).collect();
        Self { paths, ..Self::new(columns[0], shape, values) }
    }

    pub fn value_count(&self) -> usize {
        self.values.iter().flatten().count()
    }

    pub fn is_named(&self, path: &str) -> bool {
        self.paths == [path]
    }

    /// Whether all of its numbers are within 0–1.
    pub fn is_fractional(&self) -> bool {
        let mut numbers = self.values.iter().flatten().flatten();
        self.value_count() > 0 && numbers.all(|number| number.abs() <= 1.0)
    }

    pub fn is_normalized(&self) -> bool {
        self.is_fractional() || self.name.has_any(&[Term::Normalized, Term::Grid1000])
    }

    fn zip_values<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl Iterator<Item = (&'a Numbers, &'a Numbers)> {
        let pairs = self.values.iter().zip(&other.values);
        pairs.filter_map(|(left, right)| left.as_ref().zip(right.as_ref()))
    }

    /// Whether any row has both.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.zip_values(other).next().is_some()
    }

    /// Whether the two are equal, up to rounding, in nearly all rows that have both.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let tolerance = if self.is_fractional() || other.is_fractional() { 0.001 } else { 0.5 };
        let equal_pairs = self.zip_values(other).filter(|(left, right)| {
            left.iter().zip(*right).all(|(left, right)| (left - right).abs() <= tolerance)
        });
        equal_pairs.count() as f64 >= self.zip_values(other).count() as f64 * MIN_AGREEMENT
    }

    /// Whether its point is inside `boxes` in every row that has both, in one box format.
    pub fn is_always_inside(&self, boxes: &Self) -> bool {
        let is_inside = |format: BoxFormat| {
            self.zip_values(boxes).all(|(point, numbers)| {
                let (&[x, y], Ok(numbers)) = (&point[..], numbers[..].try_into()) else {
                    return false;
                };
                let [x1, y1, x2, y2] = format.to_corners(numbers);
                (x1..=x2).contains(&x) && (y1..=y2).contains(&y)
            })
        };
        self.overlaps(boxes)
            && match find_named_box_format(&boxes.paths) {
                Some(format) => is_inside(format),
                None => is_inside(BoxFormat::Xyxy) || is_inside(BoxFormat::Xywh),
            }
    }
}

/// The box format that the names of `paths` state.
pub fn find_named_box_format(paths: &[String]) -> Option<BoxFormat> {
    match paths {
        [path] if path.contains("cywh") || path.contains("ycwh") => Some(BoxFormat::Cxcywh),
        [path] if path.contains("yxyx") => Some(BoxFormat::Yxyx),
        [path] if path.contains("xywh") => Some(BoxFormat::Xywh),
        [path] if path == "box" || path.contains("xyxy") || path.contains("ltrb") => {
            Some(BoxFormat::Xyxy)
        }
        [first, _, third, _] => match FieldName::parse(third).split_axis()?.0 {
            "w" | "width"
                if ["cx", "xc", "center", "centre"]
                    .iter()
                    .any(|word| FieldName::parse(first).has_word(word)) =>
            {
                Some(BoxFormat::Cxcywh)
            }
            "y2" | "ymax" | "bottom" => Some(BoxFormat::Yxyx),
            "w" | "width" => Some(BoxFormat::Xywh),
            _ => Some(BoxFormat::Xyxy),
        },
        _ => None,
    }
}

/// The fields whose values are lists of two or four numbers, and the groups of number columns.
pub fn find_coordinates(fields: &[&Field]) -> Vec<Candidate> {
    let mut candidates: Vec<_> = fields.iter().filter_map(|field| classify_list(field)).collect();
    let has_prediction = fields.iter().any(|field| {
        matches!(field.documented_key, Some("reply" | "point")) || field.name.is_prediction()
    });
    let mut columns = NumberColumns::new(fields);
    columns.take_boxes(has_prediction, &mut candidates);
    columns.take_pairs(&mut candidates);
    candidates
}

fn classify_list(field: &Field) -> Option<Candidate> {
    let name = &field.name;
    let is_size = name.has(Term::Size) && !name.has(Term::Box);
    let is_box_list = |value: RawJson| {
        name.has(Term::Box) && value.to_numbers().is_some_and(|numbers| numbers.len() % 4 == 0)
    };
    // In a column such as `x`, a comma is a decimal separator.
    let is_number_column =
        name.count(Term::Axis) == 1 && field.is_mostly(|value| value.0.starts_with('"'));
    let shape = match field.documented_key {
        _ if is_number_column => return None,
        _ if field.has_number_lists(2) && is_size => Shape::Size,
        _ if field.has_number_lists(2) => Shape::Point,
        _ if field.has_number_lists(4) || field.is_mostly(is_box_list) => Shape::Box,
        Some("point") if field.is_empty() => Shape::Point,
        _ => return None,
    };
    let length = if shape == Shape::Box { 4 } else { 2 };
    let to_numbers = |value: &Option<RawJson>| {
        value.and_then(RawJson::to_numbers).filter(|numbers| numbers.len() == length)
    };
    Some(Candidate::new(field, shape, field.values.iter().map(to_numbers).collect()))
}

struct NumberColumn<'a> {
    field: &'a Field<'a>,
    axis: &'a str,
    /// The words of its name other than `axis`.
    stem: String,
}

/// The columns of single numbers that are in no candidate yet.
struct NumberColumns<'a>(Vec<NumberColumn<'a>>);

impl<'a> NumberColumns<'a> {
    fn new(fields: &[&'a Field<'a>]) -> Self {
        // The reader reports a cell such as `12 px`, so the column must not be passed over.
        let is_number = |value: RawJson| {
            let text = value.0.trim_start_matches(['"', ' ', '-', '+', '.']);
            text.starts_with(char::is_numeric)
        };
        let columns = fields.iter().filter_map(|field| {
            let (axis, stem) = field.name.split_axis()?;
            let is_numeric = field.is_empty() || field.present_values().any(is_number);
            is_numeric.then_some(NumberColumn { field, axis, stem })
        });
        Self(columns.collect())
    }

    fn list_stems(&self) -> Vec<String> {
        let mut stems: Vec<_> = self.0.iter().map(|column| column.stem.clone()).collect();
        stems.sort_unstable();
        stems.dedup();
        stems
    }

    fn find(&self, stem: &str, axes: &[&str]) -> Option<Vec<&'a Field<'a>>> {
        let find_axis = |axis: &&str| {
            let column = self.0.iter().find(|column| column.stem == stem && column.axis == *axis);
            Some(column?.field)
        };
        axes.iter().map(find_axis).collect()
    }

    fn find_documented(&self, keys: &[&str]) -> Option<Vec<&'a Field<'a>>> {
        let mut fields = keys.iter().map(|key| {
            let mut fields = self.0.iter().map(|column| column.field);
            fields.find(|field| field.documented_key == Some(*key))
        });
        fields.by_ref().collect()
    }

    fn take(&mut self, fields: &[&Field], shape: Shape) -> Candidate {
        self.0.retain(|column| fields.iter().all(|field| field.path != column.field.path));
        Candidate::from_columns(fields, shape)
    }

    fn take_boxes(&mut self, has_prediction: bool, candidates: &mut Vec<Candidate>) {
        for stem in self.list_stems() {
            let name = FieldName::parse(&stem);
            let corners = CORNER_AXES.iter().find_map(|axes| self.find(&stem, axes));
            let extent = EXTENT_AXES.iter().find_map(|axes| self.find(&stem, axes));
            // Plain `x`, `y`, `width` and `height` are a click and the screenshot's size.
            let is_xy_a_corner = name.is_truth()
                || name.has(Term::Box)
                || has_prediction && stem.is_empty() && self.find("", &["w", "h"]).is_some();
            let is_xy_a_corner =
                is_xy_a_corner && !name.has_word("center") && !name.has_word("centre");
            let corner = (FIRST_CORNER_AXES.iter().find_map(|axes| self.find(&stem, axes)))
                .or_else(|| self.find(&stem, &["x", "y"]).filter(|_| is_xy_a_corner));
            let has_box_extent =
                stem.is_empty() && self.find_documented(&["extent.0", "extent.1"]).is_some();
            let sized = corner.zip(extent).filter(|(_, extent)| {
                !has_box_extent || extent[0].documented_key == Some("extent.0")
            });
            if let Some(fields) =
                corners.or(sized.map(|(corner, extent)| [corner, extent].concat()))
            {
                candidates.push(self.take(&fields, Shape::Box));
            }
        }
        // Documented names need not share a stem.
        let layouts = [
            ["box.0", "box.1", "box.2", "box.3"],
            ["box.0", "box.1", "extent.0", "extent.1"],
            ["box.0", "box.1", "size.0", "size.1"],
            ["truth.0", "truth.1", "extent.0", "extent.1"],
        ];
        if let Some(fields) = layouts.iter().find_map(|keys| self.find_documented(keys)) {
            candidates.push(self.take(&fields, Shape::Box));
        }
    }

    fn take_pairs(&mut self, candidates: &mut Vec<Candidate>) {
        for stem in self.list_stems() {
            if let Some(fields) = self.find(&stem, &["x", "y"]) {
                candidates.push(self.take(&fields, Shape::Point));
            }
            for axes in EXTENT_AXES.iter().rev() {
                if let Some(fields) = self.find(&stem, axes) {
                    candidates.push(self.take(&fields, Shape::Size));
                }
            }
        }
    }
}
