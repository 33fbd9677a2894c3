//! Replaces the coordinate literals of a response, and no other byte.
//!
//! A literal is a coordinate if perturbing it moves a parsed point, so this module has no knowledge
//! of any syntax. Each conversion is verified by parsing its result.

use std::{collections::HashMap, ops::Range};

use super::{
    Action, ActionFormat, Gesture, ParseError, TextEdit, apply_edits,
    literal::parse_leading_number,
    scanner::scan_actions,
    verbs::{PointerMode, Verb},
};
use crate::geometry::{Model, Point, Points, format_number};

/// Exact in binary, and too small to change how the parser compares two coordinates.
const PERTURBATION: f64 = 1.0 / 1024.0;
/// The tolerance for floating-point error.
const EPSILON: f64 = 1e-7;
/// PaliGemma's location tokens have a fixed number of digits.
const LOCATION_TOKEN_PREFIX: &str = "<loc";
const LOCATION_TOKEN_DIGITS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RewriteError {
    #[error(transparent)]
    Parse(#[from] ParseError),
    #[error("the output ends inside an action or inside its reasoning")]
    Truncated,
    #[error("the coordinates of an action are not pairs of numbers")]
    InvalidCoordinates,
    #[error("the actions have too many numbers to locate their coordinates")]
    BudgetExhausted,
    #[error("the syntax of an action cannot express the converted points")]
    VerificationFailed,
}

/// The remaining bytes that may be parsed to locate literals, which takes quadratic time.
#[derive(Debug)]
pub struct ParseBudget(usize);

impl Default for ParseBudget {
    fn default() -> Self {
        Self(64 << 20)
    }
}

impl ParseBudget {
    fn charge_bytes(&mut self, byte_count: usize) -> Result<(), RewriteError> {
        self.0 = self.0.checked_sub(byte_count).ok_or(RewriteError::BudgetExhausted)?;
        Ok(())
    }
}

/// Which of the parsed actions are rewritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ActionFilter {
    All,
    /// Calls, objects and tags, but no coordinates in prose.
    Structured,
    /// The object that the text starts with, but no action that its strings quote.
    Outermost,
}

/// How a literal contributes to a point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Role {
    /// The literal is the point's coordinate.
    Coordinate,
    /// The point is the center of a box, and the literal belongs to a corner.
    Corner,
    /// The literal is added to an earlier point.
    Offset,
}

/// The first parsed coordinate that depends on a literal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Slot {
    action_index: usize,
    point_index: usize,
    axis: usize,
}

#[derive(Clone, Debug)]
struct Number {
    range: Range<usize>,
    value: f64,
}

#[derive(Clone, Debug)]
struct Literal {
    number: Number,
    slot: Slot,
    role: Role,
}

/// The result of [`ActionText::convert_points`].
pub struct Conversion {
    pub edits: Vec<TextEdit>,
    pub converted: ActionText,
    /// The argument of [`ActionText::replace_literals`] that reverts the conversion.
    pub original_literals: Vec<String>,
}

/// A text, and those of its actions that have points.
pub struct ActionText {
    text: String,
    format: Option<&'static ActionFormat>,
    filter: ActionFilter,
    /// Parsed after [`mask_releases`].
    actions: Vec<Action>,
}

impl ActionText {
    pub fn parse(
        text: String,
        format: Option<&'static ActionFormat>,
        filter: ActionFilter,
    ) -> Result<Self, RewriteError> {
        let actions = parse_filtered(&mask_releases(&text), format, filter)?;
        Ok(Self { text, format, filter, actions })
    }

    /// Every point that the text states, including those between a press and its release.
    pub fn list_stated_points(&self) -> Vec<Point<Model>> {
        self.actions.iter().flat_map(|action| action.points.iter().copied()).collect()
    }

    /// Pairs each point that [`super::parse_all`] reads with its counterpart in `converted`.
    pub fn pair_points(&self, converted: &Self) -> Vec<[Point<Model>; 2]> {
        let [originals, results] = [self, converted].map(|source| {
            parse_filtered(&source.text, source.format, source.filter).unwrap_or_default()
        });
        let mut pairs = Vec::new();
        for (original, result) in originals.iter().zip(&results) {
            for (index, point) in original.points.iter().enumerate() {
                pairs.extend(get_or_last(&result.points, index).map(|result| [*point, result]));
            }
        }
        pairs
    }

    /// Applies the affine `convert` to each point, and rounds half to even at `decimals` digits.
    pub fn convert_points(
        &self,
        convert: impl Fn(Point<Model>) -> Point<Model>,
        decimals: usize,
        budget: &mut ParseBudget,
    ) -> Result<Conversion, RewriteError> {
        let literals = self.locate_literals(budget)?;
        let targets: Vec<_> =
            self.actions.iter().map(|action| convert_action(action, &convert)).collect();
        let factor = 10f64.powi(decimals as i32);
        let mut edits = Vec::new();
        for (literal, pair) in literals.iter().zip(pair_literals(&literals)) {
            let Slot { action_index, point_index, axis } = literal.slot;
            let target = match literal.role {
                Role::Coordinate => targets
                    .get(action_index)
                    .and_then(|points| get_or_last(points, point_index))
                    .ok_or(RewriteError::VerificationFailed)?,
                Role::Corner => convert(pair),
                Role::Offset => (convert(pair) - convert(Point::origin())).to_point(),
            };
            let value = (target.to_array()[axis] * factor).round_ties_even() / factor;
            if value != literal.number.value {
                let range = literal.number.range.clone();
                let is_token = self.text[..range.start].ends_with(LOCATION_TOKEN_PREFIX);
                let width = if is_token && value >= 0.0 { LOCATION_TOKEN_DIGITS } else { 0 };
                let replacement = format!("{:0>width$}", format_number(value, decimals));
                edits.push(TextEdit { range, replacement });
            }
        }

        // The rounding errors of relative moves accumulate.
        let offset_count = literals.iter().filter(|literal| literal.role == Role::Offset).count();
        let tolerance = (1 + offset_count) as f64 * 0.5 / factor + EPSILON;
        let converted = self.parse_edited(&edits).or(Err(RewriteError::VerificationFailed))?;
        if !converted.has_points(&targets, tolerance) {
            return Err(RewriteError::VerificationFailed);
        }
        let original_literals =
            literals.into_iter().map(|literal| self.text[literal.number.range].into()).collect();
        Ok(Conversion { edits, converted, original_literals })
    }

    /// The edits that replace the coordinate literals, in the order of the parsed points.
    pub fn replace_literals(
        &self,
        replacements: &[String],
        budget: &mut ParseBudget,
    ) -> Result<Vec<TextEdit>, RewriteError> {
        let literals = self.locate_literals(budget)?;
        if literals.len() != replacements.len() {
            return Err(RewriteError::VerificationFailed);
        }
        let edits = (literals.into_iter().zip(replacements.iter().cloned()))
            .map(|(literal, replacement)| TextEdit { range: literal.number.range, replacement });
        Ok(edits.filter(|edit| self.text[edit.range.clone()] != edit.replacement).collect())
    }

    pub fn parse_edited(&self, edits: &[TextEdit]) -> Result<Self, RewriteError> {
        Self::parse(apply_edits(&self.text, edits), self.format, self.filter)
    }

    fn has_points(&self, targets: &[Points<Model>], tolerance: f64) -> bool {
        let is_match = |(action, expected): (&Action, &Points<Model>)| {
            let actual = list_positions(action);
            actual.len() <= expected.len()
                && expected.iter().enumerate().all(|(index, target)| {
                    get_or_last(&actual, index).is_some_and(|point| {
                        let error = (point - *target).abs();
                        error.x <= tolerance && error.y <= tolerance
                    })
                })
        };
        self.actions.len() == targets.len() && self.actions.iter().zip(targets).all(is_match)
    }

    /// The coordinate literals, sorted by slot and then by offset.
    fn locate_literals(&self, budget: &mut ParseBudget) -> Result<Vec<Literal>, RewriteError> {
        let masked_text = mask_releases(&self.text);
        let baseline: Vec<_> = self.actions.iter().map(list_positions).collect();
        let mut numbers = Vec::new();
        let mut scanned_end = 0;
        for action in &self.actions {
            let start = action.span.start.max(scanned_end);
            scanned_end = action.span.end.max(scanned_end);
            numbers.extend(scan_numbers(&masked_text, start..scanned_end));
        }

        // Bisection skips a run of numbers that moves no point, such as typed text, in one parse.
        let mut literals = Vec::new();
        let mut groups = vec![numbers.as_slice()];
        while let Some(group) = groups.pop() {
            budget.charge_bytes(masked_text.len())?;
            let edits: Vec<_> = group.iter().map(perturb_number).collect();
            let actions =
                parse_filtered(&apply_edits(&masked_text, &edits), self.format, self.filter);
            let perturbed: Vec<_> = actions.iter().flatten().map(list_positions).collect();
            match group {
                _ if perturbed == baseline => {}
                [] => {}
                [number] => literals.extend(classify_number(number, &baseline, &perturbed)),
                _ => groups.extend(<[_; 2]>::from(group.split_at(group.len() / 2))),
            }
        }
        literals.sort_by_key(|literal| (literal.slot, literal.number.range.start));
        Ok(literals)
    }
}

fn parse_filtered(
    text: &str,
    format: Option<&'static ActionFormat>,
    filter: ActionFilter,
) -> Result<Vec<Action>, RewriteError> {
    let mut actions = scan_actions(text, format)?;
    actions.retain(|action| match filter {
        ActionFilter::All => true,
        ActionFilter::Structured => !action.is_prose,
        ActionFilter::Outermost => action.span.start == 0,
    });
    if actions.iter().any(|action| action.is_truncated) {
        return Err(RewriteError::Truncated);
    }
    if actions.iter().any(|action| action.has_invalid_coordinates) {
        return Err(RewriteError::InvalidCoordinates);
    }
    actions.retain(|action| action.is_pointer() && !action.points.is_empty());
    Ok(actions)
}

/// Replaces each verb that releases a button with a hover verb of the same length.
///
/// The parser merges a release with its press, and discards the moves between them.
fn mask_releases(text: &str) -> String {
    let words = text.split(|character: char| !character.is_ascii_alphabetic() && character != '_');
    let edits = words
        .filter(|word| Verb::from_name(word).is_some_and(|verb| verb.mode == PointerMode::Release))
        .filter_map(|word| {
            let replacement = format!("{:_<width$}", "hover", width = word.len());
            Some(TextEdit { range: text.substr_range(word)?.into(), replacement })
        });
    apply_edits(text, &edits.collect::<Vec<_>>())
}

/// The points of `action`. A wheel's row spacing is a length on the screen, so the position of the
/// next row is included. A scroll delta is not: its unit may be wheel clicks.
fn list_positions(action: &Action) -> Points<Model> {
    let row_spacing = action.details().delta.filter(|_| action.gesture == Gesture::Wheel);
    let next_row = action.points.last().zip(row_spacing).map(|(center, spacing)| *center + spacing);
    action.points.iter().copied().chain(next_row).collect()
}

/// The parser reduces a path whose ends are equal to one point, so `index` may be out of range.
fn get_or_last(points: &[Point<Model>], index: usize) -> Option<Point<Model>> {
    points.get(index).or(points.last()).copied()
}

/// The converted positions of `action`. A box keeps its top left corner first.
fn convert_action(
    action: &Action,
    convert: impl Fn(Point<Model>) -> Point<Model>,
) -> Points<Model> {
    let positions = list_positions(action);
    match *positions {
        [start, end] if action.gesture == Gesture::Box && start.min(end) == start => {
            let [start, end] = [start, end].map(convert);
            [start.min(end), start.max(end)].into()
        }
        _ => positions.into_iter().map(convert).collect(),
    }
}

/// The numbers in `span` of `text`, other than the digits of a `\uXXXX` escape.
fn scan_numbers(text: &str, span: Range<usize>) -> Vec<Number> {
    let mut numbers = Vec::new();
    let mut offset = span.start;
    while let Some(rest) = text.get(offset..span.end).filter(|rest| !rest.is_empty()) {
        let is_escape = (rest.strip_prefix("\\u").and_then(|code| code.get(..4)))
            .is_some_and(|code| code.bytes().all(|byte| byte.is_ascii_hexdigit()));
        if is_escape {
            offset += "\\uXXXX".len();
        } else if let Some((value, length)) = parse_leading_number(rest) {
            numbers.push(Number { range: offset..offset + length, value });
            offset += length;
        } else {
            let digit_count = rest.bytes().take_while(u8::is_ascii_digit).count();
            offset += rest.ceil_char_boundary(digit_count.max(1));
        }
    }
    numbers
}

fn perturb_number(number: &Number) -> TextEdit {
    // The debug format has an exponent if the value is large, so its length is bounded.
    let replacement = format!("{:?}", number.value + PERTURBATION);
    TextEdit { range: number.range.clone(), replacement }
}

/// Finds the first coordinate that follows the perturbation of `number`.
fn classify_number(
    number: &Number,
    baseline: &[Points<Model>],
    perturbed: &[Points<Model>],
) -> Option<Literal> {
    let is_close = |left: f64, right: f64| (left - right).abs() < EPSILON;
    for (action_index, (before, after)) in baseline.iter().zip(perturbed).enumerate() {
        for (point_index, point) in after.iter().enumerate() {
            let original = get_or_last(before, point_index)?;
            for (axis, shift) in (*point - original).to_array().into_iter().enumerate() {
                let role = if is_close(shift, PERTURBATION / 2.0) {
                    Role::Corner
                } else if !is_close(shift, PERTURBATION) {
                    continue;
                } else if original.to_array()[axis] == number.value {
                    Role::Coordinate
                } else {
                    Role::Offset
                };
                let slot = Slot { action_index, point_index, axis };
                return Some(Literal { number: number.clone(), slot, role });
            }
        }
    }
    None
}

/// The pair that each literal forms with the literal of the other axis, or with 0 if it has none.
fn pair_literals(literals: &[Literal]) -> Vec<Point<Model>> {
    let mut values = HashMap::<Slot, Vec<f64>>::new();
    let mut ranks = Vec::new();
    for literal in literals {
        let slot_values = values.entry(literal.slot).or_default();
        ranks.push(slot_values.len());
        slot_values.push(literal.number.value);
    }
    let build_pair = |(literal, rank): (&Literal, usize)| {
        let get_value = |axis| values.get(&Slot { axis, ..literal.slot })?.get(rank).copied();
        Point::from([0, 1].map(|axis| get_value(axis).unwrap_or(0.0)))
    };
    literals.iter().zip(ranks).map(build_pair).collect()
}
